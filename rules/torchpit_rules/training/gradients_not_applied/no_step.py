"""An optimizer that is cleared in a loop but never stepped."""

from __future__ import annotations

from torchpit.query import events, order, syntax, training
from torchpit.rulekit import Context, Fix, InsertStatement, Replace, note


def never_stepped(new: events.NewOptimizer, ctx: Context) -> None:
    trace, optimizer, weights = ctx.trace, new.optimizer, new.parameters
    zeros = [z for z in order.later(trace, events.ZeroGrad, new) if z.owner is optimizer]
    zero = next((zero for zero in zeros if zero.at.passes), None)
    if zero is None or optimizer.cls.site is not None:
        return

    def steps(step: events.Step) -> bool:
        return training.may_concern(step, optimizer, weights)

    about = [optimizer, *weights]
    if any(map(steps, trace.events(events.Step))):
        return
    if not order.never(trace, events.Step, steps, about=about, after=new):
        return
    passes = [b for b in order.later(trace, events.Backward, new) if training.fills(b, weights)]
    own = [b for b in passes if order.is_in_pass(b, order.innermost_pass(zero))]
    if (
        own
        and len(passes) > len(own)
        and training.are_gradients_left_alone(trace, about, new, None)
    ):
        _report_no_step(ctx, new, zero, own[-1])


def _report_no_step(
    ctx: Context, new: events.NewOptimizer, zero: events.ZeroGrad, last: events.Backward
) -> None:
    name = zero.site.receiver
    step = f"{name.code if name else 'optimizer'}.step"
    because = [note(new.site, "the optimizer is made here")]
    pair = order.siblings(last, zero)
    for statement in syntax.block_of(zero.site):
        if statement.code == step:
            fix = Fix(f"Call `{step}()`", (Replace(statement, f"{step}()"),))
            message = f"`{step}` is named but not called, so the weights never change"
            ctx.report(statement, message, because=because, fixes=[fix])
            return
    fixes = []
    if name and pair and not ctx.trace.events(events.ScalerCall):
        edit = InsertStatement(zero.site, f"{step}()")
        if zero.at.time < last.at.time:
            clips = order.later(ctx.trace, events.Clip, last)
            own = [c for c in clips if c.at.passes == last.at.passes]
            pair = (own and order.siblings(own[-1], zero)) or pair
            edit = InsertStatement(pair[0], f"{step}()", after=True)
        if pair[1] == syntax.statement_of(zero.site) or not edit.after:
            fixes = [Fix(f"Call `{step}()` after `backward()`", (edit,))]
    message = f"`{step}()` is never called, so these gradients are cleared without being applied"
    ctx.report(last.site, message, because=because, fixes=fixes)
