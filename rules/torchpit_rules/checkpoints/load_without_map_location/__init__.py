from __future__ import annotations

import re

from torchpit.rulekit import (
    HAS_CUDA,
    Context,
    Evidence,
    Fix,
    Rule,
    SetKeyword,
    Severity,
    Site,
    events,
)

rule = Rule("load-without-map-location", severity=Severity.INFO)


@rule.on(events.Load)
def in_source(load: events.Load, ctx: Context) -> None:
    if load.has_map_location is False and not load.is_round_trip and HAS_CUDA not in load.at.guard:
        ctx.report(
            load.site,
            "without `map_location`, a checkpoint saved on a GPU fails to load where that GPU "
            "is missing",
            fixes=_fixes(load.site, [found.code for found in load.devices_in_scope]),
        )


@rule.on_crash(r"Attempting to deserialize object on (a )?\w+ device")
def in_traceback(crash: Evidence, ctx: Context) -> None:
    numbered = re.search(r"on (\w+) device (\d+) but", crash.message)
    named = re.search(r"on a (\w+) device", crash.message)
    needed = f"{numbered[1].lower()}:{numbered[2]}" if numbered else named[1] if named else "a GPU"
    message = f"the checkpoint was saved on {needed}, which this machine does not have"
    loads = ctx.at_crash(events.Load)
    if len({load.site for load in loads}) != 1:
        is_direct = crash.library_functions[:2] in (["load", "_load"], ["load", "_legacy_load"])
        call = crash.only_call("load") if is_direct else None
        ctx.report(call or crash.span, message, fixes=_fixes(call, []) if call else [])
    elif loads[0].has_map_location:
        message = f"`map_location` leaves the tensors on {needed}, which this machine does not have"
        ctx.report(loads[0].site, message, fixes=_fixes(loads[0].site, []))
    else:
        # A variable that always names the missing device would fail in the same way.
        usable = [
            code
            for code, device in loads[0].devices_in_scope
            if device is None or device.is_conditional or device.kind != needed.lower()
        ]
        ctx.report(loads[0].site, message, fixes=_fixes(loads[0].site, usable))


def _fixes(call: Site, devices: list[str]) -> list[Fix]:
    # Not safe: a program may rely on its tensors returning to where they were saved.
    return [
        Fix(f"Add `map_location={code}`", (SetKeyword(call, "map_location", code, position=1),))
        for code in [*devices[:1], '"cpu"']
    ]
