"""What a function changes outside its own variables, as far as its statements show.

    self.rows[name].append(row)     # fills `self.rows`
    self.count += 1                 # assigns `self.count`

Only whole statements count, which makes the search many times cheaper than a walk.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from torchpit.source.files import Site, SourceFile, per_file
from torchpit.source.reach import BLOCKS, note_reading

ANY_ATTRIBUTE = "__dict__"  # what an assignment by a computed name fills
_FILLING = frozenset(
    {"add", "add_module", "append", "appendleft", "extend", "insert", "setdefault", "update"}
)
_RESIZING = frozenset({"resize_", "resize_as_", "set_"})
_ASSIGNING = frozenset({"register_buffer", "register_parameter"})


class Change(NamedTuple):
    variable: str
    attributes: tuple[str, ...]  # that lead from the variable to what is changed
    is_filled: bool  # it gets elements, at any depth; else it is assigned
    is_outer: bool  # the variable is none of the function's own


def changes_by(function: Site) -> tuple[Change, ...]:
    """With those of the functions inside it."""
    note_reading(function.file.path, function.node)
    return _changes(function.file, function.node)


def methods_in(cls: Site | None) -> list[Site]:
    if cls is None or not isinstance(cls.node, ast.ClassDef):
        return []
    note_reading(cls.file.path, cls.node)
    return [Site(cls.file, node) for node in cls.node.body if isinstance(node, ast.FunctionDef)]


def changes_on_self(method: Site) -> list[Change]:
    node = method.node
    listed = node.args.posonlyargs + node.args.args if isinstance(node, ast.FunctionDef) else []
    own = listed[0].arg if listed else None
    return [one for one in changes_by(method) if one.variable == own and one.attributes]


@per_file
def _changes(_: SourceFile, function: ast.AST) -> tuple[Change, ...]:
    targets: list[tuple[ast.expr, bool]] = []
    own: set[str] = set()
    declared: set[str] = set()
    pending = [function]
    for node in pending:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
            listed = node.args.posonlyargs + node.args.args + node.args.kwonlyargs
            own.update(parameter.arg for parameter in listed)
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            declared.update(node.names)
        targets += _targets(node)
        if not isinstance(node, ast.Lambda):
            pending += (inner for name in BLOCKS for inner in getattr(node, name, ()))
    found = [change for target in targets if (change := _change(*target))]
    own.update(one.variable for one in found if not one.attributes and not one.is_filled)
    own -= declared
    changes = (one._replace(is_outer=one.variable not in own) for one in found)
    return tuple(dict.fromkeys(one for one in changes if one.attributes or one.is_outer))


def _targets(node: ast.AST) -> Iterator[tuple[ast.expr, bool]]:
    """Each with whether a method fills it."""
    if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.For)):
        pending = list(node.targets) if isinstance(node, ast.Assign) else [node.target]
        for target in pending:
            if isinstance(target, (ast.Tuple, ast.List)):
                pending += target.elts
            else:
                yield target, False
    elif isinstance(node, (ast.Expr, ast.Lambda)):
        call = node.value if isinstance(node, ast.Expr) else node.body
        if isinstance(call, ast.Call) and getattr(call.func, "id", None) == "setattr":
            yield from _named(call.args[:2])
        while isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute):
            owner, name = call.func.value, call.func.attr
            if name in _FILLING or name in _RESIZING:
                yield owner, name in _FILLING
            elif name in _ASSIGNING:
                yield from _named([owner, *call.args[:1]])
            call = owner


def _named(parts: list[ast.expr]) -> Iterator[tuple[ast.expr, bool]]:
    """An owner, and the name of its attribute as text."""
    if len(parts) == 2 and isinstance(parts[1], ast.Constant) and isinstance(parts[1].value, str):
        yield ast.Attribute(parts[0], parts[1].value, ast.Store()), False
    elif len(parts) == 2:
        yield ast.Attribute(parts[0], ANY_ATTRIBUTE, ast.Store()), True


def _change(target: ast.expr, is_filled: bool) -> Change | None:
    attributes: tuple[str, ...] = ()
    if isinstance(target, ast.Attribute) and target.attr == "data":
        if isinstance(target.value, ast.Attribute) and not is_filled:
            target = target.value  # the tensor takes another one's shape
    while isinstance(target, (ast.Attribute, ast.Subscript)):
        if isinstance(target, ast.Attribute):
            attributes = (target.attr, *attributes)
        else:
            attributes, is_filled = (), True
        target = target.value
    return Change(target.id, attributes, is_filled, True) if isinstance(target, ast.Name) else None
