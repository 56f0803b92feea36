"""Reads a formula back from the ops that computed it."""

from __future__ import annotations

from torchpit.query import Call, Node, Site, syntax, values

_ONE = (values.Const(1), values.Const(1.0))
_PACKAGES = ("torch", "F", "functional", "special")


def has_one_at(node: Node, *positions: int) -> bool:
    """Whether the op's other operand is the number 1, and no `alpha` scales either."""
    args = node.call.args if node.call and len(node.inputs) == 1 and not node.call.kwargs else ()
    return len(args) == 2 and any(args[position] in _ONE for position in positions)


def operand_of(call: Call) -> Site | None:
    """The expression for the first tensor of a function, a method, a layer or an operator."""
    site = call.site
    if site.callee is None:
        written = (pair for outer in call.stack() if outer.site == site for pair in outer.written)
        return next((own for own, value in written if value not in _ONE), None)
    receiver = site.receiver
    if call.module is None and receiver and receiver.text.rpartition(".")[2] not in _PACKAGES:
        return receiver
    if call.args and call.args[0] in _ONE:
        return syntax.argument_of(site, "other", 1)
    return syntax.argument_of(site, "input", 0)


def inlined_operand(user: Call, node: Node) -> Site | None:
    """The operand of `node`, if that op is written directly as the operand of `user`."""
    is_direct = node.call is not None and operand_of(user) == node.call.site
    return operand_of(node.call) if node.call and is_direct else None
