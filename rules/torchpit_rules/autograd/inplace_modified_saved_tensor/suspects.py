"""The writes that may have spoilt a saved tensor, where no backward pass in sight shows it."""

from __future__ import annotations

from torchpit.query import Node, Trace, events, graphs

_VIEWS = ("T", "t", "transpose", "permute", "view", "slice", "expand", "unsqueeze", "detach")


def overwrites_by(write: events.Write) -> list[graphs.Overwrite]:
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
    found: dict[Node, list[graphs.Overwrite]] = {}
    for node in sorted(seen, key=lambda node: node.bit):
        if node.op == "join":  # whichever branch ran has to need it
            below = [found.get(arm, []) for arm in node.inputs]
            below = below if all(below) else []
        else:
            below = [found.get(parent, []) for parent in node.inputs if parent.bit & node.must]
        kept = (s for s in node.saved if s.storage is storage and s.version == version)
        own = [graphs.Overwrite(node, saved, write) for saved in kept if node.requires_grad]
        if own or any(below):
            found[node] = list(dict.fromkeys([*own, *(one for part in below for one in part)]))
    return found.get(result, [])


def possible_writes_in(
    trace: Trace, backward: events.Backward
) -> list[events.Write | events.PossibleWrite]:
    """The in-place ops whose results this pass may run through."""
    return [
        event
        for event in trace.with_same_run(events.Event, backward)
        if isinstance(event, events.Write | events.PossibleWrite)
        and event.at.time < backward.at.time
        and event.node is not None
        and event.node.bit & backward.may_run
    ]


def writes_to_operands(trace: Trace, backward: events.Backward) -> list[events.Write]:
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
        for write in trace.with_same_run(events.Write, backward)
        if write.at.time < backward.at.time
        and write.node is None
        and not (write.tensor.base or write.tensor).is_parameter
        and 0 < first_use.get(write.before, 0) < 1 << write.at.nodes_before
    ]
