"""Whether a cast to integers keeps the values of a floating-point tensor."""

from __future__ import annotations

from torchpit.query import Node, Value, dataflow, events, tensors, values

_GIVE_WHOLE = (
    "ceil eye floor floor_divide ones ones_like randint randperm round trunc zeros zeros_like"
)
# These give whole numbers if all their arguments are whole.
_KEEP_WHOLE = (
    "DoubleTensor FloatTensor Tensor abs add arange as_tensor clamp from_numpy full mul neg sub "
    "sum tensor"
)
_ONLY_MOVE = ("cat", "data", "detach", "join", "stack")


def are_proven(facts: tensors.Facts) -> bool:
    """False also where the values come from out of sight."""
    calls = (node.call for node in dataflow.lineage(facts.node) if node.call)
    operands = (facts, *(operand for call in calls for operand in tensors.operands_of(call)))
    floats = (operand for operand in operands if not _is_integral(operand))
    if not all(_stores_whole(write) for operand in floats for write in operand.storage.writes):
        return False
    seen = {operand.node for operand in operands if _is_integral(operand)}
    pending = [] if facts.node in seen else [facts.node]
    for node in pending:
        if (sources := _sources(node)) is None:
            return False
        pending += [source for source in dict.fromkeys(sources) if source not in seen]
        seen.update(sources)
    return True


def _is_integral(facts: tensors.Facts) -> bool:
    kinds = tensors.Category.BOOL, tensors.Category.INTEGER
    return facts.dtype is not None and facts.dtype.category in kinds


def _stores_whole(write: events.Write) -> bool:
    """Of the writes, only `x[i] = value` is understood."""
    stored = write.call.args[2:] if write.op == "setitem" else ()
    return bool(stored) and _is_whole(stored[0], ())


def _sources(node: Node) -> tuple[Node, ...] | None:
    """The nodes that must be whole for this one to be; None if that is not enough."""
    if dataflow.producer(node) is not node:
        return node.inputs[:1]
    if node.op in _ONLY_MOVE and node.inputs:
        return node.inputs
    if node.call is None:
        return None
    if node.op in _GIVE_WHOLE.split() and "decimals" not in node.call.kwargs:
        return ()
    if node.op == "setitem":
        stored = node.call.args[2:]
        return node.inputs[:1] if stored and _is_whole(stored[0], ()) else None
    if node.op not in _KEEP_WHOLE.split():
        return None
    given = (*node.call.args, *node.call.kwargs.values())
    return node.inputs if all(_is_whole(value, node.inputs) for value in given) else None


def _is_whole(value: Value, checked: tuple[Node, ...]) -> bool:
    """The nodes in `checked` are judged by the caller."""
    if (facts := tensors.facts_of(value)) is not None:
        return facts.node in checked or _is_integral(facts)
    if isinstance(value, values.List | values.Tuple):
        items = values.exact(value.items)
        return items is not None and all(_is_whole(item, checked) for item in items)
    if isinstance(value, values.Const):
        return not isinstance(value.value, float) or value.value.is_integer()
    return isinstance(value, values.Integer)
