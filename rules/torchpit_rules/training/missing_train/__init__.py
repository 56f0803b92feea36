from __future__ import annotations

from torchpit.query import assumptions, evaluation, events, modules, observed, order, training
from torchpit.rulekit import Context, Evidence, Fix, InsertStatement, Rule, Severity, note
from torchpit_rules.training.modes import block_around, name_layers

rule = Rule("missing-train", severity=Severity.WARNING)

ModuleCall = events.ModuleCall
_RECURRENT = ("rnn", "lstm", "gru")


@rule.on(ModuleCall)
def in_source(forward: ModuleCall, ctx: Context) -> None:
    trace = ctx.trace
    if forward.is_training or forward.records_graph is False:
        return
    change = evaluation.last_mode_change(trace, forward) if modules.is_outermost(forward) else None
    if change is None or change.is_training is not False:
        return
    if not _is_trained(ctx, forward) or not _is_left_over(ctx, change, forward):
        return
    if forward.is_training is None and _may_be_switched_back(ctx, change, forward):
        return
    ops = [op for op in evaluation.mode_dependent_ops(trace, forward) if not op.is_training]
    changed = [op for op in ops if op.changes_result is not False]
    devices = [op.result.device for op in ops if op.name in _RECURRENT]
    if any(device and device.kind == "cuda" for device in devices):
        _report(ctx, forward, change, "on a GPU the backward pass of its recurrent layer raises")
    elif changed or evaluation.hides_layers(trace, forward):
        _report(ctx, forward, change, f"training goes on with {name_layers(changed)} fixed")


@rule.on(events.Pretrained)
def never_switched(loaded: events.Pretrained, ctx: Context) -> None:
    """Any `train()` or `eval()`, on whichever path, shows that the program minds the mode."""
    trace, weights = ctx.trace, modules.parameters_in(loaded.model)
    switched = dict.fromkeys(one.module for one in trace.events(events.ModeChange))
    if any(weights & modules.parameters_in(module) for module in switched):
        return
    for forward in order.later(trace, ModuleCall, loaded):
        is_own = forward.module is loaded.model and modules.is_outermost(forward)
        if not is_own or forward.is_training is not False:
            continue
        is_sure = any(output.requires_grad for output in modules.outputs_of(forward))
        if is_sure and evaluation.mode_dependent_ops(trace, forward) and _is_trained(ctx, forward):
            _report(ctx, forward, loaded, "it trains without its dropout")
            return


def _is_trained(ctx: Context, forward: ModuleCall) -> bool:
    trace, nodes = ctx.trace, evaluation.graph_of(forward)
    backward = next(order.later(trace, events.Backward, forward), None)
    if backward is None or not evaluation.computed_nodes(backward.graph, backward.may_run & nodes):
        return False
    step = next(order.later(trace, events.Step, backward), None)
    if step is None or not backward.fills_grads:
        return False
    # An attack differentiates the model in eval mode, and clears the gradients again.
    if trace.between(events.ZeroGrad, backward, step):
        return False
    if trace.between(events.ModeChange, forward, step):
        return False
    weights = modules.parameters_in(evaluation.use_of(forward).model)
    trained = weights & (training.known_parameters(trace, step) or weights)
    return not training.leaves_of(backward).isdisjoint(trained)


def _is_left_over(ctx: Context, change: events.ModeChange, forward: ModuleCall) -> bool:
    """Whether `eval()` was meant for an evaluation, rather than to freeze layers for training."""
    trace = ctx.trace
    if not assumptions.are_nested(forward.at.guard, change.at.guard):
        return False
    if any(call.module is not None for call in change.call.stack()):
        return False  # a model that does this in its forward pass means to stay so
    calls = [f for f in order.earlier(trace, ModuleCall, forward) if f.module is forward.module]
    since = [f for f in calls if f.at.time > change.at.time]
    if not since or any(f.stack == forward.stack for f in since[-1:]):
        return False
    if any(f.is_training is not False and f.stack == forward.stack for f in calls):
        return True
    is_first = not any(f.stack == forward.stack for f in calls)
    if is_first and order.pass_left_between(change, forward):
        return since[-1].records_graph is False  # the model was not yet known to be one
    # Training has not begun, but the call is in a function that only evaluates.
    scope = change.call.scope
    is_apart = all(call.scope is not scope for call in forward.call.stack())
    return is_apart and since[-1].call.scope is scope and since[-1].records_graph is False


def _may_be_switched_back(ctx: Context, change: events.ModeChange, forward: ModuleCall) -> bool:
    """Else its mode is in doubt only because `eval()` runs in some passes and not in others."""
    unseen = ctx.trace.between(events.Unseen, change, forward)
    return any(training.may_do_anything(e) or change.module in training.given_to(e) for e in unseen)


def _report(ctx: Context, forward: ModuleCall, change: events.Event, effect: str) -> None:
    use, trace = evaluation.use_of(forward), ctx.trace
    others = [f for f in trace.events(ModuleCall) if f.records_graph is False]
    others = [f for f in others if f.module is forward.module]
    block, fixes = block_around(use, [change, *others]), []
    if block is not None and use.name is not None:
        code = f"{use.name.text}.train()"
        fixes = [Fix(f"Call `{code}` first", (InsertStatement(block, code),))]
    name = f"`{use.name.brief}`" if use.name else "the model"
    is_loaded = isinstance(change, events.Pretrained)
    cause = "`from_pretrained` sets eval mode" if is_loaded else "eval mode is set here"
    ctx.report(
        use.site,
        f"{name} is still in eval mode, so {effect}",
        because=[note(change.site, f"{cause}, and nothing sets it back")],
        fixes=fixes,
    )


@rule.on_crash(r"(cudnn|miopen) RNN backward can only be called in training mode")
def in_traceback(crash: Evidence, ctx: Context) -> None:
    effect = "the backward pass of its recurrent layer raises on a GPU"
    for backward in ctx.at_crash(events.Backward):
        for forward in order.earlier(ctx.trace, ModuleCall, backward):
            if forward.is_training or not modules.is_outermost(forward):
                continue
            ops = evaluation.mode_dependent_ops(ctx.trace, forward)
            change = evaluation.last_mode_change(ctx.trace, forward)
            is_used = any(op.result.node.bit & backward.runs for op in ops if op.name in _RECURRENT)
            if is_used and change and _is_trained(ctx, forward):
                _report(ctx, forward, change, effect)
                return
    ctx.report(
        crash.only_call("backward", "grad") or crash.span,
        "a recurrent layer ran in eval mode, in which cuDNN has no backward pass: call `train()` "
        "before the forward pass",
    )


@rule.on_observed(observed.TrainingInEvalMode)
def in_run(seen: observed.TrainingInEvalMode, ctx: Context) -> None:
    """With no evaluation after it, `eval()` is meant to freeze layers."""
    if seen.layers and seen.has_evaluated and seen.is_same_loop:
        names = " and ".join(f"`{name}`" for name in seen.layers[:2])
        ctx.report(
            ctx.span_of(seen.switched_at, *seen.stack[-1:]),
            f"`{seen.model}` stays in eval mode after this evaluation, so training goes on with "
            f"its {names} layers fixed: call `train()` again",
            because=ctx.notes(*((line, "it is trained here") for line in seen.stack[-1:])),
        )
