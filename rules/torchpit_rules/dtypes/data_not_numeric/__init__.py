from __future__ import annotations

from torchpit.rulekit import Context, Evidence, Rule, Severity

rule = Rule("data-not-numeric", severity=Severity.ERROR)


@rule.on_crash(r"can't convert np\.ndarray of type numpy\.object_")
def objects(crash: Evidence, ctx: Context) -> None:
    message = "the array's dtype is `object`: its rows differ in length, or its columns in type"
    ctx.report(crash.span, message)


@rule.on_crash(r"can't convert np\.ndarray of type numpy\.str_|too many dimensions 'str'")
def strings(crash: Evidence, ctx: Context) -> None:
    ctx.report(crash.span, "the data holds strings: map them to numbers first")
