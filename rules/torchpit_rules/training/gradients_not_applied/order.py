"""`zero_grad()` between `backward()` and `step()`."""

from __future__ import annotations

from torchpit.rulekit import (
    Context,
    Fix,
    MoveStatement,
    conditions,
    events,
    note,
    placement,
    syntax,
    updates,
)
from torchpit_rules.training.clearing import start_of_step


def cleared_too_early(step: events.Step, ctx: Context) -> None:
    trace, own_pass = ctx.trace, updates.innermost_pass(step)
    backward = next(updates.earlier(trace, events.Backward, step), None)
    if backward is None or not backward.fills_grads or not updates.is_in_pass(backward, own_pass):
        return
    weights = updates.known_parameters(trace, step)
    if step.parameters is not None and not updates.fills(backward, weights):
        return
    if any(e.optimizer is step.optimizer for e in trace.between(events.Step, backward, step)):
        return
    for zero in trace.between(events.ZeroGrad, backward, step):
        is_whole = step.parameters is not None and weights <= set(zero.parameters or ())
        if zero.owner is not step.optimizer and not is_whole:
            continue
        if not conditions.implies(step.at.guard, zero.at.guard):
            continue
        if trace.between(events.Unseen, zero, step):
            continue
        if updates.are_gradients_left_alone(trace, [], backward, step):
            ctx.report(
                zero.site,
                f"`{zero.site.brief}` clears the gradients of `{backward.site.brief}` before "
                f"`{step.site.brief}` uses them, so nothing is learnt",
                because=[
                    note(backward.site, "the gradients are computed here"),
                    note(step.site, "and there are none left here"),
                ],
                fixes=_moved(ctx, zero, step),
            )
            return


def _moved(ctx: Context, zero: events.ZeroGrad, step: events.Step) -> list[Fix]:
    pair, start = placement.siblings(zero, step), start_of_step(ctx, step)
    if pair is None or pair[0] != syntax.statement_of(zero.site):
        return []
    if start is not None and start in syntax.block_of(zero.site):
        return [Fix("Move it before `backward()`", (MoveStatement(zero.site, start),))]
    if not placement.is_plain(pair[1]):
        return []
    return [Fix("Move it after the step", (MoveStatement(zero.site, pair[1], after=True),))]
