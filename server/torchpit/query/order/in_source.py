"""Where events stand in the source, relative to each other. Fixes that move code need this."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torchpit.facts.calls import Call
from torchpit.facts.events.core import Event
from torchpit.query.syntax import (
    ancestors,
    block_of,
    function_of,
    is_within,
    statement_of,
    statements_around,
)
from torchpit.source.files import Site

__all__ = ["Block", "blocks_around", "leads_to", "siblings"]


def siblings(first: Event, second: Event) -> tuple[Site, Site] | None:
    """Two statements of one block, each of which leads to one of the events."""
    for own in first.call.stack():
        for other in (call for call in second.call.stack() if call.scope is own.scope):
            others = statements_around(other.site)
            for statement in statements_around(own.site):
                if statement in others:
                    return None
                block = block_of(statement)
                if (beside := next((s for s in others if s in block), None)) is not None:
                    return statement, beside
    return None


def leads_to(statement: Site, events: Iterable[Event]) -> bool:
    """Whether one of the events happens in the statement, or in a function that it calls."""
    sites = {site for event in events for site in event.stack if site.file is statement.file}
    return any(statement.includes_line(site.line) and is_within(site, statement) for site in sites)


class Block(NamedTuple):
    """Sibling statements, in one call of their function."""

    call: Call  # any that they make
    statements: list[Site]

    def index_of(self, call: Call | None) -> int | None:
        """Of the statement during which `call` ran."""
        function = function_of(self.call.site)
        for outer in call.stack() if call else ():
            is_own = self.call.scope in (outer.scope, outer.scope.parent)
            if is_own and function_of(outer.site) == function:
                for site in (outer.site, *ancestors(outer.site)):
                    if site in self.statements:
                        return self.statements.index(site)
        return None


def blocks_around(call: Call) -> Iterator[Block]:
    """Innermost first, and on through the callers."""
    for outer in {outer.site: outer for outer in call.stack()}.values():
        function = function_of(outer.site)
        around = [s for s in ancestors(outer.site) if function_of(s) == function]
        for statement in dict.fromkeys(map(statement_of, [outer.site, *around])):
            if function_of(statement) == function:
                yield Block(outer, block_of(statement))
