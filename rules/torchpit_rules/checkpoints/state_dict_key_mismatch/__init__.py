from __future__ import annotations

import re
from collections.abc import Sequence

from torchpit.query import Site, Span, events, faults, syntax, values
from torchpit.rulekit import Context, Evidence, Fix, Replace, Rule, Severity, note
from torchpit_rules.checkpoints.contents import listed

rule = Rule("state-dict-key-mismatch", severity=Severity.ERROR)

_WRAPPERS = re.compile(r"(module\.|_orig_mod\.)*")
_USUAL_KEYS = re.compile(r"(model|net|network)?_?(state(_?dict)?|weights|params)?")


@rule.on(faults.StateKeysDiffer)
def in_source(fault: faults.StateKeysDiffer, ctx: Context) -> None:
    outcome = "" if fault.raises else ", so nothing is loaded where `strict` is off"
    if isinstance(fault, faults.StateIsNested):
        _report_nested(ctx, fault.site, list(fault.keys), outcome)
    elif isinstance(fault, faults.StatePrefixDiffers):
        saver = fault.taken_by.site if _serves_only_plain_models(ctx) else None
        _report_prefix(ctx, fault.site, fault.saved, fault.expected, saver, outcome)
    elif isinstance(fault, faults.StateOfOtherLayers):
        because = [note(fault.taken_by.site, "the state is taken from this model")]
        ctx.report(fault.site, _other_layers(fault.missing, fault.unexpected), because=because)


@rule.on_crash(r"(Missing|Unexpected) key\(s\) in state_dict", confirms=faults.StateKeysDiffer)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    text = " ".join(crash.message.split())
    missing, unexpected = _keys(text, "Missing"), _keys(text, "Unexpected")
    call = crash.only_call("load_state_dict")
    place = call or crash.span
    nested = [key for key in unexpected if "." not in key and key not in ("weight", "bias")]
    if missing and unexpected and nested == unexpected:
        _report_nested(ctx, place, [key for key in nested if _USUAL_KEYS.fullmatch(key)], "")
    elif (saved := _prefix(unexpected, missing)) is not None:
        saver = _only_saver(ctx, saved)
        # Where only a traceback tells of the keys, the script that saves them may be mended.
        _report_prefix(ctx, place, saved, "", saver, "", is_workaround=saver is None)
    elif (expected := _prefix(missing, unexpected)) is not None:
        _report_prefix(ctx, place, "", expected, None, "")
    else:
        ctx.report(place, _other_layers(missing, unexpected))


def _keys(text: str, kind: str) -> list[str]:
    found = re.search(rf'{kind} key\(s\) in state_dict: ((?:"[^"]*",? ?)+)', text)
    return re.findall(r'"([\w.-]+)"', found[1]) if found else []


def _prefix(longer: list[str], shorter: list[str]) -> str | None:
    """What each of the longer keys has before a shorter one."""
    if not longer or not shorter:
        return None
    fits = [key.removesuffix(shorter[0]) for key in longer if key.endswith(f".{shorter[0]}")]
    for prefix in sorted(fits, key=len):
        bare = {key.removeprefix(prefix) for key in longer if "num_batches_tracked" not in key}
        if all(key.startswith(prefix) for key in longer) and bare <= set(shorter):
            return prefix
    return None


def _serves_only_plain_models(ctx: Context) -> bool:
    """Whether no wrapped model loads a state, so that the saving side can drop its prefix."""
    wrappers = {wrap.wrapper for wrap in ctx.trace.events(events.Wrap)}
    return not any(load.owner in wrappers for load in ctx.trace.events(events.StateLoad))


def _only_saver(ctx: Context, prefix: str) -> Site | None:
    """The `state_dict()` of a wrapper that this run saved before it failed."""
    loads = ctx.at_crash(events.StateLoad)
    sites = {
        taken.site
        for taken in ctx.trace.events(events.StateTaken)
        if (state := values.module_state(taken.state)) and state.prefix == prefix
        if any(load.at.entry is taken.at.entry and load.at.time > taken.at.time for load in loads)
    }
    return sites.pop() if len(sites) == 1 and _serves_only_plain_models(ctx) else None


def _state_in(place: Site | Span | None) -> Site | None:
    return syntax.argument_of(place, "state_dict", 0) if isinstance(place, Site) else None


def _report_nested(ctx: Context, place: Site | Span | None, keys: list[str], outcome: str) -> None:
    state = _state_in(place)
    where = f"under {listed(keys)}" if keys else "under one of its keys"
    fixes = [
        Fix(f'Load `["{key}"]`', (Replace(state, f'{{0}}["{key}"]', (state,)),))
        for key in keys
        if state and len(keys) == 1 and key.isidentifier()
    ]
    ctx.report(place, f"this is a whole checkpoint, with the weights {where}{outcome}", fixes=fixes)


def _report_prefix(
    ctx: Context,
    place: Site | Span | None,
    saved: str,
    expected: str,
    saver: Site | None,
    outcome: str,
    is_workaround: bool = False,
) -> None:
    state, fixes = _state_in(place), []
    if expected:
        model = place.receiver if isinstance(place, Site) else None
        if model and not saved and _WRAPPERS.fullmatch(expected):
            edit = Replace(model, f"{{0}}.{expected[:-1]}", (model,))
            fixes = [Fix(f"Load into `.{expected[:-1]}`", (edit,))]
        message = f"the model's keys start with `{expected}`, and the saved keys do not{outcome}"
        ctx.report(place, message, fixes=fixes)
        return
    if state is not None:
        stripped = f'{{key.removeprefix("{saved}"): value for key, value in {{0}}.items()}}'
        title = f"Strip `{saved}` from the keys when loading"
        fixes = [Fix(title, (Replace(state, stripped, (state,)),), is_workaround=is_workaround)]
    message = f"every saved key starts with `{saved}`, and the model's keys do not{outcome}"
    wrapper = saver and saver.receiver
    if saver is None or wrapper is None or place is None:
        ctx.report(place, message, fixes=fixes)
        return
    # Files that exist already keep their prefix, so mending the load stays on offer.
    inner = Replace(wrapper, f"{{0}}.{saved[:-1]}", (wrapper,))
    ctx.report(
        saver,
        f"`{wrapper.brief}` is a wrapper, so {message}",
        because=[note(place, "a model without the wrapper loads them here")],
        fixes=[Fix(f"Save the state of `.{saved[:-1]}`", (inner,)), *fixes],
    )


def _other_layers(missing: Sequence[str], unexpected: Sequence[str]) -> str:
    parts = [
        *([f"it lacks {listed(missing)}"] if missing else []),
        *([f"the model has no {listed(unexpected)}"] if unexpected else []),
    ]
    return f"the checkpoint is from another architecture{': ' * bool(parts)}{'; '.join(parts)}"
