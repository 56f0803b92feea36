"""Runs a part of the forward pass again, further down in its block."""

from __future__ import annotations

from collections.abc import Sequence

from torchpit.query import Node, Site, events, order, syntax, variables
from torchpit.rulekit import Context, Edit, InsertStatement, MoveStatement


def statements_for(ctx: Context, block: order.Block, nodes: Sequence[Node], end: int) -> list[Site]:
    """Those that make `nodes`; none unless they mean the same after the statement at `end`."""
    indices = {block.index_of(node.call) for node in nodes}
    chosen = {index for index in indices if index is not None and index < end}
    if not chosen or chosen != indices:
        return []
    training = (events.Backward, events.Step, events.ZeroGrad)
    if any(block.index_of(e.call) in chosen for kind in training for e in ctx.trace.events(kind)):
        return []
    repeated: list[Site] = []
    renewed: set[str] = set()
    for index in range(min(chosen), end):
        statement = block.statements[index]
        read, bound = variables.names_read(statement), variables.names_bound(statement)
        if index in chosen or (syntax.only_renames(statement) and read & renewed):
            changed = {
                n
                for later in block.statements[index : end + 1]
                for n in variables.names_bound(later)
            }
            if not syntax.is_repeatable(statement) or (read - renewed) & changed:
                return []
            repeated.append(statement)
            renewed |= bound
        elif bound & renewed:
            return []
    return repeated


def recompute(
    block: order.Block, repeated: list[Site], end: int, beside: Site, *, after: bool
) -> list[Edit]:
    """A statement moves, unless one that stays needs its result: then it is copied."""
    edits: list[Edit] = []
    needed: set[str] = set()
    for statement in reversed(block.statements[block.statements.index(repeated[0]) : end + after]):
        bound = variables.names_bound(statement)
        stays = not bound or any(
            name in needed or variables.is_read_elsewhere(name, statement) for name in bound
        )
        if statement in repeated and not stays:
            edits.append(MoveStatement(statement, beside, after))
            continue
        needed |= variables.names_read(statement)
        if statement in repeated:
            edits.append(InsertStatement(beside, syntax.unindented(statement), after))
    return edits[::-1]
