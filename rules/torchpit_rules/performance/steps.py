"""The passes of a loop that train."""

from __future__ import annotations

from torchpit.query import assumptions, events, order
from torchpit.rulekit import Context


def backward_beside(ctx: Context, event: events.Event) -> events.Backward | None:
    """The backward pass of a step in which the event always happens."""
    for backward in ctx.trace.with_same_run(events.Backward, event):
        if event.at.passes and backward.at.passes == event.at.passes:
            if assumptions.implies(backward.at.guard, event.at.guard):
                return backward
    return None


def recurs(ctx: Context, event: events.Event) -> bool:
    """Whether it happens in every step, and not only in the first, as logging often does."""
    same = (e for e in ctx.trace.with_same_run(type(event), event) if e.site == event.site)
    return backward_beside(ctx, event) is not None and any(
        order.pass_left_between(event, other) is event.at.passes[-1] and backward_beside(ctx, other)
        for other in same
    )
