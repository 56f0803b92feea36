"""All that might clear an optimizer's gradients in a loop."""

from __future__ import annotations

import re

from torchpit.rulekit import (
    Context,
    Site,
    events,
    inference,
    members,
    objects,
    step_events,
    syntax,
    updates,
)

_CHANGES_GRADIENTS = re.compile(r"zero_|fill_|mul_|copy_|sub_|\bdel\b|grad\b[\w.\[\]:]* *[-*]?= ")
_SOUNDS_LIKE_CLEARING = re.compile("zero|clear|reset|grad")


def may_be_cleared(ctx: Context, step: events.Step, loop: Site) -> bool:
    """In any pass, as a loop may clear them in only some."""
    trace = ctx.trace

    def inside(event: events.Event) -> bool:
        return event.at.entry is step.at.entry and any(p.loop == loop for p in event.at.passes)

    def clears(zero: events.ZeroGrad) -> bool:
        return inside(zero) and not _is_another_optimizers(ctx, zero, step)

    return (
        any(map(clears, trace.events(events.ZeroGrad)))
        or any(inside(e) and _may_write(e) for e in trace.events(step_events.GradientAccess))
        or any(inside(e) and _may_reach(ctx, e, step) for e in trace.events(events.Unseen))
        or (step.at.entry in trace.run.cut_short and inside(_last_event(ctx, step)))
    )


def _last_event(ctx: Context, step: events.Step) -> events.Event:
    return next(e for e in reversed(ctx.trace.run.events) if e.at.entry is step.at.entry)


def _is_another_optimizers(ctx: Context, zero: events.ZeroGrad, step: events.Step) -> bool:
    weights = updates.known_parameters(ctx.trace, step)
    if not updates.may_concern(zero, step.optimizer, weights):
        return bool(weights)
    if updates.are_same(zero, step):
        return False
    own = updates.known_parameters(ctx.trace, zero)
    steps = ctx.trace.with_same_run(events.Step, step)
    return own.isdisjoint(weights) and any(updates.are_same(zero, other) for other in steps)


def _may_write(access: step_events.GradientAccess) -> bool:
    """Code that only logs or measures gradients has none of the ways to change them."""
    texts = ((syntax.function_of(site) or site.file).text for site in access.stack)
    return any(map(_CHANGES_GRADIENTS.search, (t.replace("zero_grad", "") for t in texts)))


def _may_reach(ctx: Context, unseen: events.Unseen, step: events.Step) -> bool:
    """Code that takes no part in the step has to be handed the optimizer or the model."""
    if unseen.site == step.site:
        return False
    if updates.may_do_anything(unseen) or _SOUNDS_LIKE_CLEARING.search(unseen.name or ""):
        return True
    weights = updates.known_parameters(ctx.trace, step)
    for value in updates.given_to(unseen):
        if value is step.optimizer or value in weights:
            return True
        if isinstance(value, objects.Instance) and members.is_layer(value):
            if weights & inference.parameters_in(value):
                return True
    return False
