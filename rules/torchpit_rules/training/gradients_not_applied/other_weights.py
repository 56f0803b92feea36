"""An optimizer whose weights are not those that the loss uses."""

from __future__ import annotations

from torchpit.query import Value, events, modules, order, tensors, training, values
from torchpit.rulekit import Context, note


def holds_other_weights(new: events.NewOptimizer, ctx: Context) -> None:
    trace = ctx.trace
    steps = [s for s in order.later(trace, events.Step, new) if s.optimizer is new.optimizer]
    if not steps or any(step.parameters is None for step in steps):
        return
    step, held = steps[-1], {weight for step in steps for weight in step.parameters or ()}
    passes = trace.between(events.Backward, new, step)
    if not passes or not held or not all(map(training.is_plain_weight, held)):
        return
    backward, idle = passes[-1], held.difference(*map(training.leaves_of, passes))
    reached = {w for w in training.leaves_of(backward, surely=True) if w.is_parameter}
    orphans = reached - _all_optimized(ctx)
    if not idle or not orphans or _may_hide_weights(backward):
        return
    if any(training.may_differentiate(e) for e in trace.between(events.Unseen, backward, step)):
        return
    if not training.are_gradients_left_alone(trace, [new.optimizer, *held], new, step):
        return
    name = _show_name(new.optimizer, "this optimizer")
    if idle == held and orphans == reached:
        problem = f"holds none of the weights that `{backward.site.brief}` reaches"
        _report(ctx, new, f"{name} {problem}, so its steps change nothing", orphans)
    elif added := _replacements(ctx, new, backward, idle) & orphans:
        problem = "is built before a layer of its model is replaced"
        _report(ctx, new, f"{name} {problem}, so the new layer is never trained", added)


def _all_optimized(ctx: Context) -> set[tensors.Tensor]:
    made = [new.parameters for new in ctx.trace.events(events.NewOptimizer)]
    stepped = [step.parameters or () for step in ctx.trace.events(events.Step)]
    return {weight for weights in (*made, *stepped) for weight in weights}


def _replacements(
    ctx: Context,
    new: events.NewOptimizer,
    backward: events.Backward,
    idle: set[tensors.Tensor],
) -> set[tensors.Tensor]:
    """The newer weights of a model that has dropped some of the optimizer's."""
    for forward in ctx.trace.between(events.ModuleCall, new, backward):
        own = modules.parameters_in(forward.module) if modules.is_outermost(forward) else set()
        if own.intersection(new.parameters) and idle - own:
            return {weight for weight in own if weight.serial > new.optimizer.serial}
    return set()


def _report(
    ctx: Context, new: events.NewOptimizer, message: str, weights: set[tensors.Tensor]
) -> None:
    origin = min(weights, key=lambda weight: weight.serial).facts.origins.shape
    made = [note(origin.site, "the loss uses the weights made here")] if origin else []
    ctx.report(new.site, message, because=made)


def _may_hide_weights(backward: events.Backward) -> bool:
    """Whether the loss went through code out of sight after it had a graph."""
    graph = backward.graph
    return any(
        node.is_presumed or (node.op == "unknown" and node.may != node.bit)
        for node in graph.members(backward.may_run)
    )


def _show_name(value: Value, otherwise: str) -> str:
    """For a message: its variable in backticks, else a description."""
    return f"`{value.name}`" if isinstance(value, values.Instance) and value.name else otherwise
