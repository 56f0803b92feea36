"""Signs of what a forward pass is for: measuring a model, or something that needs no `eval()`."""

from __future__ import annotations

from torchpit.query import (
    Site,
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
    variables,
)

_NOISE = ("rand", "randn", "randint")


def is_pretrained(forward: events.ModuleCall) -> bool:
    options = forward.module.made_by.kwargs if forward.module.made_by else {}
    given = (options.get(name) for name in ("weights", "pretrained"))
    known = (value for value in given if isinstance(value, values.External | values.Const))
    return any(value not in (values.NONE, values.FALSE) for value in known)


def is_trained_through_critic(trace: Trace, forward: events.ModuleCall) -> bool:
    """Whether it was trained through weights that another optimizer holds, as a critic's."""
    # One module may hold both, and run only the generator.
    inner = trace.during(events.ModuleCall, forward.began, forward.at.time)
    ran = {weight for call in inner for weight in modules.parameters_in(call.module)}
    own = ran or modules.parameters_in(evaluation.use_of(forward).model)
    groups = [set(new.parameters) for new in trace.events(events.NewOptimizer)]
    others = {weight for group in groups if not group & own for weight in group}
    # The critic may be frozen meanwhile, so it is known by its calls.
    calls = order.earlier(trace, events.ModuleCall, forward) if others else ()
    critics = (call for call in calls if modules.parameters_in(call.module) & others)
    scores = sum({output.node.bit for call in critics for output in modules.outputs_of(call)})
    passes = order.earlier(trace, events.Backward, forward) if others else ()
    return any(
        leaves & own and (leaves & others or backward.may_run & scores)
        for backward in passes
        for leaves in [training.leaves_of(backward)]
    )


def is_within_step(trace: Trace, forward: events.ModuleCall) -> bool:
    """Whether it prepares what this pass of a loop then trains on, as a rollout does."""
    backward = next(order.later(trace, events.Backward, forward), None)
    own = order.innermost_pass(backward) if backward else None
    if backward is None or own is None or not order.is_in_pass(forward, own):
        return False
    cleared = next(order.earlier(trace, events.ZeroGrad, forward), None)
    if cleared is not None and order.innermost_pass(cleared) is own:
        # After an update, or only now and then, it is a validation.
        if not any(trace.between(k, cleared, forward) for k in (events.Step, events.Remainder)):
            return True
    outputs = {output.node for output in modules.outputs_of(forward)}
    return any(not outputs.isdisjoint(dataflow.lineage(root)) for root in backward.roots)


def is_smoke_test(trace: Trace, forward: events.ModuleCall) -> bool:
    """Whether noise goes into a model with only a backbone loaded, or with nothing read after."""
    inputs = list(filter(None, map(tensors.facts_of, forward.inputs)))
    if not inputs or any(dataflow.producer(one.node).op not in _NOISE for one in inputs):
        return False
    use = evaluation.use_of(forward)
    if forward.records_graph and is_dropped(use.site):
        return True
    loaded = {
        weight
        for load in order.earlier(trace, events.StateLoad, forward)
        if isinstance(load.owner, values.Instance)
        for weight in modules.parameters_in(load.owner)
    }
    is_trained = is_pretrained(forward) or any(order.earlier(trace, events.Step, forward))
    return not is_trained and set() < loaded < modules.parameters_in(use.model)


def is_dropped(call: Site) -> bool:
    target = syntax.assigned_to(call)
    is_unread = target is not None and target.code.isidentifier() and variables.is_unread(target)
    return is_unread or syntax.is_statement(call)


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
