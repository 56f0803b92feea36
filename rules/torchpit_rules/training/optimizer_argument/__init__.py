from __future__ import annotations

from torchpit.rulekit import Context, Evidence, Rule, Severity

rule = Rule("optimizer-argument", severity=Severity.ERROR)


@rule.on_crash(
    r"params argument given to the optimizer should be an iterable of (Tensors|Variables)"
)
def single_tensor(crash: Evidence, ctx: Context) -> None:
    ctx.report(crash.span, "the optimizer is given one tensor: put it in a list")


@rule.on_crash(r"optimizer can only optimize (Tensors|Variables), but one of the params is")
def not_tensors(crash: Evidence, ctx: Context) -> None:
    message = "the optimizer is given something that is no tensor: pass `.parameters()`, joined"
    ctx.report(crash.span, f"{message} into one flat list if there are several modules")


@rule.on_crash(r"some parameters appear in more than one parameter group")
def overlapping_groups(crash: Evidence, ctx: Context) -> None:
    ctx.report(
        crash.span, "a parameter is in two groups: a part and its whole model, or tied weights"
    )
