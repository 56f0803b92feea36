from __future__ import annotations

from torchpit.query import (
    Site,
    assumptions,
    dataflow,
    evaluation,
    events,
    modules,
    observed,
    order,
    symbols,
    syntax,
    training,
    variables,
)
from torchpit.rulekit import Context, Edit, Fix, InsertStatement, Rule, Severity, WrapInBlock, note
from torchpit_rules.training.missing_eval import purpose
from torchpit_rules.training.modes import block_around, name_layers

rule = Rule("missing-eval", severity=Severity.WARNING)

ModuleCall = events.ModuleCall


@rule.on(ModuleCall)
def in_source(forward: ModuleCall, ctx: Context) -> None:
    trace = ctx.trace
    if not forward.is_training or not modules.is_outermost(forward):
        return
    ops = evaluation.mode_dependent_ops(trace, forward)
    ops = [op for op in ops if op.is_training and op.changes_result is not False]
    is_validation = _is_validation(ctx, forward)
    if not ops and not (is_validation and evaluation.hides_layers(trace, forward)):
        return
    if not (is_validation or _is_evaluation(ctx, forward)) or _is_on_purpose(ctx, forward):
        return
    use = evaluation.use_of(forward)
    ctx.assume(
        assumptions.guess("the model that its caller passes has dropout or batch norm"),
        when=forward.has_unseen_caller and not ops,
    )
    if forward.has_unseen_caller and not is_validation:
        is_own = use.model.made_by is not None and use.model.made_by.scope is forward.call.scope
        ctx.assume(assumptions.guess("its caller does not set the mode"), when=not is_own)
        may_train = forward.records_graph or not _is_trained(ctx, forward)
        ctx.assume(assumptions.guess("its caller does not train the model"), when=may_train)
    training = [f for f in trace.events(ModuleCall) if f.module is forward.module]
    training = [f for f in training if f.records_graph and evaluation.is_differentiated(trace, f)]
    site = evaluation.own_site(forward, training)
    if site is None:
        return
    name = f"`{use.name.brief}`" if use.name else "the model"
    ctx.report(
        site,
        f"{name} is evaluated in training mode, so {name_layers(ops)} "
        f"change{'' if ' and ' in name_layers(ops) else 's'} the results",
        because=[note(ops[0].site, "this works differently in training mode")]
        if ops and ops[0].site != use.site
        else [],
        fixes=_switched(ctx, forward, use) if site == use.site else [],
    )


def _is_validation(ctx: Context, forward: ModuleCall) -> bool:
    """A loop of its own, with no graph, in a program that calls `train()` before it trains."""
    trace, own = ctx.trace, order.innermost_pass(forward)
    if forward.records_graph is not False or own is None or syntax.is_statement(forward.site):
        return False
    change = evaluation.last_mode_change(trace, forward)
    if change is None or not change.is_training:
        return False
    # An environment's `step` counts too: a rollout is part of training.
    steps = (*trace.events(events.Backward), *trace.events(events.Step))
    if any(other.has_same_loop(own) for event in steps for other in event.at.passes):
        return False
    trained = trace.between(events.Backward, change, forward)
    weights = modules.parameters_in(evaluation.use_of(forward).model)
    return any(training.leaves_of(backward) & weights for backward in trained)


def _is_evaluation(ctx: Context, forward: ModuleCall) -> bool:
    trace = ctx.trace
    if forward.records_graph is None or evaluation.is_differentiated(trace, forward):
        return False
    loss = purpose.loss_on(trace, forward)
    # Before more training, it may be a teacher, a target network or a rollout.
    if not evaluation.is_training_over(trace, forward, in_own_pass=loss is not None):
        return False
    if loss is not None and not _is_only_reported(ctx, loss):
        return False
    is_trained = _is_trained(ctx, forward)
    is_measured = variables.is_only_measured(evaluation.use_of(forward).site)
    if purpose.is_timed(trace, forward):
        # One run of a new model, for the shape of its output, is a smoke test and no benchmark.
        return bool(is_trained or forward.at.passes or not is_measured)
    # With its result dropped, it may refresh the statistics of batch norm.
    if is_measured or syntax.is_statement(forward.site) or purpose.is_smoke_test(trace, forward):
        return False
    return is_trained or (not forward.records_graph and loss is not None)


def _is_trained(ctx: Context, forward: ModuleCall) -> bool:
    source = evaluation.source_of_weights(ctx.trace, forward)
    return bool(source or purpose.is_pretrained(forward))


def _is_only_reported(ctx: Context, loss: events.Loss) -> bool:
    passes = order.later(ctx.trace, events.Backward, loss)
    return not any(loss.result.node in dataflow.lineage(r) for b in passes for r in b.roots)


def _is_on_purpose(ctx: Context, forward: ModuleCall) -> bool:
    trace, change = ctx.trace, evaluation.last_mode_change(ctx.trace, forward)
    is_own = change is not None and not order.is_by_trainer(trace, change)
    if change is not None and is_own and not trace.between(events.Backward, change, forward):
        return True
    if evaluation.repeats_training_input(trace, forward) or purpose.is_within_step(trace, forward):
        return True
    if evaluation.is_sampled(trace, forward) and not purpose.is_timed(trace, forward):
        return True
    # A GAN's generator is commonly sampled as it was trained.
    return purpose.is_trained_through_critic(trace, forward) and not purpose.loss_on(trace, forward)


def _is_borrowed(forward: ModuleCall, use: evaluation.Use) -> bool:
    """Whether a function evaluates a model that it did not build, which any caller may train."""
    scopes = [call.scope for call in forward.call.stack() if call.site == use.site]
    makers = use.model.made_by.stack() if use.model.made_by else ()
    is_own = any(call.scope is scope for call in makers for scope in scopes)
    return syntax.function_of(use.site) is not None and not is_own


def _switched_and_restored(ctx: Context, use: evaluation.Use, name: Site, block: Site) -> list[Fix]:
    if syntax.is_generator(block):
        return []
    saved = syntax.unused_name("was_training", block.file)
    before = InsertStatement(block, f"{saved} = {name.text}.training\n{name.text}.eval()")
    restore = f"{name.text}.train({saved})"
    edits: tuple[Edit, ...] = (before, InsertStatement(block, restore, after=True))
    if syntax.can_leave(block):
        after = InsertStatement(block, f"finally:\n    {restore}", after=True)
        edits = (before, WrapInBlock(block, "try:"), after)
    # `train()` would also wake a part that was put in eval mode on its own.
    weights = modules.parameters_in(use.model)
    parts = (c.module for c in ctx.trace.events(events.ModeChange) if not c.is_training)
    has_frozen_part = any(
        part is not use.model and modules.parameters_in(part) <= weights for part in parts
    )
    title = f"Call `{name.text}.eval()` first, and restore the mode afterwards"
    return [Fix(title, edits, is_workaround=has_frozen_part)]


def _switched(ctx: Context, forward: ModuleCall, use: evaluation.Use) -> list[Fix]:
    trace = ctx.trace
    block = block_around(use, trace.events(events.Backward))
    if block is None or use.name is None:
        return []
    code = f"{use.name.text}.eval()"
    if _is_borrowed(forward, use):
        return _switched_and_restored(ctx, use, use.name, block)
    edits = [InsertStatement(block, code)]
    first = next(f for f in trace.events(ModuleCall) if use.site in f.stack)
    resumed = next(order.later(trace, events.Backward, first), None)
    changes = trace.between(events.ModeChange, first, resumed) if resumed else []
    if resumed and not any(c.is_training and c.module is use.model for c in changes):
        if syntax.can_leave(block):
            return []
        edits.append(InsertStatement(block, f"{use.name.text}.train()", after=True))
    return [Fix(f"Call `{code}` first", tuple(edits))]


@rule.on_observed(observed.Evaluation)
def in_run(seen: observed.Evaluation, ctx: Context) -> None:
    """Not a teacher, a rollout, a GAN's generator, or dropout that is sampled on purpose."""
    if seen.takes_batches and seen.is_trained and seen.optimizers == 1 and not seen.is_mode_chosen:
        statement = ctx.statement_of(seen.stack[-1] if seen.stack else None)
        calls = symbols.calls(statement) if statement else []
        # As a statement, it may refresh the statistics of batch norm.
        if calls and not any(map(purpose.is_dropped, calls)):
            ctx.report(
                ctx.span_of(seen.stack[-1]),
                f"`{seen.model}` is evaluated in training mode, so its "
                f"{' and '.join(f'`{name}`' for name in seen.layers[:2])} layers change the "
                "results",
            )
