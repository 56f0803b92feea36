"""Saved tensors that were overwritten before a backward pass needed them."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.facts.autograd_graph import Node, Saved
from torchpit.facts.conditions import are_compatible, are_nested
from torchpit.facts.events.core import Backward, Event, PossibleWrite, Step, Write
from torchpit.facts.faults.autograd import GraphAlreadyFreed, SavedTensorChanged
from torchpit.query.order import pass_left_between
from torchpit.query.trace import Trace

__all__ = [
    "Overwrite", "Update", "earlier_step", "is_update", "overwrite_of", "overwrites_by",
    "overwrites_in", "possible_updates_in", "possible_writes_in", "raises", "updates_in",
    "writes_to_operands",
]  # fmt: skip

_VIEWS = ("T", "t", "transpose", "permute", "view", "slice", "expand", "unsqueeze", "detach")


class Overwrite(NamedTuple):
    node: Node  # the op that saved the tensor
    saved: Saved
    write: Write


class Update(NamedTuple):
    change: Step | Write
    nodes: int  # those that saved the old weights


def overwrite_of(fault: SavedTensorChanged) -> Overwrite:
    return Overwrite(fault.node, fault.saved, fault.write)


def raises(trace: Trace, backward: Backward) -> bool:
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


def overwrites_by(write: Write) -> list[Overwrite]:
    """What any backward pass through the written tensor will find overwritten."""
    storage, result = write.tensor.facts.storage, write.node
    if result is None or not result.requires_grad or write not in storage.writes:
        return []
    version = storage.writes.index(write)
    seen, pending = {result}, [result]
    for node in pending:
        parents = {parent for parent in node.inputs if parent.bit & result.may} - seen
        seen |= parents
        pending += parents
    found: dict[Node, list[Overwrite]] = {}
    for node in sorted(seen, key=lambda node: node.bit):
        if node.op == "join":  # whichever branch ran has to need it
            below = [found.get(arm, []) for arm in node.inputs]
            below = below if all(below) else []
        else:
            below = [found.get(parent, []) for parent in node.inputs if parent.bit & node.must]
        kept = (s for s in node.saved if s.storage is storage and s.version == version)
        own = [Overwrite(node, saved, write) for saved in kept if node.requires_grad]
        if own or any(below):
            found[node] = list(dict.fromkeys([*own, *(one for part in below for one in part)]))
    return found.get(result, [])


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


def possible_updates_in(trace: Trace, backward: Backward) -> list[Update]:
    """The steps that follow a part of this pass's forward pass, and may hold its weights."""
    graph, found = backward.graph, []
    for step in trace.with_same_run(Step, backward):
        if step.at.time < backward.at.time and not pass_left_between(step, backward):
            older = backward.may_run & graph.possible_holders & ((1 << step.at.nodes_before) - 1)
            start = step.at.passes[-1].nodes_before if step.at.passes else 0
            own = set(step.parameters or ())
            nodes = sum(
                node.bit
                for node in graph.members(older >> start << start)
                if (node.op == "unknown" and step.parameters is None)
                or any(p.leaf in own if own else p.leaf for p in node.inputs)
            )
            found += [Update(step, nodes)] if nodes else []
    return found


def possible_writes_in(trace: Trace, backward: Backward) -> list[Write | PossibleWrite]:
    """The in-place ops whose results this pass may run through."""
    return [
        event
        for event in trace.with_same_run(Event, backward)
        if isinstance(event, Write | PossibleWrite)
        and event.at.time < backward.at.time
        and event.node is not None
        and event.node.bit & backward.may_run
    ]


def writes_to_operands(trace: Trace, backward: Backward) -> list[Write]:
    """Writes with no graph, to what an op of this pass had taken and may have saved."""
    first_use: dict[Node, int] = {}
    for node in backward.graph.members(backward.may_run):
        is_undescribed = node.holds_data is not False and not node.saved and node.op != "join"
        for operand in node.inputs if is_undescribed else ():
            while operand.op in _VIEWS and operand.inputs:
                operand = operand.inputs[0]
            first_use.setdefault(operand, node.bit)
    return [
        write
        for write in trace.with_same_run(Write, backward)
        if write.at.time < backward.at.time
        and write.node is None
        and not (write.tensor.base or write.tensor).is_parameter
        and 0 < first_use.get(write.before, 0) < 1 << write.at.nodes_before
    ]
