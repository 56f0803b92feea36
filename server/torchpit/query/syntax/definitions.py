"""What a `def` or a `class` says, including the parts that never ran."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from torchpit.query.syntax.expressions import owner_of
from torchpit.source.files import Site
from torchpit.source.positions import Position, Span
from torchpit.source.syntax import ancestors

__all__ = [
    "accepts", "admits_none", "functions_in", "gradients_in", "is_generator", "is_own_attribute",
    "is_plain_function", "is_receiver", "name_of", "name_span", "open_ends", "parameter_names",
    "parameters_of", "receiver_name", "required_parameters", "returned_values",
]  # fmt: skip

_SEVERAL_RESULTS = ("chunk", "split", "unbind", "max", "min", "sort", "topk", "grad", "apply")


def name_of(definition: Site) -> str | None:
    node = definition.node
    return node.name if isinstance(node, ast.FunctionDef | ast.ClassDef) else None


def name_span(definition: Site) -> Span | None:
    """The name after `def` or `class`."""
    line = definition.line
    found = re.match(r"\s*(?:def|class)\s+(\w+)", definition.file.lines.line(line))
    if found is None:
        return None
    return Span(definition.file.path, Position(line, found.start(1)), Position(line, found.end(1)))


def receiver_name(function: Site) -> str | None:
    """What a method calls its object, which is `self` as a rule."""
    node = function.node
    if not isinstance(node, ast.FunctionDef):
        return None
    is_static = any(ast.unparse(d) in ("staticmethod", "classmethod") for d in node.decorator_list)
    parameters = [*node.args.posonlyargs, *node.args.args]
    return parameters[0].arg if parameters and not is_static else None


def parameters_of(function: Site) -> list[Site]:
    file, node = function
    listed = ast.iter_child_nodes(node.args) if isinstance(node, ast.FunctionDef) else ()
    return [Site(file, parameter) for parameter in listed if isinstance(parameter, ast.arg)]


def required_parameters(function: Site) -> int:
    assert isinstance(function.node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
    signature = function.node.args
    positional = len(signature.posonlyargs) + len(signature.args) - len(signature.defaults)
    return positional + signature.kw_defaults.count(None)


def is_receiver(site: Site) -> bool:
    """Whether this is the `self` of a method around it, under whatever name."""
    methods = (
        s for s in ancestors(site) if isinstance(site.file.parents.get(s.node), ast.ClassDef)
    )
    return isinstance(site.node, ast.Name) and site.node.id in map(receiver_name, methods)


def is_own_attribute(site: Site) -> bool:
    """Whether this is a `self.name`."""
    owner = owner_of(site)
    return owner is not None and is_receiver(owner)


class OpenEnd(NamedTuple):
    site: Site  # the last statement that runs
    kind: Literal["handler", "missing branch", "plain"]


def open_ends(function: Site) -> list[OpenEnd]:
    file, node = function

    def within(body: list[ast.stmt], is_handler: bool) -> Iterator[OpenEnd]:
        last = body[-1]
        if isinstance(last, ast.Try):
            for handler in last.handlers:
                yield from within(handler.body, True)
            yield from within(last.orelse or last.body, is_handler)
        elif isinstance(last, ast.If):
            yield from within(last.body, is_handler)
            if last.orelse:
                yield from within(last.orelse, is_handler)
            else:
                yield OpenEnd(Site(file, last), "handler" if is_handler else "missing branch")
        elif isinstance(last, ast.With):
            yield from within(last.body, is_handler)
        elif not isinstance(last, ast.Return | ast.Raise):
            yield OpenEnd(Site(file, last), "handler" if is_handler else "plain")

    return list(within(node.body, False)) if isinstance(node, ast.FunctionDef) else []


def parameter_names(function: Site) -> list[str]:
    node = function.node
    if not isinstance(node, ast.FunctionDef):
        return []
    return [parameter.arg for parameter in (*node.args.posonlyargs, *node.args.args)]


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


def is_generator(function: Site) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in ast.walk(function.node))


def is_plain_function(function: Site) -> bool:
    """Whether a decorator above it would wrap its body."""
    return isinstance(function.node, ast.FunctionDef) and not function.node.decorator_list


def functions_in(definition: Site) -> dict[str, Site]:
    """The methods of a class, or the functions that a function defines."""
    body = getattr(definition.node, "body", ())
    return {n.name: Site(definition.file, n) for n in body if isinstance(n, ast.FunctionDef)}


def accepts(function: Site, count: int) -> bool:
    """Whether it can be called with so many positional arguments, besides `self`."""
    assert isinstance(function.node, ast.FunctionDef)
    signature = function.node.args
    names = [parameter.arg for parameter in (*signature.posonlyargs, *signature.args)]
    most = len(names) - (names[:1] == ["self"])
    return most - len(signature.defaults) <= count and (count <= most or bool(signature.vararg))


def _own_nodes(function: Site) -> Iterator[ast.AST]:
    pending = list(ast.iter_child_nodes(function.node))
    for node in pending:
        yield node
        if not isinstance(node, ast.FunctionDef | ast.Lambda | ast.ClassDef):
            pending.extend(ast.iter_child_nodes(node))


def returned_values(function: Site) -> list[Site]:
    returns = (node for node in _own_nodes(function) if isinstance(node, ast.Return))
    return [Site(function.file, node.value) for node in returns if node.value is not None]


def gradients_in(returned: Site, backward: Site) -> int | None:
    """How many values an expression in a custom function's `backward` gives."""
    node = returned.node
    if isinstance(node, ast.Tuple):
        return None if any(isinstance(e, ast.Starred) for e in node.elts) else len(node.elts)
    return 1 if _is_tensor(node, backward, frozenset()) else None


def _is_tensor(node: ast.AST, backward: Site, assumed: frozenset[str]) -> bool:
    """Whether it is an incoming gradient, or one tensor that is computed from one."""

    def check(part: ast.AST) -> bool:
        return _is_tensor(part, backward, assumed)

    if isinstance(node, ast.BinOp):
        return check(node.left) or check(node.right)
    if isinstance(node, ast.UnaryOp):
        return check(node.operand)
    if isinstance(node, ast.Subscript):
        return check(node.value)
    if isinstance(node, ast.Call) and isinstance(method := node.func, ast.Attribute):
        is_torch = ast.unparse(method.value) in ("torch", "F")
        operands = node.args if is_torch else [method.value]
        return method.attr not in _SEVERAL_RESULTS and any(map(check, operands))
    return isinstance(node, ast.Name) and (node.id in assumed or _holds(node.id, backward, assumed))


def _holds(name: str, backward: Site, assumed: frozenset[str]) -> bool:
    assert isinstance(backward.node, ast.FunctionDef)
    is_incoming = name in [parameter.arg for parameter in backward.node.args.args[1:]]
    stores = [
        backward.file.parents[node]
        for node in _own_nodes(backward)
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
    ]
    return (is_incoming or bool(stores)) and all(
        isinstance(store, ast.AugAssign)
        or (isinstance(store, ast.Assign) and _is_tensor(store.value, backward, assumed | {name}))
        for store in stores
    )
