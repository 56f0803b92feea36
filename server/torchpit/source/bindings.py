"""Which names a statement reads and binds, for fixes that move or repeat it."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchpit.source.files import Site
from torchpit.source.syntax import function_of, sides_of

_PLAIN_PARTS = (ast.Name, ast.Attribute, ast.Subscript, ast.Tuple, ast.List, ast.Constant)


def _names(site: Site) -> Iterator[tuple[str, ast.expr_context]]:
    own = {
        name.id
        for node in ast.walk(site.node)
        if isinstance(node, ast.comprehension)
        for name in ast.walk(node.target)
        if isinstance(name, ast.Name)
    }
    for node in ast.walk(site.node):
        if isinstance(node, ast.Name | ast.Attribute) and Site(site.file, node).is_dotted_name:
            if (name := ast.unparse(node)) not in own:
                yield name, node.ctx
        elif isinstance(node, ast.AugAssign):
            yield ast.unparse(node.target), ast.Load()
        elif isinstance(node, ast.Subscript) and not isinstance(node.ctx, ast.Load):
            yield ast.unparse(node.value), ast.Store()


def reads(site: Site) -> set[str]:
    """Dotted names, each with those that lead to it: `a.b` reads `a` too."""
    return {name for name, context in _names(site) if isinstance(context, ast.Load)}


def binds(site: Site) -> set[str]:
    """A write to an element counts for its container."""
    return {name for name, context in _names(site) if not isinstance(context, ast.Load)}


def is_local(name: str, site: Site) -> bool:
    """Whether the function around `site` has a variable of its own by this name."""
    function = function_of(site)
    if function is None:
        return False
    nodes = list(ast.walk(function.node))
    if any(isinstance(node, ast.Global) and name in node.names for node in nodes):
        return False
    return name in binds(function) or any(isinstance(n, ast.arg) and n.arg == name for n in nodes)


def is_read_elsewhere(name: str, site: Site) -> bool:
    """Whether a function may read what the statement binds, without naming it in the call."""
    if "." in name or function_of(site) is not None:
        return "." in name
    nodes = (n for n in ast.walk(site.file.tree) if isinstance(n, ast.FunctionDef))
    bodies = (Site(site.file, statement) for node in nodes for statement in node.body)
    return any(name in reads(body) and not is_local(name, body) for body in bodies)


def is_read_after(name: str, site: Site) -> bool:
    """Whether the code after `site` in its function, or a loop around it, reads the name."""
    function = function_of(site)
    for node in ast.walk(function.node if function else site.file.tree):
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load):
            if Site(site.file, node).span.start >= site.span.end:
                return True
        elif isinstance(node, ast.For | ast.While) and node in _around(site):
            header = node.target if isinstance(node, ast.For) else node.test
            is_element = isinstance(node, ast.For) and name in binds(Site(site.file, header))
            others = (Site(site.file, s) for s in node.body if s is not site.node)
            if not is_element and any(name in reads(other) for other in others):
                return True
    return False


def _around(site: Site) -> Iterator[ast.AST]:
    node: ast.AST | None = site.node
    while node is not None:
        yield node
        node = site.file.parents.get(node)


def is_repeatable(statement: Site) -> bool:
    """An assignment, a call like `self.forward()`, or a `with` block of those."""
    file, node = statement
    if isinstance(node, ast.With):
        return all(is_repeatable(Site(file, inner)) for inner in node.body)
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Call) and not node.value.args and not node.value.keywords
    return sides_of(statement) is not None


def only_renames(statement: Site) -> bool:
    """An assignment that computes nothing, such as `a, b = outputs`."""
    sides = sides_of(statement)
    parts = ast.walk(sides[1].node) if sides and isinstance(statement.node, ast.Assign) else None
    return parts is not None and all(
        isinstance(part, _PLAIN_PARTS) for part in parts if isinstance(part, ast.expr)
    )


def emptied_by(statement: Site) -> Site | None:
    """The `x` of `x.clear()`, `del x[:]` and `x = []`."""
    file, node = statement
    if isinstance(node, ast.Expr) and Site(file, node.value).callee == "clear":
        return Site(file, node.value).receiver
    if isinstance(node, ast.Delete) and isinstance(target := node.targets[0], ast.Subscript):
        return Site(file, target.value) if ast.unparse(target.slice) == ":" else None
    sides = sides_of(statement)
    return sides[0] if sides and ast.unparse(sides[1].node) in ("[]", "list()") else None


def operator_of(statement: Site) -> str | None:
    """The `+` of `x += y`."""
    if not isinstance(statement.node, ast.AugAssign):
        return None
    return ast.unparse(ast.BinOp(ast.Constant(0), statement.node.op, ast.Constant(0))).split()[1]


def body_of(loop: Site) -> list[Site]:
    is_loop = isinstance(loop.node, ast.For | ast.While)
    return [Site(loop.file, node) for node in getattr(loop.node, "body", ()) if is_loop]


def is_returned(expression: Site) -> bool:
    return isinstance(expression.file.parents.get(expression.node), ast.Return | ast.Lambda)


def leaves_block(statement: Site) -> bool:
    jumps = ast.Return | ast.Continue | ast.Break
    return any(isinstance(node, jumps) for node in ast.walk(statement.node))


def unindented(statement: Site) -> str:
    first, *rest = statement.text.replace("\r\n", "\n").split("\n")
    _, start, _ = statement.span
    indent = statement.file.lines.line(start.line)[: start.column]
    return "\n".join([first, *(line.removeprefix(indent) for line in rest)])
