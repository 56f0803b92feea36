from __future__ import annotations

from torchpit.query import assumptions, events, order, syntax, values
from torchpit.rulekit import Context, Fix, MoveStatement, Rule, Severity, note

rule = Rule("optimizer-recreated", severity=Severity.WARNING)

NewOptimizer = events.NewOptimizer


@rule.on(NewOptimizer)
def in_source(new: NewOptimizer, ctx: Context) -> None:
    trace, lost = ctx.trace, _state_of(new)
    others = (e for e in order.earlier(trace, NewOptimizer, new) if e.site == new.site)
    old = next((e for e in others if e.parameters == new.parameters), None)
    if lost is None or old is None or not new.parameters:
        return
    if order.pass_left_between(old, new) is None:
        return
    steps = [_only_step(ctx, one) for one in (old, new)]
    if steps[0] is None or steps[1] is None:
        return
    # A program that loads weights or state in between starts afresh, or carries the state over.
    about = [old.optimizer, new.optimizer]
    if not order.never(trace, events.StateLoad, about=about, after=old, before=steps[1]):
        return
    loop = syntax.loop_to_hoist_from(new.site)
    # An option that a call computes, as the learning rate of a schedule, may differ in each pass.
    options = (syntax.positional_arguments(new.site) or [])[1:]
    options += [s for name, s in (syntax.keywords(new.site) or {}).items() if name != "params"]
    if any(map(syntax.has_call, options)):
        loop = None
    ctx.report(
        new.site,
        f"`{new.optimizer.cls.name}` is built again for every step, so it loses its {lost}",
        because=[note(steps[1].site, "each one takes only this step")],
        fixes=[Fix("Build it before the loop", (MoveStatement(new.site, loop),))] if loop else [],
    )


def _state_of(new: NewOptimizer) -> str | None:
    cls = new.optimizer.cls
    if cls.site is not None or cls.name == "LBFGS":  # one of its steps is a whole optimisation
        return None
    if cls.name != "SGD":
        return "running statistics"
    momentum = (*new.call.args[3:4], new.call.kwargs.get("momentum"))[0]
    if isinstance(momentum, values.Unknown):
        momentum = momentum.default
    return "momentum" if isinstance(momentum, values.Const) and momentum.value else None


def _only_step(ctx: Context, new: NewOptimizer) -> events.Step | None:
    steps = [s for s in order.later(ctx.trace, events.Step, new) if s.optimizer is new.optimizer]
    if len(steps) != 1 or steps[0].at.passes != new.at.passes:
        return None
    return steps[0] if assumptions.implies(steps[0].at.guard, new.at.guard) else None
