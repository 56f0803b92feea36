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
from torchpit.source.walking import children, walk

__all__ = [
    "accepts", "admits_none", "functions_in", "gradients_in", "is_generator", "is_own_attribute",
    "is_plain_function", "is_receiver", "name_span", "open_ends", "parameters_of", "receiver_name",
    "returned_values",
]  # fmt: skip

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_SEVERAL_RESULTS = ("chunk", "split", "unbind", "max", "min", "sort", "topk", "grad", "apply")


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
    """In the order in which they are written, with `self`, `*args` and `**kwargs`."""
    file, node = function
    listed = children(node.args) if isinstance(node, _Function) else ()
    return [Site(file, parameter) for parameter in listed if isinstance(parameter, ast.arg)]


def defaults_in(signature: ast.arguments) -> dict[ast.arg, ast.expr]:
    positional = reversed([*signature.posonlyargs, *signature.args])
    pairs = [
        *zip(positional, reversed(signature.defaults), strict=False),
        *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
    ]
    return {parameter: default for parameter, default in pairs if default is not None}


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
    kind: Literal["handler", "missing branch", "search", "plain"]


def open_ends(function: Site) -> list[OpenEnd]:
    """Where it can end without a `return`."""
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
        elif not is_handler and _is_search(last):
            yield OpenEnd(Site(file, last), "search")
        elif not isinstance(last, ast.Return | ast.Raise):
            yield OpenEnd(Site(file, last), "handler" if is_handler else "plain")

    return list(within(node.body, False)) if isinstance(node, ast.FunctionDef) else []


def _is_search(statement: ast.stmt) -> bool:
    """A loop that returns from one of its passes."""
    is_loop = isinstance(statement, ast.For | ast.While)
    return is_loop and any(isinstance(node, ast.Return) for node in walk(statement))


def admits_none(parameter: Site) -> bool:
    """Whether its default is `None`, or its annotation allows that."""
    node, signature = parameter.node, parameter.file.parents.get(parameter.node)
    if not isinstance(node, ast.arg) or not isinstance(signature, ast.arguments):
        return False
    parts = [
        defaults_in(signature).get(node),
        *(walk(node.annotation) if node.annotation else ()),
    ]
    return any(
        (isinstance(part, ast.Constant) and part.value is None)
        or "Optional" in (getattr(part, "id", None), getattr(part, "attr", None))
        for part in parts
    )


def is_generator(function: Site) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in walk(function.node))


def is_plain_function(function: Site) -> bool:
    """Whether a decorator above it would wrap its body."""
    return isinstance(function.node, ast.FunctionDef) and not function.node.decorator_list


def functions_in(definition: Site) -> dict[str, Site]:
    """The methods of a class, or the functions that a function defines."""
    body = getattr(definition.node, "body", ())
    return {n.name: Site(definition.file, n) for n in body if isinstance(n, ast.FunctionDef)}


def accepts(function: Site, count: int) -> bool:
    """Whether it can be called with so many positional arguments and no more, besides `self`."""
    assert isinstance(function.node, _Function)
    signature = function.node.args
    is_method = isinstance(function.file.parents.get(function.node), ast.ClassDef)
    most = len(signature.posonlyargs + signature.args) - bool(is_method and receiver_name(function))
    if count < most - len(signature.defaults) or None in signature.kw_defaults:
        return False
    return count <= most or signature.vararg is not None


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Without the insides of the functions and classes that it defines."""
    pending = list(children(scope))
    for node in pending:
        yield node
        if not isinstance(node, _Function | ast.ClassDef):
            pending.extend(children(node))


def returned_values(function: Site) -> list[Site]:
    """What its own `return`s give, without those of inner functions."""
    returns = (node for node in own_nodes(function.node) if isinstance(node, ast.Return))
    body = getattr(function.node, "body", None)
    raises = (s.lineno for s in body if isinstance(s, ast.Raise)) if isinstance(body, list) else ()
    end = min(raises, default=None)  # nothing after it runs
    values = (node.value for node in returns if end is None or node.lineno < end)
    return [Site(function.file, value) for value in values if value is not None]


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
        for node in own_nodes(backward.node)
        if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store)
    ]
    return (is_incoming or bool(stores)) and all(
        isinstance(store, ast.AugAssign)
        or (isinstance(store, ast.Assign) and _is_tensor(store.value, backward, assumed | {name}))
        for store in stores
    )


def label_of(number: Site) -> str | None:
    """What a person calls a number that is written as a constant or as a default."""
    file, node = number
    parent = file.parents.get(node)
    if isinstance(parent, ast.Assign | ast.AnnAssign):
        target = parent.targets[0] if isinstance(parent, ast.Assign) else parent.target
        return f"`{ast.unparse(target)}`"
    if isinstance(parent, ast.Dict):
        key = parent.keys[parent.values.index(node)] if node in parent.values else None
        return f"`{key.value!s}`" if isinstance(key, ast.Constant) else None
    if isinstance(parent, ast.arguments):
        pairs = defaults_in(parent).items()
        return next((f"the default of `{p.arg}`" for p, own in pairs if own is node), None)
    call = file.parents.get(parent) if isinstance(parent, ast.keyword) else None
    if isinstance(call, ast.Call) and getattr(parent, "arg", None) == "default":
        flags = [own.value for own in call.args if isinstance(own, ast.Constant)]
        return f"the default of `{flags[-1]!s}`" if flags else None
    return None
