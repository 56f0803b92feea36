"""What a `def` takes and returns, where no run shows it: autograd calls these itself."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from torchpit.source.files import Site, SourceFile

_SEVERAL_RESULTS = ("chunk", "split", "unbind", "max", "min", "sort", "topk", "grad", "apply")


def only_function_named(name: str | None, files: Iterable[SourceFile]) -> Site | None:
    found = [
        Site(file, node)
        for file in set(files)
        for node in ast.walk(file.tree)
        if isinstance(node, ast.FunctionDef) and node.name == name
    ]
    return found[0] if len(found) == 1 else None


def only_class_named(name: str, files: Iterable[SourceFile]) -> Site | None:
    found = [
        Site(file, node)
        for file in set(files)
        for node in ast.walk(file.tree)
        if isinstance(node, ast.ClassDef) and node.name == name
    ]
    return found[0] if len(found) == 1 else None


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


def returned_by(function: Site) -> list[Site]:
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
