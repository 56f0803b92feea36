from __future__ import annotations

from torchpit.rulekit import (
    Context,
    Evidence,
    Rank,
    Rule,
    Severity,
    Site,
    events,
    faults,
    note,
    versions,
)
from torchpit_rules.autograd.inplace_modified_saved_tensor.fixes import keep_saved
from torchpit_rules.autograd.out_of_place import place_of
from torchpit_rules.autograd.version_error import PATTERN, overwritten_in

rule = Rule("inplace-modified-saved-tensor", severity=Severity.ERROR)


@rule.on(faults.SavedTensorChanged)
def in_source(fault: faults.SavedTensorChanged, ctx: Context) -> None:
    if ctx.crash is not None and versions.is_update(ctx.trace, versions.of_fault(fault)):
        return
    found = _by_hand(ctx, fault.backward, surely=True)
    sure = [o for o in found if o.write.at.guard <= fault.at.guard]
    for group in _by_place(sure + found).values():
        is_sure = ctx.crash is not None or (group[0] in sure and not group[0].node.is_presumed)
        doubt, severity = ("", None) if is_sure else (", when both run", Severity.WARNING)
        needed = f"`{fault.site.brief}`{doubt}"
        _report(ctx, group[0], found if ctx.crash else group, needed, fault.site, severity)


@rule.on(events.Write)
def in_a_model_alone(write: events.Write, ctx: Context) -> None:
    """The training loop may be in another file, or in a framework."""
    function = write.at.entry.function
    if getattr(function and function.node, "name", None) in ("forward", "training_step"):
        found = versions.overwrites_by(write)
        if found and not any(ctx.trace.with_same_run(events.Backward, write)):
            needed = "the backward pass, so training raises"
            _report(ctx, found[0], found, needed, None, Severity.WARNING)


@rule.on_crash(PATTERN, confirms=faults.SavedTensorChanged)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    said, passes = overwritten_in(crash), ctx.at_crash(events.Backward)
    found = [o for backward in passes for o in _by_hand(ctx, backward, surely=False)]
    if not passes:
        writes = ctx.trace.events(events.Write)
        found = [o for write in writes for o in versions.overwrites_by(write)]
    named = [o for o in found if said.names(o.node.op) or said.names(o.write.op)]
    if best := named or (found if passes and not said.looks_like_weight else []):
        failing = passes[0].site if passes else None
        _report(ctx, best[0], found, f"`{failing.brief}`" if failing else "`backward()`", failing)
        return
    for backward in passes[:1]:
        suspects = versions.possible_writes_in(ctx.trace, backward)
        sites = {place_of(write.call) for write in suspects if said.names(write.op)}
        matching = [write for write in suspects if said.names(write.op)]
        if len({site.file.path for site in sites}) == 1 and len(sites) <= 2:
            ctx.report(
                place_of(matching[0].call),
                f"`{matching[0].site.brief}` probably overwrites the {said.shape} tensor that "
                f"`{backward.site.brief}` needs",
                because=[note(backward.site, "the old values are needed here")],
            )


@rule.on_crash(PATTERN, rank=Rank.GENERAL)
def from_the_message(crash: Evidence, ctx: Context) -> None:
    said = overwritten_in(crash)
    if not said.looks_like_weight:
        tensor = " ".join(
            filter(None, ["a", said.shape, "tensor", said.op and f"from `{said.op}`"])
        )
        hint = (
            "" if crash.crash.forward_frames else "; anomaly detection shows the op that saved it"
        )
        ctx.report(
            crash.only_call("backward", "grad") or crash.span,
            f"{tensor} was changed in place after autograd saved it: look for `+=`, `x[i] = …`, "
            f"`add_()` or `inplace=True`{hint}",
        )


def _by_hand(ctx: Context, backward: events.Backward, surely: bool) -> list[versions.Overwrite]:
    return [
        overwrite
        for overwrite in versions.overwrites_in(backward, surely=surely)
        if not versions.is_update(ctx.trace, overwrite)
        and not versions.earlier_step(ctx.trace, overwrite, backward)
    ]


def _by_place(found: list[versions.Overwrite]) -> dict[Site, list[versions.Overwrite]]:
    groups: dict[Site, list[versions.Overwrite]] = {}
    for overwrite in found:
        groups.setdefault(place_of(overwrite.write.call), []).append(overwrite)
    return groups


def _report(
    ctx: Context,
    first: versions.Overwrite,
    mended: list[versions.Overwrite],
    needed: str,
    failing: Site | None,
    severity: Severity | None = None,
) -> None:
    node, saved, write = first
    place, layer = place_of(write.call), node.call and node.call.module
    saver = layer.cls.name if layer and layer.cls.site is None else node.op
    tensor = f"`{saved.tensor.name}`" if saved.tensor.name else f"the {saved.role}"
    what = (
        f"the output that `{saver}` saved"
        if saved.role == "output"
        else f"{tensor}, which `{saver}` saved"
    )
    because = [note(node.call.site, f"`{saver}` saves its {saved.role} here")] if node.call else []
    because.append(note(write.site, "it is overwritten here"))
    because += [note(failing, "the old values are needed here")] if failing else []
    message = f"`{place.brief}` overwrites {what} for {needed}"
    ctx.report(place, message, because=because, fixes=keep_saved(ctx, mended), severity=severity)
