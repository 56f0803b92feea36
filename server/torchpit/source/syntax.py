"""Where a site stands among the statements around it. Fixes need this; findings should not."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from torchpit.source.files import Located, Site, SourceFile


def ancestors(site: Site) -> Iterator[Site]:
    """The expressions and statements around a site, innermost first."""
    node = site.file.parents.get(site.node)
    while node is not None:
        if isinstance(node, Located):
            yield Site(site.file, node)
        node = site.file.parents.get(node)


def statement_of(site: Site) -> Site:
    return next(s for s in (site, *ancestors(site)) if isinstance(s.node, ast.stmt))


def function_of(site: Site) -> Site | None:
    kinds = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
    return next((s for s in ancestors(site) if isinstance(s.node, kinds)), None)


def block_of(site: Site) -> list[Site]:
    """The statement of `site` and its siblings, in order."""
    statement = statement_of(site).node
    for _, body in ast.iter_fields(site.file.parents[statement]):
        if isinstance(body, list) and statement in body:
            return [Site(site.file, node) for node in body]
    return []


def is_statement(site: Site) -> bool:
    """Whether an expression stands alone, so that its value is thrown away."""
    return isinstance(site.file.parents.get(site.node), ast.Expr)


def is_literal(site: Site) -> bool:
    return isinstance(site.node, ast.Constant)


def is_decorator(site: Site) -> bool:
    return site.node in getattr(site.file.parents.get(site.node), "decorator_list", ())


def owner_of(attribute: Site) -> Site | None:
    """The `x` of `x.name`."""
    file, node = attribute
    return Site(file, node.value) if isinstance(node, ast.Attribute) else None


def argument_of(call: Site, name: str, position: int | None = None) -> Site | None:
    """The expression that a call passes for a parameter, if it is written out."""
    if not isinstance(call.node, ast.Call):
        return None
    for keyword in call.node.keywords:
        if keyword.arg == name:
            return Site(call.file, keyword.value)
    before = [] if position is None else call.node.args[: position + 1]
    if (
        position is None
        or len(before) <= position
        or any(isinstance(a, ast.Starred) for a in before)
    ):
        return None
    return Site(call.file, before[-1])


def assigned_to(site: Site) -> Site | None:
    """The one target to which the expression is assigned."""
    parent = site.file.parents.get(site.node)
    if isinstance(parent, ast.Assign) and parent.value is site.node and len(parent.targets) == 1:
        return Site(site.file, parent.targets[0])
    if isinstance(parent, ast.AnnAssign) and parent.value is site.node:
        return Site(site.file, parent.target)
    return None


def sides_of(assignment: Site) -> tuple[Site, Site] | None:
    """The target and the value of a plain or augmented assignment."""
    file, node = assignment
    if isinstance(node, ast.Assign) and len(node.targets) == 1:
        return Site(file, node.targets[0]), Site(file, node.value)
    if isinstance(node, ast.AugAssign | ast.AnnAssign) and node.value is not None:
        return Site(file, node.target), Site(file, node.value)
    return None


def may_depend_on_version(site: Site) -> bool:
    """Whether a `try`, or a test of a version or a feature, may decide if `site` runs."""
    asks = re.compile(r"(?i)version|hasattr|getattr|\bdir\(|legacy|torch_?\d|_torch\b|\btorch_")

    def is_such_a_test(node: ast.AST) -> bool:
        if not isinstance(node, ast.If | ast.IfExp | ast.Assert):
            return False
        return bool(asks.search(ast.unparse(node.test)))

    for around in ancestors(site):
        if is_such_a_test(around.node) or _catches_missing_names(around.node):
            return True
        before = [s.node for s in block_of(around) if s.line < site.line]
        if any(map(is_such_a_test, filter(_may_leave, before))):
            return True
    return False


def _may_leave(node: ast.AST) -> bool:
    if isinstance(node, ast.If):
        return isinstance(node.body[-1], ast.Return | ast.Raise)
    return isinstance(node, ast.Assert)


def _catches_missing_names(node: ast.AST) -> bool:
    caught = [ast.unparse(h.type) if h.type else "Exception" for h in getattr(node, "handlers", ())]
    return bool(re.search(r"(Import|ModuleNotFound|Attribute|Type)Error|Exception", str(caught)))


def first_after_imports(file: SourceFile) -> Site | None:
    """The first top-level statement that is neither an import nor the docstring."""
    for node in file.tree.body:
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if not is_docstring and not isinstance(node, ast.Import | ast.ImportFrom):
            return Site(file, node)
    return None
