from __future__ import annotations

import re

from torchpit.query import Site, assumptions, events, syntax, variables
from torchpit.rulekit import Context, Evidence, Fix, Rule, SetKeyword, Severity, spelling_of

rule = Rule("load-without-map-location", severity=Severity.INFO)


@rule.on(events.Load)
def in_source(load: events.Load, ctx: Context) -> None:
    if (
        load.has_map_location is False
        and not load.is_round_trip
        and assumptions.HAS_CUDA not in load.at.guard
    ):
        ctx.report(
            load.site,
            "without `map_location`, a checkpoint saved on a GPU fails to load where that GPU "
            "is missing",
            fixes=_fixes(load.site, [found.code for found in load.devices_in_scope]),
            topic="no map_location",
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
        ctx.report(call or crash.span, message, fixes=_fixes(call, [], needed) if call else [])
    elif loads[0].has_map_location:
        message = f"`map_location` leaves the tensors on {needed}, which this machine does not have"
        ctx.report(loads[0].site, message, fixes=_fixes(loads[0].site, [], needed))
    else:
        # A variable that always names the missing device would fail in the same way.
        usable = [
            code
            for code, device in loads[0].devices_in_scope
            if device is None or device.is_conditional or device.kind != needed.lower()
        ]
        ctx.report(loads[0].site, message, fixes=_fixes(loads[0].site, usable, needed))


def _fixes(call: Site, devices: list[str], missing: str = "CUDA") -> list[Fix]:
    # Not safe: a program may rely on its tensors returning to where they were saved.
    codes = [*devices[:1], '"cpu"']
    fixes = [Fix(f"Add `map_location={code}`", (_mapping(call, code),)) for code in codes]
    uses = variables.final_uses(call)
    # `load_state_dict` and `to` put the tensors where they are needed, wherever they come from.
    others = [use for use in uses if use.callee not in ("load_state_dict", "to", "cuda", "cpu")]
    if not others or (devices and all(map(syntax.returned_by, others))):
        return fixes
    if missing.startswith("cuda:"):
        edit = _mapping(call, f'{{"{missing}": "cuda:0"}}')
        return [Fix(f"Load the tensors of {missing} onto cuda:0", (edit,)), *fixes]
    if missing != "CUDA":
        return fixes
    given, test = syntax.argument_of(call, "map_location", 1), spelling_of("torch.cuda", call)
    if given is not None and not (given.is_dotted_name or syntax.is_literal(given)):
        return fixes
    code = f'{given.text if given else None} if {test.code}.is_available() else "cpu"'
    return [
        Fix("Load onto the CPU if there is no GPU", (_mapping(call, code), *test.imports)),
        *fixes,
    ]


def _mapping(call: Site, code: str) -> SetKeyword:
    return SetKeyword(call, "map_location", code, position=1)
