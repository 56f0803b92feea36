from __future__ import annotations

from torchpit.query import faults
from torchpit.rulekit import Context, Evidence, Rule, Severity
from torchpit_rules.shapes.messages import search, show

rule = Rule("einops-pattern", severity=Severity.ERROR)

_EINOPS = r'Error while processing \w+-reduction pattern "(.*?)"'
_EINSUM = r"einsum\(\):? (.+)"
_PROBLEM = r"Additional info: \{.*?\}\. (.+)"


@rule.on(faults.PatternDoesNotFit)
def in_source(fault: faults.PatternDoesNotFit, ctx: Context) -> None:
    operands = " and ".join(show(tensor.shape) for tensor in fault.tensors)
    ctx.report(fault.site, f"`{_plain(fault.pattern)}` does not fit {operands}: {fault.problem}")


@rule.on_crash(f"{_EINOPS}|^{_EINSUM}", confirms=faults.PatternDoesNotFit)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    pattern = search(_EINOPS, crash)
    message = f"`{_plain(pattern[1])}`" if pattern else "the `einsum` equation"
    problem = search(_PROBLEM if pattern else _EINSUM, crash)
    detail = f": {problem[1][0].lower()}{_plain(problem[1][1:]).rstrip('.')}" if problem else ""
    ctx.report(crash.span, f"{message} does not fit its operands{detail}")


def _plain(text: str) -> str:
    return " ".join(text.replace("`", "'").split())
