from __future__ import annotations

from torchpit.rulekit import (
    Context,
    Fix,
    InsertStatement,
    Rule,
    Severity,
    absence,
    events,
    note,
    objects,
    placement,
    syntax,
    tensors,
    timeline,
    updates,
)
from torchpit_rules.training.clearing import optimizer_in, start_of_step

rule = Rule("missing-zero-grad", severity=Severity.WARNING)


@rule.on(events.Step)
def in_source(step: events.Step, ctx: Context) -> None:
    trace, optimizer = ctx.trace, step.optimizer
    if not isinstance(optimizer, objects.Instance) or optimizer.cls.site is not None:
        return  # a user's own optimizer may clear them
    steps = (e for e in updates.earlier(trace, events.Step, step) if e.optimizer is optimizer)
    previous = next(steps, None)
    if previous is None or previous.site != step.site:
        return
    if timeline.pass_left_between(previous, step) is None:
        return
    weights = updates.known_parameters(trace, step)
    used, added = (_last_backward(ctx, one, weights) for one in (previous, step))
    if used is None or added is None or used is added:
        return

    def clears(zero: events.ZeroGrad) -> bool:
        return updates.may_concern(zero, optimizer, weights)

    about = [optimizer, *weights]
    if not absence.never(trace, events.ZeroGrad, clears, about=about, after=used, before=step):
        return
    # A loop may clear them in only some of its passes.
    loop = step.at.passes[-1].loop
    zeros = filter(clears, trace.with_same_run(events.ZeroGrad, step))
    if any(own.loop == loop for zero in zeros for own in zero.at.passes):
        return
    if updates.are_gradients_left_alone(trace, about, used, step):
        _report(ctx, step, added)


def _last_backward(
    ctx: Context, step: events.Step, weights: set[tensors.Tensor]
) -> events.Backward | None:
    passes = updates.earlier(ctx.trace, events.Backward, step)
    return next((backward for backward in passes if updates.fills(backward, weights)), None)


def _report(ctx: Context, step: events.Step, backward: events.Backward) -> None:
    name, start = optimizer_in(step), start_of_step(ctx, step)
    fixes = []
    if name is not None and len(step.call.args) == 1:  # a closure has to clear them itself
        code = f"{name.text}.zero_grad()"
        if start is not None and not placement.is_changed_in(start, name):
            fixes = [Fix(f"Call `{code}` before `backward()`", (InsertStatement(start, code),))]
        else:
            fixes = [
                Fix(f"Call `{code}` after the step", (InsertStatement(step.site, code, True),))
            ]
    owner = f"`{name.brief}`" if name else "the optimizer"
    is_beside = start == syntax.statement_of(backward.site)
    ctx.report(
        backward.site if is_beside else step.site,
        f"the gradients of {owner} are never cleared in this loop, so each step also applies "
        "those of all earlier steps",
        because=[
            note(step.site, "the sum is applied here")
            if is_beside
            else note(backward.site, "this adds to the old gradients")
        ],
        fixes=fixes,
    )
