from __future__ import annotations

from torchpit.query import events, graphs, order
from torchpit.rulekit import Context, Fix
from torchpit_rules.autograd.recomputing import recompute, statements_for


def forward_again(
    ctx: Context, backward: events.Backward, found: list[graphs.Update]
) -> Fix | None:
    """Computes what the later loss needs after the step, from the new weights."""
    last, stale = found[-1].change, 0
    for update in found:
        stale |= update.nodes
    # Weight clipping and the like belong to the step.
    memories = {saved.storage for node in backward.graph.members(stale) for saved in node.saved}
    for write in ctx.trace.between(events.Write, last, backward):
        last = write if write.tensor.facts.storage in memories else last
    if any(
        other is not backward and graphs.updates_in(ctx.trace, other)
        for other in ctx.trace.with_same_run(events.Backward, backward)
        if not order.pass_left_between(*sorted([other, backward], key=lambda e: e.at.time))
    ):
        return None
    before = backward.may_run & ((1 << last.at.nodes_before) - 1)
    nodes = [node for node in backward.graph.members(before) if node.may & stale]
    for block in order.blocks_around(last.call):
        end, needed_at = block.index_of(last.call), block.index_of(backward.call)
        if end is not None and needed_at is not None and end < needed_at:
            if repeated := statements_for(ctx, block, nodes, end):
                edits = recompute(block, repeated, end, block.statements[end], after=True)
                return Fix("Run this loss's forward pass after the step", tuple(edits))
    return None
