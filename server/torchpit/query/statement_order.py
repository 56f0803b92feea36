"""Where events stand in the source, relative to each other. Fixes that move code need this."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from torchpit.facts.events.core import Event
from torchpit.source.files import Site
from torchpit.source.syntax import ancestors, block_of

_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda | ast.ClassDef


def statements_around(site: Site) -> list[Site]:
    """The statements that hold a site within its function, innermost first."""
    found = []
    for outer in (site, *ancestors(site)):
        if isinstance(outer.node, _DEFINITIONS):
            break
        if isinstance(outer.node, ast.stmt):
            found.append(outer)
    return found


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


def is_within(site: Site, outer: Site) -> bool:
    return site == outer or outer in ancestors(site)


def leads_to(statement: Site, events: Iterable[Event]) -> bool:
    """Whether one of the events happens in the statement, or in a function that it calls."""
    sites = {site for event in events for site in event.stack if site.file is statement.file}
    return any(statement.includes_line(site.line) and is_within(site, statement) for site in sites)


def holds_only(statement: Site, site: Site) -> bool:
    """Whether the statement is that of `site`, perhaps under conditions that govern no other."""
    around = statements_around(site)
    inner = around[: around.index(statement)] if statement in around else None
    has_else = any(getattr(s.node, "orelse", None) for s in [*(inner or ()), statement])
    return inner is not None and not has_else and all(len(block_of(s)) == 1 for s in inner)


def is_loop(statement: Site) -> bool:
    return isinstance(statement.node, ast.For | ast.AsyncFor | ast.While)


def is_plain(statement: Site) -> bool:
    """Whether it holds no other statements."""
    return not hasattr(statement.node, "body") and not hasattr(statement.node, "cases")


def can_leave(statement: Site) -> bool:
    """Whether what follows the statement may be skipped, or other code may run in its middle."""
    jumps = ast.Return | ast.Yield | ast.YieldFrom | ast.Await
    return any(isinstance(node, jumps) for node in ast.walk(statement.node))


def is_generator(function: Site) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function.node))


def is_plain_function(function: Site) -> bool:
    """Whether a decorator above it would wrap its body."""
    return isinstance(function.node, ast.FunctionDef) and not function.node.decorator_list


def called_name(call: Site) -> Site | None:
    """`model` in `model(x)` and in `model.forward(x)`, if it is a name or a dotted name."""
    if not isinstance(call.node, ast.Call):
        return None
    called = call.receiver if call.callee == "forward" else Site(call.file, call.node.func)
    return called if called is not None and called.is_dotted_name else None


def is_changed_in(statement: Site, used: Site) -> bool:
    """Whether the statement, apart from `used` itself, assigns a name or an item in `used`."""
    own = set(ast.walk(used.node))
    names = {ast.unparse(node) for node in own if isinstance(node, ast.Name | ast.Attribute)}
    names |= {ast.unparse(node) for node in own if isinstance(node, ast.Subscript)}
    return any(
        isinstance(node, ast.Name | ast.Attribute | ast.Subscript)
        and not isinstance(node.ctx, ast.Load)
        and node not in own
        and ast.unparse(node) in names
        for node in ast.walk(statement.node)
    )


def loop_to_hoist_from(site: Site) -> Site | None:
    """The outermost loop that always runs the site's assignment, and changes nothing it names."""
    statement, *outer = statements_around(site) or [site]
    found = None
    for loop in outer if isinstance(statement.node, ast.Assign) else ():
        if not is_loop(loop) or is_changed_in(loop, statement):
            break
        found = loop
    return found
