"""Signs of what a forward pass is for: measuring a model, or something that needs no `eval()`."""

from __future__ import annotations

from torchpit.query import (
    Node,
    Trace,
    dataflow,
    evaluation,
    events,
    modules,
    order,
    syntax,
    tensors,
    training,
    values,
)


def is_pretrained(forward: events.ModuleCall) -> bool:
    options = forward.module.made_by.kwargs if forward.module.made_by else {}
    given = (options.get(name) for name in ("weights", "pretrained"))
    known = (value for value in given if isinstance(value, values.External | values.Const))
    return any(value not in (values.NONE, values.FALSE) for value in known)


def is_sampled(trace: Trace, forward: events.ModuleCall) -> bool:
    """Whether a loop gives the same weights the same input again, as Monte Carlo dropout does."""
    if forward.call.has_unknown_args:
        return False
    for other in trace.with_same_run(events.ModuleCall, forward):
        if other is not forward and other.site == forward.site and other.module is forward.module:
            first, last = sorted([forward, other], key=lambda event: event.at.time)
            is_same = _sources(first) == _sources(last) and order.pass_left_between(first, last)
            if is_same and not trace.between(events.Backward, first, last):
                return not _is_loop_variable(forward)
    return False


def repeats_training_input(trace: Trace, forward: events.ModuleCall) -> bool:
    """Whether this pass of a loop has just trained on the same input, so this only logs it."""
    return bool(forward.at.passes and forward.inputs) and any(
        other.module is forward.module
        and other.at.passes == forward.at.passes
        and _sources(other) == _sources(forward)
        and evaluation.is_differentiated(trace, other)
        for other in order.earlier(trace, events.ModuleCall, forward)
    )


def _sources(forward: events.ModuleCall) -> list[object]:
    """The inputs, looking through `.to(device)`."""
    nodes = [v.facts.node if isinstance(v, tensors.Tensor) else v for v in forward.inputs]
    return [n.inputs[0] if isinstance(n, Node) and n.op == "to" else n for n in nodes]


def _is_loop_variable(forward: events.ModuleCall) -> bool:
    """Whether the loop assigns the input, although one element stands for all in the analysis."""
    loops = [s for s in syntax.statements_around(forward.site) if syntax.is_loop(s)]
    return any(
        syntax.is_changed_in(loop, site) for loop in loops[:1] for site, _ in forward.call.written
    )


def is_trained_through_critic(trace: Trace, forward: events.ModuleCall) -> bool:
    """Whether it was trained through weights that another optimizer holds, as a critic's."""
    own = modules.parameters_in(evaluation.use_of(forward).model)
    groups = [set(new.parameters) for new in trace.events(events.NewOptimizer)]
    others = {weight for group in groups if not group & own for weight in group}
    passes = order.earlier(trace, events.Backward, forward) if others else ()
    return any(leaves & own and leaves & others for leaves in map(training.leaves_of, passes))


def is_timed(trace: Trace, forward: events.ModuleCall) -> bool:
    """Whether two readings of a clock enclose it, and no backward pass."""
    return any(
        e.start.at.time < forward.at.time < e.end.at.time
        and not trace.between(events.Backward, e.start, e.end)
        for e in order.later(trace, events.Elapsed, forward)
    )


def loss_on(trace: Trace, forward: events.ModuleCall) -> events.Loss | None:
    """The next loss, if it takes the output as its prediction."""
    loss = next(order.later(trace, events.Loss, forward), None)
    outputs = {output.node for output in modules.outputs_of(forward)}
    return loss if loss and not outputs.isdisjoint(dataflow.lineage(loss.prediction.node)) else None
