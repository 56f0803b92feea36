"""What the rules about `train()` and `eval()` share."""

from __future__ import annotations

from collections.abc import Sequence

from torchpit.query import Site, evaluation, events, order, syntax

_LAYERS = {"batch_norm": "batch norm", "instance_norm": "instance norm"}


def name_layers(ops: Sequence[events.ModeDependentOp]) -> str:
    """With no op, for a model whose layers are out of sight."""
    names = dict.fromkeys(_LAYERS.get(op.name, "dropout") for op in ops)
    return f"its {' and '.join(names)}" if names else "any dropout or batch norm in it"


def block_around(use: evaluation.Use, others: Sequence[events.Event]) -> Site | None:
    """The statement before which to set the mode: the widest loop that leads to no other event."""
    found = None
    for statement in syntax.statements_around(use.site) if use.name else ():
        if use.name is None or order.leads_to(statement, others):
            break
        if syntax.is_changed_in(statement, use.name):
            break
        if found is None or syntax.is_loop(statement) or statement.text.startswith("with "):
            found = statement
    return found
