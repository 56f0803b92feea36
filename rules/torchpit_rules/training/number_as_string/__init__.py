from __future__ import annotations

import re

from torchpit.query import faults
from torchpit.rulekit import Context, Fix, Replace, Rule, Severity, note

rule = Rule("number-as-string", severity=Severity.ERROR)

_NUMBER = re.compile(r"([0-9]+)(\.[0-9]*)?(?:[eE]([-+]?)([0-9]+))?")


@rule.on(faults.TextAsNumber)
def in_source(fault: faults.TextAsNumber, ctx: Context) -> None:
    message = f"the optimizer's `{fault.parameter}` is the string {fault.text!r}, not a number"
    place, number = fault.written, _NUMBER.fullmatch(fault.text)
    if place is None or number is None:
        ctx.report(fault.site, message)
        return
    whole, fraction, sign, exponent = number.groups()
    code = whole + (fraction or ".0") + (f"e{sign or '+'}{exponent}" if exponent else "")
    if place.text == fault.text:  # it has no quotes
        message += ": PyYAML needs a dot and a signed exponent"
    fix = Fix(f"Write `{code}`", (Replace(place, code),))
    ctx.report(
        place, message, because=[note(fault.site, "the optimizer gets it here")], fixes=[fix]
    )
