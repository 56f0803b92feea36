"""The tests that decide whether code runs."""

from __future__ import annotations

import ast
import re

from torchpit.source.files import Site
from torchpit.source.syntax import ancestors, block_of, function_of

__all__ = [
    "arms_under", "is_asserted", "is_condition", "may_depend_on_version", "plain_if_around",
    "tests_around", "tests_within",
]  # fmt: skip


def tests_around(site: Site) -> list[Site]:
    """The tests of the `if`s and conditional expressions around a site, within its function."""
    function, tests = function_of(site), []
    for outer in ancestors(site):
        if outer == function:
            break
        if isinstance(outer.node, ast.If | ast.IfExp):
            tests.append(Site(site.file, outer.node.test))
    return tests


def tests_within(function: Site) -> list[Site]:
    """The tests of all its `if`s and conditional expressions."""
    found = (node for node in ast.walk(function.node) if isinstance(node, ast.If | ast.IfExp))
    return [Site(function.file, node.test) for node in found]


def plain_if_around(statement: Site) -> tuple[Site, Site] | None:
    """The `if` that holds a statement directly, and its test, unless it has other arms."""
    file = statement.file
    parent = file.parents.get(statement.node)
    if not isinstance(parent, ast.If) or parent.orelse or isinstance(parent.test, ast.BoolOp):
        return None
    whole = Site(file, parent)
    return (whole, Site(file, parent.test)) if whole.text.startswith("if") else None


def is_condition(site: Site) -> bool:
    """Whether it is the whole test of an `if`."""
    parent = site.file.parents.get(site.node)
    return isinstance(parent, ast.If | ast.IfExp) and parent.test is site.node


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
    """Whether it is an `assert`'s test, or a part of that under `and` and `or`."""
    outer = next(s for s in ancestors(test) if not isinstance(s.node, ast.BoolOp))
    return isinstance(outer.node, ast.Assert)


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
