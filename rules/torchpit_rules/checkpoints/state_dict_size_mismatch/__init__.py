from __future__ import annotations

import re

from torchpit.query import Value, events, faults, values, wording
from torchpit.rulekit import Context, Evidence, Rule, Severity, note

rule = Rule("state-dict-size-mismatch", severity=Severity.ERROR)

_SIZE = r"torch\.Size\((\[[\d, ]*\])\)"
_MISMATCH = re.compile(
    rf"size mismatch for ([\w.-]+): copying a param (?:with shape|of) {_SIZE}.*?{_SIZE}"
)


@rule.on(faults.StateSizeDiffers)
def in_source(fault: faults.StateSizeDiffers, ctx: Context) -> None:
    message = _message(
        fault.key, wording.show_shape(fault.saved), wording.show_shape(fault.expected)
    )
    built = fault.layer and fault.layer.made_by
    because = [
        note(fault.taken_by.site, "the state is taken from this model"),
        *([note(built.site, "the layer is built here")] if built else []),
    ]
    ctx.report(fault.site, message, because=because)


@rule.on_crash(r"size mismatch for \S+: copying a param", confirms=faults.StateSizeDiffers)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    found = _MISMATCH.findall(" ".join(crash.message.split()))
    place = crash.only_call("load_state_dict") or crash.span
    if not found:
        ctx.report(place, "the model was built with other sizes than the one that was saved")
        return
    layers = dict.fromkeys(key.rpartition(".")[0] for key, _, _ in found)
    more = f", and {len(layers) - 1} more layers differ" if len(layers) > 2 else ""
    built = [
        layer.made_by.site
        for load in ctx.at_crash(events.StateLoad)
        if (layer := _layer_at(load.owner, next(iter(layers)))) and layer.made_by
    ]
    because = [note(site, "the layer is built here") for site in built[:1]]
    ctx.report(place, _message(*found[0]) + more, because=because)


def _layer_at(module: Value, path: str) -> values.Instance | None:
    for name in filter(None, path.split(".")):
        module = module.get(name) if isinstance(module, values.Instance) else values.NONE
    return module if isinstance(module, values.Instance) else None


def _message(key: str, saved: str, expected: str) -> str:
    return f"`{key}` is {saved} in the checkpoint and {expected} in this model"
