from __future__ import annotations

from dataclasses import replace

from torchpit.query import (
    Site,
    dataflow,
    evaluation,
    events,
    faults,
    modules,
    order,
    syntax,
    training,
    variables,
)
from torchpit.rulekit import (
    Context,
    Fix,
    InsertStatement,
    Rule,
    Severity,
    WrapInBlock,
    note,
    spelling_of,
)

rule = Rule("inference-with-grad", severity=Severity.WARNING)

ModuleCall = events.ModuleCall
Kept = events.Kept


@rule.on(ModuleCall)
def in_source(forward: ModuleCall, ctx: Context) -> None:
    trace = ctx.trace
    # The unknown caller of a function may switch the graph off, or use it.
    if not forward.records_graph or forward.has_unseen_caller:
        return
    if not modules.is_outermost(forward) or not _is_wasted(ctx, forward):
        return
    kept = _growing_holder(ctx, forward)
    # A model that is neither trained nor in eval mode may only be tried out.
    is_in_use = forward.is_training is False or evaluation.source_of_weights(trace, forward)
    if forward.is_training is not False:
        is_repeated = kept or (is_in_use and forward.at.passes)
        if not is_repeated or not evaluation.is_training_over(trace, forward):
            return
    outermost = [f for f in trace.with_same_run(ModuleCall, forward) if modules.is_outermost(f)]
    needed = [f for f in outermost if f.records_graph and evaluation.is_differentiated(trace, f)]
    site = evaluation.own_site(forward, needed)
    if site is None or _follows_another(ctx, forward, outermost):
        return
    if kept is None and _is_preview(forward, needed):
        return
    message = f"`{site.brief}` builds an autograd graph that no `backward()` uses"
    fixes = _fixes(ctx, forward, site, needed)
    if kept is None:
        message += ", which costs memory and time"
        ctx.report(site, message, fixes=fixes, severity=Severity.INFO)
    else:
        message += f", and `{kept.site.brief}` keeps that of every pass in memory"
        because = [note(kept.site, "the graph is kept here")]
        severity = None if is_in_use else Severity.INFO
        ctx.report(site, message, because=because, fixes=fixes, severity=severity)


def _is_wasted(ctx: Context, forward: ModuleCall) -> bool:
    trace, outputs = ctx.trace, modules.outputs_of(forward)
    if not any(output.requires_grad for output in outputs):
        return False
    if evaluation.is_differentiated(trace, forward) or not modules.parameters_in(forward.module):
        return False
    bits = sum({output.node.bit for output in outputs})
    # Layers and datasets compute, and leave the backward pass to the loop around them.
    loaders = {run.site for run in trace.events(events.LoaderIterated)}
    unseen = (e for e in order.later(trace, events.Unseen, forward) if e.site not in loaders)
    if any(training.may_differentiate(e, bits) for e in unseen if not training.is_in_forward(e)):
        return False
    conversions = order.later(trace, faults.ArrayFromTensorWithGrad, forward)
    if any(fault.tensor.node.may & bits for fault in conversions):
        return False  # that crash has the same cause
    return evaluation.is_training_over(trace, forward, in_own_pass=True)


def _is_preview(forward: ModuleCall, needed: list[ModuleCall]) -> bool:
    """One pass between training steps, as for a GAN's samples, costs no more than a step."""
    passes = forward.at.passes
    is_between = any(step.at.passes[: len(passes)] == passes for step in needed)
    return is_between and forward.is_training is not False


def _follows_another(ctx: Context, forward: ModuleCall, outermost: list[ModuleCall]) -> bool:
    """One finding is enough for an encoder and the decoder after it."""
    before = (f for f in reversed(outermost) if f.at.time < forward.began)
    last = next((f for f in before if modules.parameters_in(f.module)), None)
    if last is None or last.is_training != forward.is_training:
        return False
    is_near = last.call.scope is forward.call.scope and last.at.passes == forward.at.passes
    is_fed = any(o.node.bit & evaluation.graph_of(forward) for o in modules.outputs_of(last))
    return (is_near or is_fed) and _is_wasted(ctx, last)


def _growing_holder(ctx: Context, forward: ModuleCall) -> Kept | None:
    bits = sum({output.node.bit for output in modules.outputs_of(forward)})
    found = list(order.later(ctx.trace, Kept, forward))
    for kept in (k for k in found if k.tensor.requires_grad and k.tensor.node.must & bits):
        for other in found:
            if other.site == kept.site and other.held & kept.result.bit:
                is_next_pass = order.pass_left_between(kept, other) in forward.at.passes
                if is_next_pass and _runs_again(ctx, forward, other):
                    return kept
    return None


def _runs_again(ctx: Context, forward: ModuleCall, kept: Kept) -> bool:
    """Else the loop is over layers, and keeps no more than one forward pass does."""
    return any(one.module is forward.module for one in ctx.trace.between(ModuleCall, forward, kept))


def _fixes(ctx: Context, forward: ModuleCall, site: Site, needed: list[ModuleCall]) -> list[Fix]:
    """Other scripts may train through a function that hands out a graph: wrap the call of it."""
    here = _without_graph(ctx, site, needed)
    if not _serves_callers(ctx, site):
        return here
    outer = forward.stack[forward.stack.index(site) + 1 :]
    caller = next((call for call in outer if not _serves_callers(ctx, call)), None)
    there = _without_graph(ctx, caller, needed)[-1:] if caller else []
    return [*there, *(replace(fix, is_workaround=True) for fix in here)]


def _serves_callers(ctx: Context, site: Site) -> bool:
    """Whether the function around it leaves to its callers what becomes of a model's graph."""
    function = syntax.function_of(site)
    if function is None:
        return False
    if order.leads_to(function, ctx.trace.events(events.Backward)):
        # It trains by itself, but an option may make it train on this pass too.
        return any(use.callee == "backward" for use in variables.computed_from(site))
    calls = {call for forward in ctx.trace.events(ModuleCall) for call in forward.stack}
    own = (call for call in calls if syntax.function_of(call) == function)
    return any(map(dataflow.graph_leaves_function, own))


def _without_graph(ctx: Context, site: Site, needed: list[ModuleCall]) -> list[Fix]:
    trace, no_grad = ctx.trace, spelling_of("torch.no_grad", site)
    training = [*needed, *trace.events(events.Backward), *trace.events(events.Step)]
    training += trace.events(events.NewOptimizer)
    fixes, function = [], syntax.function_of(site)
    if function and syntax.is_plain_function(function):
        if not order.leads_to(function, training):
            edit = InsertStatement(function, f"@{no_grad.code}()")
            fixes.append(Fix(f"Decorate the function with `{edit.code}`", (edit, *no_grad.imports)))
    free = [s for s in syntax.statements_around(site) if not order.leads_to(s, training)]
    block = next((s for s in reversed(free) if syntax.is_loop(s)), free[0] if free else None)
    if block is not None and not syntax.is_generator(block):
        wrap = WrapInBlock(block, f"with {no_grad.code}():")
        fixes.append(Fix(f"Wrap it in `{no_grad.code}()`", (wrap, *no_grad.imports)))
    return fixes
