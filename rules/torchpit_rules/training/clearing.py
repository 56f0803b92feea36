"""Where `zero_grad()` belongs."""

from __future__ import annotations

from torchpit.query import Site, Trace, events, order, syntax, values
from torchpit.rulekit import Context


def optimizer_in(step: events.Step) -> Site | None:
    """The expression for the optimizer in `optimizer.step()` or `scaler.step(optimizer)`."""
    written = next((call.written for call in step.call.stack() if call.written), ())
    named = (site for site, value in written if step.optimizer in values.alternatives(value))
    return next((site for site in named if site.is_dotted_name), None)


def start_of_step(ctx: Context, step: events.Step) -> Site | None:
    """The statement beside the step that begins its backward passes, unless they accumulate."""
    backward = _first_backward_for(ctx.trace, step)
    pair = order.siblings(backward, step) if backward else None
    if backward is None or pair is None or pair[1] != syntax.statement_of(step.site):
        return None
    is_skippable = step.at.guard != backward.at.guard and syntax.is_plain(pair[0])
    return None if is_skippable else pair[0]


def _first_backward_for(trace: Trace, step: events.Step) -> events.Backward | None:
    """The first of the backward passes that follow each other directly before a step."""
    found = None
    for backward in order.earlier(trace, events.Backward, step):
        is_apart = found is not None and trace.between(events.Step, backward, found)
        if is_apart or not order.is_in_pass(backward, order.innermost_pass(step)):
            break
        found = backward if backward.fills_grads else found
    return found
