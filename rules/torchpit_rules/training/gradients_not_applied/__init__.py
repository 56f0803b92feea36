from __future__ import annotations

from torchpit.rulekit import (
    Context,
    Fix,
    InsertStatement,
    MoveStatement,
    Replace,
    Rule,
    Severity,
    absence,
    conditions,
    events,
    note,
    placement,
    syntax,
    training_events,
    updates,
)
from torchpit_rules.training.clearing import start_of_step

rule = Rule("gradients-not-applied", severity=Severity.WARNING)


@rule.on(events.Step)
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


@rule.on(training_events.NewOptimizer)
def never_stepped(new: training_events.NewOptimizer, ctx: Context) -> None:
    trace, optimizer, weights = ctx.trace, new.optimizer, new.parameters
    zeros = [z for z in updates.later(trace, events.ZeroGrad, new) if z.owner is optimizer]
    zero = next((zero for zero in zeros if zero.at.passes), None)
    if zero is None or optimizer.cls.site is not None:
        return

    def steps(step: events.Step) -> bool:
        return updates.may_concern(step, optimizer, weights)

    about = [optimizer, *weights]
    if any(map(steps, trace.events(events.Step))):
        return
    if not absence.never(trace, events.Step, steps, about=about, after=new):
        return
    passes = [b for b in updates.later(trace, events.Backward, new) if updates.fills(b, weights)]
    own = [b for b in passes if updates.is_in_pass(b, updates.innermost_pass(zero))]
    if own and len(passes) > len(own) and updates.are_gradients_left_alone(trace, about, new, None):
        _report_no_step(ctx, new, zero, own[-1])


def _report_no_step(
    ctx: Context, new: training_events.NewOptimizer, zero: events.ZeroGrad, last: events.Backward
) -> None:
    name = zero.site.receiver
    step = f"{name.text if name else 'optimizer'}.step"
    because = [note(new.site, "the optimizer is made here")]
    pair = placement.siblings(last, zero)
    for statement in syntax.block_of(zero.site):
        if statement.text == step:
            fix = Fix(f"Call `{step}()`", (Replace(statement, f"{step}()"),))
            message = f"`{step}` is named but not called, so the weights never change"
            ctx.report(statement, message, because=because, fixes=[fix])
            return
    fixes = []
    if name and pair and not ctx.trace.events(training_events.ScalerCall):
        edit = InsertStatement(zero.site, f"{step}()")
        if zero.at.time < last.at.time:
            clips = updates.later(ctx.trace, training_events.Clip, last)
            own = [c for c in clips if c.at.passes == last.at.passes]
            pair = (own and placement.siblings(own[-1], zero)) or pair
            edit = InsertStatement(pair[0], f"{step}()", after=True)
        if pair[1] == syntax.statement_of(zero.site) or not edit.after:
            fixes = [Fix(f"Call `{step}()` after `backward()`", (edit,))]
    message = f"`{step}()` is never called, so these gradients are cleared without being applied"
    ctx.report(last.site, message, because=because, fixes=fixes)


@rule.on(training_events.NewOptimizer)
def holds_other_weights(new: training_events.NewOptimizer, ctx: Context) -> None:
    trace = ctx.trace
    steps = [s for s in updates.later(trace, events.Step, new) if s.optimizer is new.optimizer]
    if not steps or any(step.parameters is None for step in steps):
        return
    step, held = steps[-1], {weight for step in steps for weight in step.parameters or ()}
    backward = next(updates.earlier(trace, events.Backward, step), None)
    if backward is None or not held or not all(map(updates.is_plain_weight, held)):
        return
    passes = trace.between(events.Backward, new, step)
    if backward not in passes or any(updates.leaves_of(one) & held for one in passes):
        return
    reached = {w for w in updates.leaves_of(backward, surely=True) if w.is_parameter}
    owned = {w for other in trace.events(training_events.NewOptimizer) for w in other.parameters}
    if not reached or reached & owned or updates.may_hide_weights(backward):
        return
    if any(updates.may_differentiate(e) for e in trace.between(events.Unseen, backward, step)):
        return
    if updates.are_gradients_left_alone(trace, [new.optimizer, *held], new, step):
        origin = next(iter(sorted(reached, key=lambda w: w.serial))).facts.origins.shape
        made = [note(origin.site, "the loss uses the weights made here")] if origin else []
        ctx.report(
            new.site,
            f"{updates.name_of(new.optimizer, 'this optimizer')} holds none of the weights that "
            f"`{backward.site.brief}` reaches, so its steps change nothing",
            because=[*made, note(step.site, "this finds no gradients")],
        )
