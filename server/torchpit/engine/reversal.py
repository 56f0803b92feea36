"""Which axes of a NumPy view run backwards. It is kept in the array's node, so joins keep it."""

from __future__ import annotations

from torchpit.engine.paths import variant
from torchpit.facts.autograd_graph import Node, Reversal, ReversedView

_MOST_STEPS = 32


def reversal_of(node: Node, depth: int = 6) -> Reversal | None:
    if isinstance(node, ReversedView):
        return node.reversal
    if node.op != "join" or len(node.inputs) != 2 or not depth:
        return None
    left, right = node.inputs
    a, b = reversal_of(left, depth - 1), reversal_of(right, depth - 1)
    if a is not None and b is not None:
        axes = a.axes if a.axes == b.axes else None
        return Reversal(axes, a.call, a.guard & b.guard, a.assumptions + b.assumptions)
    found, backwards, forwards = (a, left, right) if a is not None else (b, right, left)
    # A copy on some paths is taken to be made on those that need it.
    if found is None or _comes_from(forwards, backwards):
        return None
    return found._replace(assumptions=(variant(found.guard),))


def _comes_from(node: Node, source: Node) -> bool:
    pending = [node]
    for ancestor in pending:
        if ancestor is source or len(pending) > _MOST_STEPS:
            return True
        pending += ancestor.inputs
    return False
