from __future__ import annotations

from torchpit.query import (
    Site,
    evaluation,
    events,
    faults,
    observed,
    order,
    symbols,
    syntax,
    tensors,
)
from torchpit.rulekit import AppendMethodCall, Context, Fix, Rule, Severity, note

rule = Rule("graph-accumulated", severity=Severity.WARNING)

Kept = events.Kept
_NOTABLE_BYTES = 200 * 2**20


@rule.on(Kept)
def in_source(kept: Kept, ctx: Context) -> None:
    trace = ctx.trace
    passes = list(trace.with_same_run(events.Backward, kept))
    if not passes or kept.at.passes[0] not in {own for b in passes for own in b.at.passes[:1]}:
        return
    following = (k for k in trace.during(Kept, kept.at.time + 1) if k.holder is kept.holder)
    following = (k for k in following if k.held & kept.result.bit and k.site == kept.site)
    holding = trace.in_run_of(kept, following)
    left = next(filter(None, (order.pass_left_between(kept, k) for k in holding)), None)
    iteration = syntax.iteration_of(left.loop) if left else None
    if left is None or (iteration and kept.expression.code == iteration[0].code):
        return  # what a loop goes through is in memory already
    if kept.holder is None and _is_reset_with_each_step(kept, left.loop):
        return
    if kept.holder is not None and _is_emptied_with_each_step(kept, left.loop):
        return
    # Its own step has freed the graph, so no later step can want it.
    own = [b for b in passes if left in b.at.passes and _frees(b, kept)]
    others = passes if kept.holder is None else [b for b in passes if left not in b.at.passes]
    if not own or any(backward.may_run & kept.result.bit for backward in others):
        return
    conversions = trace.with_same_run(faults.ArrayFromTensorWithGrad, kept)
    here = sum({k.result.bit for k in trace.with_same_run(Kept, kept) if k.site == kept.site})
    if any(fault.tensor.node.may & here for fault in conversions):
        return  # that crash has the same cause
    place = _where_handed_over(kept)
    holder = "a running sum" if kept.holder is None else "a list"
    because = [] if place == kept.expression else [note(kept.site, "it is kept here")]
    ctx.report(
        place,
        f"`{place.brief}` goes into {holder} with its autograd graph, so memory grows at every "
        "step",
        because=because,
        fixes=[Fix(f"Detach `{place.brief}`", (AppendMethodCall(place, "detach"),))],
    )


def _is_reset_with_each_step(kept: Kept, loop: Site) -> bool:
    """A sum over the few batches whose gradients are accumulated."""
    sides = syntax.sides_of(syntax.statement_of(kept.site))
    if sides is None:
        return False
    stepping = [part for part in syntax.body_of(loop) if symbols.calls(part, "step")]
    targets = (*symbols.variables(stepping), *symbols.attributes(stepping))
    resets = {f"{sides[0].code} = {zero}" for zero in ("0", "0.0")}
    return any(syntax.statement_of(target).code in resets for target in targets)


def _is_emptied_with_each_step(kept: Kept, loop: Site) -> bool:
    """A list, or a table of lists, that begins anew whenever an accumulated step is taken."""
    holder = kept.site.receiver
    while holder is not None and (parts := syntax.subscripted(holder)):
        holder = parts[0]
    if holder is None:
        return False
    stepping = [
        part
        for part in syntax.body_of(loop)
        if symbols.calls(part, "step") or symbols.attributes(part, "sync_gradients")
    ]
    targets = (*symbols.variables(stepping), *symbols.attributes(stepping))
    empties = ("[]", "list()", "defaultdict(list)", "collections.defaultdict(list)")
    resets = {f"{holder.code}.clear()", *(f"{holder.code} = {empty}" for empty in empties)}
    return any(syntax.statement_of(target).code in resets for target in targets)


def _frees(backward: events.Backward, kept: Kept) -> bool:
    node = kept.tensor.node
    if backward.retains_graph is not False or not backward.fills_grads:
        return False
    if not kept.tensor.requires_grad:  # a root has a graph, or torch raises
        sources = (root.must & backward.graph.sources for root in backward.roots)
        return any(own and not own & ~node.must for own in sources)
    return bool(evaluation.computed_nodes(backward.graph, backward.runs & node.must))


def _where_handed_over(kept: events.Kept) -> Site:
    """The outermost argument through which the tensor came, as to a meter's `update`."""
    node, found = kept.tensor.node, kept.expression
    nodes = [node, *(node.inputs if node.op in ("mul", "div") else ())]
    for call in kept.call.stack():
        for site, value in call.written if call.scope is not kept.call.scope else ():
            if isinstance(value, tensors.Tensor) and value.facts.node in nodes:
                found = site if value.facts.node.bit and not value.facts.is_leaf else found
    return found


@rule.on_observed(observed.Growth)
def in_run(seen: observed.Growth, ctx: Context) -> None:
    """Without a graph it may be a replay buffer or a cache, which is meant to grow."""
    if not seen.counts or not (seen.has_graph or seen.size >= _NOTABLE_BYTES):
        return
    step, count = seen.counts[-1]
    statements = filter(None, map(ctx.statement_of, seen.stack))
    files = [*(statement.file for statement in statements), *ctx.trace.files]
    name = seen.name.rpartition(".")[2]
    adding = [
        call
        for call in symbols.calls(files, "append", "extend", "insert")
        if call.receiver
        and symbols.variables(call.receiver, name) + symbols.attributes(call.receiver, name)
    ]
    own = [call for call in adding if (syntax.function_name(call) or "<module>") == seen.function]
    place = ctx.span_of(seen.at) or next(iter(own or adding), None) or ctx.span_of(*seen.stack[-1:])
    if seen.has_graph:
        ctx.report(
            place,
            f"`{seen.name}` keeps the autograd graphs of earlier steps, {count} by step {step}, so "
            "memory grows at every step: add `.detach()` or `.item()`",
        )
    else:
        ctx.report(
            place,
            f"`{seen.name}` grows with each step, and holds {observed.show_bytes(seen.size)} by "
            f"step {step}",
            severity=Severity.INFO,
        )
