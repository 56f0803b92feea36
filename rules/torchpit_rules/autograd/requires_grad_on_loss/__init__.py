from __future__ import annotations

from torchpit.query import Node, events, graphs, order, symbols, syntax, tensors, variables
from torchpit.rulekit import Context, Rule, Severity, note
from torchpit_rules.autograd import mending

rule = Rule("requires-grad-on-loss", severity=Severity.WARNING)


@rule.on(events.Backward)
def in_source(backward: events.Backward, ctx: Context) -> None:
    sources = list(backward.graph.members(backward.may_run & backward.graph.sources))
    if not backward.fills_grads or not sources or len(backward.roots) != 1:
        return
    if not all(node.leaf and not node.leaf.is_parameter and node.requires_grad for node in sources):
        return
    for leaf in sources:
        if leaf.call is None or not leaf.inputs or _is_gradient_used(ctx, leaf, backward):
            return
    leaf = sources[0]
    routes = graphs.routes_from(leaf)
    is_loss = leaf is backward.roots[0] or (leaf.leaf is not None and leaf.leaf.shape == ())
    if leaf.call is None or not routes or not (is_loss or _starves_optimizer(ctx, backward)):
        return
    site, route = leaf.call.site, routes[0]
    cut = next((cut for cut in route.cuts if cut.site.callee == "numpy"), route.cuts[0])
    flagged = site.brief if site.callee else syntax.statement_of(site).brief
    ctx.report(
        site,
        f"`{flagged}` starts a new graph, so `{backward.site.brief}` runs but no weight gets a "
        "gradient",
        because=[
            *([] if cut.site == site else [note(cut.site, mending.describe(cut))]),
            note(backward.site, "this stops at the new tensor"),
        ],
        fixes=mending.rejoin(ctx, route, site) if len(routes) == len(sources) == 1 else [],
    )


def _is_gradient_used(ctx: Context, leaf: Node, backward: events.Backward) -> bool:
    """As by an attack, a saliency map, a backward pass in stages, or an optimizer of its own."""
    tensor = leaf.leaf
    assert tensor is not None
    return (
        ctx.trace.escapes(tensor)
        or any(tensor in e.parameters for e in ctx.trace.events(events.NewOptimizer))
        or any(e.owner is tensor for e in ctx.trace.events(events.HookRegistration))
        or (leaf is not backward.roots[0] and _is_grad_read(ctx, leaf))
    )


def _is_grad_read(ctx: Context, leaf: Node) -> bool:
    return any(
        symbols.name_of(next(syntax.ancestors(site))) == "grad"
        for site, (_, _, seen) in variables.observations(ctx.trace)
        if isinstance(seen, tensors.Facts) and seen.node is leaf
    )


def _starves_optimizer(ctx: Context, backward: events.Backward) -> bool:
    """Whether the next step finds no gradient, from this backward pass or any other."""
    steps = ctx.trace.with_same_run(events.Step, backward)
    step = next((step for step in steps if step.at.time > backward.at.time), None)
    if step is None or not step.parameters:
        return False
    weights = set(step.parameters)
    return order.never(
        ctx.trace,
        events.Backward,
        about=weights,
        after=backward,
        before=step,
    ) and not any(
        node.leaf in weights
        for other in ctx.trace.with_same_run(events.Backward, backward)
        for node in other.graph.members(other.may_run & other.graph.sources)
    )
