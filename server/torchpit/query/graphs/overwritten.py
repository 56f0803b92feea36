"""Saved tensors that were overwritten before a backward pass needed them."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.facts.autograd_graph import Node, Saved
from torchpit.facts.conditions import are_compatible, are_nested
from torchpit.facts.events.core import Backward, Event, Step, Write
from torchpit.facts.faults.autograd import GraphAlreadyFreed, SavedTensorChanged
from torchpit.query.order import pass_left_between
from torchpit.query.trace import Trace

__all__ = [
    "Overwrite", "Update", "earlier_step", "is_update", "overwrites_in", "raises", "updates_in",
]  # fmt: skip


class Overwrite(NamedTuple):
    node: Node  # the op that saved the tensor
    saved: Saved
    write: Write


class Update(NamedTuple):
    change: Step | Write
    nodes: int  # those that saved the old weights


def raises(trace: Trace, backward: Backward) -> bool:
    """Whether this backward pass fails on a freed graph or an overwritten tensor."""
    kinds = (GraphAlreadyFreed, SavedTensorChanged)
    return any(fault.call is backward.call for kind in kinds for fault in trace.events(kind))


def overwrites_in(backward: Backward, *, surely: bool = True) -> list[Overwrite]:
    """The first write to each saved tensor, in the order of the run."""
    graph, found = backward.graph, []
    combine = are_nested if surely else are_compatible
    for node in graph.members((backward.runs if surely else backward.may_run) & graph.holders):
        for saved in node.saved if node.requires_grad or not surely else ():
            for write in saved.storage.writes[saved.version :]:
                if write.at.entry is backward.at.entry and write.at.time < backward.at.time:
                    if combine(write.at.guard, backward.at.guard):
                        found.append(Overwrite(node, saved, write))
                        break
    return sorted(found, key=lambda overwrite: overwrite.write.at.time)


def is_update(trace: Trace, overwrite: Overwrite) -> bool:
    """Whether the write trains weights: an optimizer's step, or the same by hand."""
    node, _, write = overwrite
    weights = write.tensor.base or write.tensor
    return write.op == "step" or any(
        node.bit < 1 << backward.at.nodes_before
        and backward.at.time < write.at.time
        and any(n.leaf is weights for n in backward.graph.members(backward.runs))
        for backward in trace.with_same_run(Backward, write)
        if weights.facts.is_leaf
    )


def earlier_step(trace: Trace, overwrite: Overwrite, backward: Backward) -> Event | None:
    """If the saved tensor belongs to an earlier step of a training loop, an event of that step."""
    node, saved, write = overwrite
    if is_update(trace, overwrite):
        # A loop over several networks updates other weights in each pass.
        left = pass_left_between(write, backward)
        again = (w for w in saved.storage.writes if w.site == write.site)
        return write if left and any(pass_left_between(write, w) is left for w in again) else None
    for earlier in trace.with_same_run(Backward, backward):
        left = pass_left_between(earlier, backward)
        if left and earlier.runs & node.bit and node.bit >= 1 << left.nodes_before:
            return earlier
    return None


def updates_in(trace: Trace, backward: Backward) -> list[Update]:
    """What changed weights between their use and this pass, within one step of training."""
    steps = {step.call: step for step in trace.events(Step)}
    nodes: dict[Step | Write, int] = {}
    for overwrite in overwrites_in(backward):
        if is_update(trace, overwrite) and not earlier_step(trace, overwrite, backward):
            change = steps.get(overwrite.write.call, overwrite.write)
            nodes[change] = nodes.get(change, 0) | overwrite.node.bit
    return [Update(*pair) for pair in nodes.items()]
