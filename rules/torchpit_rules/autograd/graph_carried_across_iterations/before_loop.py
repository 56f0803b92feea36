"""A tensor that is computed once, and that every step uses."""

from __future__ import annotations

from torchpit.query import Node, Site, dataflow, graphs, order, syntax, variables
from torchpit.rulekit import (
    AppendMethodCall,
    Context,
    Edit,
    InsertStatement,
    WrapInBlock,
    note,
    spelling_of,
)
from torchpit_rules.autograd.graph_carried_across_iterations.causes import Cause, fix_with
from torchpit_rules.autograd.recomputing import recompute, statements_for


def computed_once(ctx: Context, carry: graphs.Carry) -> Cause | None:
    nodes = carry.entrances[::-1] or [carrier.nodes[0] for carrier in carry.carriers]
    made = [dataflow.expression_that_made(node, carry.sites_in_loop) for node in nodes]
    sites = list(dict.fromkeys(filter(None, made)))
    if not sites:
        return None
    name = (syntax.assigned_to(sites[0]) or sites[0]).brief
    text = f"`{name}` is computed once, before the loop, and keeps"
    if not carry.needs_old_part:
        edits = [_without_graph(ctx, node, site) for node, site in zip(nodes, made, strict=True)]
        merged = list(dict.fromkeys(edit for own in edits for edit in own)) if all(edits) else []
        return Cause(
            sites[0], text, fix_with(ctx, carry, f"Keep `{name}` without its graph", merged)
        )
    moves = _into_loop(ctx, carry)
    fixes = fix_with(ctx, carry, f"Compute `{name}` in each step", moves)
    if carry.carriers and any(isinstance(edit, InsertStatement) for edit in moves):
        return Cause(carry.carriers[0].site, text, fixes, (note(sites[0], "it is computed here"),))
    return Cause(sites[0], text, fixes)


def _without_graph(ctx: Context, node: Node, site: Site | None) -> list[Edit]:
    if site is None:
        return []
    is_direct = syntax.assigned_to(site) or site == dataflow.expression_that_made(node)
    if is_direct and variables.gives_tensor(ctx.trace, site):
        return [AppendMethodCall(site, "detach")]
    no_grad = spelling_of("torch.no_grad", site)
    wrap = WrapInBlock(syntax.statement_of(site), f"with {no_grad.code}():")
    return [*no_grad.imports, wrap] if syntax.sides_of(wrap.site) else []


def _into_loop(ctx: Context, carry: graphs.Carry) -> list[Edit]:
    loop = carry.current.loop
    for block in order.blocks_around(carry.backward.call):
        if loop in block.statements:
            end = block.statements.index(loop)
            makes_leaf = {block.index_of(node.call) for node in carry.leaves}
            repeated = statements_for(ctx, block, carry.old_nodes, end)
            if repeated and makes_leaf.isdisjoint(map(block.statements.index, repeated)):
                return recompute(block, repeated, end, syntax.body_of(loop)[0], after=False)
    return []
