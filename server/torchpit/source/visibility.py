"""Which names an edit may use at a place, and who else an edit there would reach."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from torchpit.source.files import Site, SourceFile
from torchpit.source.syntax import (
    ancestors,
    assigned_to,
    block_of,
    function_of,
    sides_of,
    statement_of,
)

_OWN_SCOPES = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.Lambda
_REPEATERS = ast.Lambda | ast.ListComp | ast.GeneratorExp | ast.DictComp


def _in_scope(scope: ast.AST) -> Iterator[ast.AST]:
    pending = list(ast.iter_child_nodes(scope))
    for node in pending:
        yield node
        if not isinstance(node, _OWN_SCOPES):
            pending.extend(ast.iter_child_nodes(node))


def _lines_binding(scope: ast.AST, name: str) -> list[int]:
    return [
        node.lineno
        for node in _in_scope(scope)
        if (isinstance(node, ast.arg) and node.arg == name)
        or (isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store))
        or (isinstance(node, ast.alias) and (node.asname or node.name) == name)
    ]


def class_of(site: Site) -> Site | None:
    return next((s for s in ancestors(site) if isinstance(s.node, ast.ClassDef)), None)


def function_name(site: Site) -> str | None:
    """Of the function around a site."""
    function = function_of(site)
    return getattr(function.node, "name", None) if function else None


def is_usable_at(expression: Site, place: Site) -> bool:
    """Whether a literal or a dotted name, copied to `place`, still names the same thing."""
    if not expression.is_dotted_name:
        return isinstance(expression.node, ast.Constant)
    if expression.file.path != place.file.path:
        return False
    name, line = expression.text.partition(".")[0], statement_of(place).line
    function = function_of(place)
    if name == "self" and function is not None and function_name(place) != "__init__":
        return class_of(place) == class_of(expression)
    if name == "self":
        earlier = [
            s for s in block_of(place) if s.line < line and class_of(s) == class_of(expression)
        ]
        is_set = any(sides[0].text == expression.text for s in earlier if (sides := sides_of(s)))
        return is_set or (function == function_of(expression) and expression.line <= line)
    if function is not None and (lines := _lines_binding(function.node, name)):
        is_same = function == function_of(expression) or name == "device"
        return is_same and min(lines) < line
    lines = _lines_binding(place.file.tree, name)
    return bool(lines) and (function is not None or min(lines) < line)


def parameters_at(site: Site) -> list[Site]:
    """The parameters of the function around a site that it never assigns to before that line."""
    function = function_of(site)
    if function is None or not isinstance(function.node, ast.FunctionDef):
        return []
    return [
        Site(site.file, parameter)
        for parameter in function.node.args.args
        if sum(line < site.line for line in _lines_binding(function.node, parameter.arg)) == 1
    ]


def serves_several(site: Site, files: Iterable[SourceFile]) -> bool:
    """Whether an expression converts different things, as in a helper with several callers."""
    if any(isinstance(outer.node, _REPEATERS) for outer in ancestors(site)):
        return True
    name = function_name(site)
    if name is None or name.startswith("__") or name == "forward":
        return False
    mentions = [
        (file, node)
        for file in {site.file, *files}
        for node in ast.walk(file.tree)
        if name in (getattr(node, "id", None), getattr(node, "attr", None))
    ]
    return len(mentions) > 1 or any(
        isinstance(outer.node, _REPEATERS) or outer.callee == "map"
        for file, node in mentions
        if isinstance(node, ast.expr)
        for outer in ancestors(Site(file, node))
    )


def later_reads(variable: Site) -> list[Site]:
    """Where the rest of its function reads a variable or attribute, up to its next assignment."""
    function, end = function_of(variable), statement_of(variable).span.end.line
    scope = variable.file.tree if function is None else function.node
    same = [
        site
        for node in _in_scope(scope)
        if isinstance(node, ast.Name | ast.Attribute) and node.lineno > end
        if (site := Site(variable.file, node)).text == variable.text
    ]
    stores = [s for s in same if isinstance(getattr(s.node, "ctx", None), ast.Store)]
    last = min((statement_of(store).span.end.line for store in stores), default=None)
    reads = [s for s in same if s not in stores and (last is None or s.line <= last)]
    return sorted(reads, key=lambda site: site.line)


def is_only_measured(expression: Site) -> bool:
    """Whether nothing is read but the shape of it, or of its parts."""
    uses = _last_uses(expression)
    read = {getattr(use.file.parents.get(use.node), "attr", None) for use in uses}
    return bool(read) and read <= {"shape", "size", "ndim", "dim"}


def _last_uses(expression: Site, assignments: int = 2) -> Iterator[Site]:
    """Where a value arrives through a few assignments, unpacking, indexing and iteration."""
    file, node = expression
    parent, target = file.parents.get(node), assigned_to(expression)
    if isinstance(parent, ast.Subscript) and parent.value is node:
        yield from _last_uses(Site(file, parent), assignments)
    elif isinstance(parent, ast.For | ast.comprehension) and parent.iter is node:
        loop = parent if isinstance(parent, ast.For) else file.parents[parent]
        bound = {name.id for name in ast.walk(parent.target) if isinstance(name, ast.Name)}
        names = (name for name in ast.walk(loop) if isinstance(name, ast.Name))
        yield from (Site(file, n) for n in names if n.id in bound and isinstance(n.ctx, ast.Load))
    elif target is None or not assignments:
        yield expression
    else:
        for part in getattr(target.node, "elts", [target.node]):
            if (name := Site(file, part)).is_dotted_name:
                for read in later_reads(name):
                    yield from _last_uses(read, assignments - 1)
            else:
                yield expression


def is_overwritten(expression: Site) -> bool:
    """Whether it goes into a variable that its block assigns again before anything reads it."""
    name = assigned_to(expression)
    if name is None or not name.text.isidentifier() or later_reads(name):
        return False
    following = (s for s in block_of(expression) if s.line > expression.line)
    assignments = (sides_of(s) for s in following if isinstance(s.node, ast.Assign))
    return any(sides[0].text == name.text for sides in assignments if sides)


def tests_around(site: Site) -> list[Site]:
    """The conditions of the `if` statements and expressions that hold a site."""
    branches = (outer.node for outer in ancestors(site))
    return [Site(site.file, node.test) for node in branches if isinstance(node, ast.If | ast.IfExp)]


def is_top_level(site: Site) -> bool:
    """Whether its statement is in no block, where a notebook would display its value."""
    return statement_of(site).node in site.file.tree.body


def is_displayed(expression: Site) -> bool:
    """Whether it ends a notebook's cell, which shows its value."""
    file = expression.file
    statement = file.parents.get(expression.node)
    return file.notebook is not None and any(statement is cell[-1] for cell in file.parts)


def loop_that_binds(variable: Site) -> tuple[Site, list[Site]] | None:
    """The first statement of the `for` that gives a variable its value, and that loop's names."""
    for loop in ancestors(variable):
        if isinstance(loop.node, ast.For):
            names = [n for n in ast.walk(loop.node.target) if isinstance(n, ast.Name)]
            own = {name.id for name in names}
            if variable.text in own and len(_lines_binding(loop.node, variable.text)) == 1:
                unchanged = [n for n in names if len(_lines_binding(loop.node, n.id)) == 1]
                return Site(loop.file, loop.node.body[0]), [Site(loop.file, n) for n in unchanged]
    return None
