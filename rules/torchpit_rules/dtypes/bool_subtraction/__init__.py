from __future__ import annotations

from torchpit.rulekit import Context, Evidence, Rule, Severity

rule = Rule("bool-subtraction", severity=Severity.ERROR)


@rule.on_crash(r"Subtraction, the `-` operator, with (a|two) bool tensors? is not supported")
def in_traceback(crash: Evidence, ctx: Context) -> None:
    message = (
        "a bool tensor cannot be subtracted: invert it with `~`, or convert it with `.float()`"
    )
    ctx.report(crash.span, message)
