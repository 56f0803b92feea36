from __future__ import annotations

from torchpit.query import assumptions, events, order, syntax, training
from torchpit.rulekit import Context, Evidence, Fix, MoveStatement, Rule, Severity, note

rule = Rule("scheduler-order", severity=Severity.WARNING)

SchedulerStep = events.SchedulerStep
_EFFECT = "so the first learning rate of the schedule is skipped"


@rule.on(SchedulerStep)
def in_source(early: SchedulerStep, ctx: Context) -> None:
    trace, optimizer, own_pass = ctx.trace, early.optimizer, order.innermost_pass(early)
    new = training.creation_of(trace, optimizer)
    # With an epoch or a metric for its argument, it does not count its calls.
    if own_pass is None or new is None or len(early.call.args) > 1 or early.call.kwargs:
        return
    if new.at.entry is not early.at.entry or any(s.callee != "step" for s in early.stack[:1]):
        return
    made = early.scheduler.made_by
    if made is not None and made.site in early.stack:  # a constructor takes the first step
        return
    steps = [s for s in order.later(trace, events.Step, early) if s.optimizer is optimizer]
    steps = [step for step in steps if order.is_in_pass(step, own_pass)]
    if not steps or not assumptions.implies(steps[-1].at.guard, early.at.guard):
        return
    is_first = order.never(
        trace,
        events.Step,
        lambda step: training.may_concern(step, optimizer, new.parameters),
        about=[optimizer],
        after=new,
        before=early,
    )
    ctx.assume(assumptions.guess("the optimizer has not stepped before"), when=not is_first)
    pair, fixes = order.siblings(early, steps[-1]), []
    if pair and syntax.holds_only(pair[0], early.site) and not syntax.can_leave(pair[1]):
        if early.call.scope in [call.scope for call in steps[-1].call.stack()]:
            fixes = [Fix("Move it after the optimizer's step", (MoveStatement(*pair, after=True),))]
    ctx.report(
        early.site,
        f"`{early.site.brief}` runs before `{steps[0].site.brief}`, {_EFFECT}",
        because=[note(steps[0].site, "the optimizer first steps here")],
        fixes=fixes,
    )


@rule.on_crash(
    r"Detected call of .?lr_scheduler\.step\(\).? before .?optimizer\.step\(\)",
    confirms=SchedulerStep,
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    message = f"the scheduler stepped before its optimizer had, {_EFFECT}"
    if ctx.trace.events(events.ScalerCall):
        message += "; this is harmless if the gradient scaler only skipped the first step"
    ctx.report(crash.only_call("step") or crash.span, message)
