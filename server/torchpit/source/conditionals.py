"""What a test decides."""

from __future__ import annotations

import ast

from torchpit.source.files import Site
from torchpit.source.imports import function_called
from torchpit.source.syntax import ancestors


def arms_under(test: Site) -> list[Site] | None:
    """What the `if` or `while` around a test chooses among; None if there is none."""
    for outer in ancestors(test):
        node = outer.node
        if isinstance(node, ast.IfExp):
            return [Site(test.file, node.body), Site(test.file, node.orelse)]
        if isinstance(node, ast.If | ast.While):
            return [Site(test.file, statement) for statement in (*node.body, *node.orelse)]
        if not isinstance(node, ast.BoolOp | ast.UnaryOp):
            break
    return None


def is_asserted(test: Site) -> bool:
    outer = next(s for s in ancestors(test) if not isinstance(s.node, ast.BoolOp))
    return isinstance(outer.node, ast.Assert)


def only_reports(statement: Site) -> bool:
    """Whether it is a `raise` or a `print`."""
    file, node = statement
    called = function_called(Site(file, node.value)) if isinstance(node, ast.Expr) else None
    return isinstance(node, ast.Raise) or called == "builtins.print"


def admits_none(parameter: Site) -> bool:
    """Whether its default is `None`, or its annotation allows that."""
    node, signature = parameter.node, parameter.file.parents.get(parameter.node)
    if not isinstance(node, ast.arg) or not isinstance(signature, ast.arguments):
        return False
    positional = [*signature.posonlyargs, *signature.args]
    defaults: dict[ast.arg, ast.expr | None] = {
        **dict(zip(reversed(positional), reversed(signature.defaults), strict=False)),
        **dict(zip(signature.kwonlyargs, signature.kw_defaults, strict=True)),
    }
    parts = [defaults.get(node), *(ast.walk(node.annotation) if node.annotation else ())]
    return any(
        (isinstance(part, ast.Constant) and part.value is None)
        or "Optional" in (getattr(part, "id", None), getattr(part, "attr", None))
        for part in parts
    )
