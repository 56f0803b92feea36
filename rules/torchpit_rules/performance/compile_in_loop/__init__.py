from __future__ import annotations

from torchpit.query import events, order, syntax
from torchpit.rulekit import Context, Fix, MoveStatement, Rule, Severity

rule = Rule("compile-in-loop", severity=Severity.HINT)

Compile = events.Compile


@rule.on(Compile)
def in_source(event: Compile, ctx: Context) -> None:
    others = (e for e in order.earlier(ctx.trace, Compile, event) if e.site == event.site)
    previous = next(others, None)
    if previous is None or previous.target is not event.target:
        return
    # A sweep over modes or backends compiles on purpose.
    if previous.call.kwargs != event.call.kwargs or previous.at.guard != event.at.guard:
        return
    if order.pass_left_between(previous, event) is not None:
        loop = syntax.loop_to_hoist_from(event.site) if syntax.assigned_to(event.site) else None
        ctx.report(
            event.site,
            f"`{event.site.brief}` wraps the same code again in every pass of the loop",
            fixes=[Fix("Compile before the loop", (MoveStatement(event.site, loop),))]
            if loop
            else [],
        )
