"""The parts of an expression, and what its names stand for. For fixes."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchpit.source.files import Site, SourceFile
from torchpit.source.syntax import ancestors, function_of, sides_of


def is_name(site: Site) -> bool:
    """A variable or an attribute of one, which costs nothing to evaluate again."""
    node = site.node
    while isinstance(node, ast.Attribute):
        node = node.value
    return isinstance(node, ast.Name)


def has_call(site: Site) -> bool:
    return any(isinstance(node, ast.Call) for node in ast.walk(site.node))


def integer_in(site: Site) -> int | None:
    node, sign = site.node, 1
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        node, sign = node.operand, -1
    return sign * node.value if isinstance(node, ast.Constant) and type(node.value) is int else None


def is_difference(site: Site) -> bool:
    return isinstance(site.node, ast.BinOp) and isinstance(site.node.op, ast.Sub)


def factors_of(site: Site) -> list[Site]:
    """`a * (b * c)` has three. Anything but a product is its own only factor."""
    file, node = site
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return [*factors_of(Site(file, node.left)), *factors_of(Site(file, node.right))]
    return [site]


def _unstarred(site: Site, nodes: list[ast.expr]) -> list[Site] | None:
    if any(isinstance(node, ast.Starred) for node in nodes):
        return None
    return [Site(site.file, node) for node in nodes]


def elements_of(site: Site) -> list[Site] | None:
    """Of a list or a tuple that is written out."""
    return _unstarred(site, site.node.elts) if isinstance(site.node, ast.List | ast.Tuple) else None


def positional_arguments(call: Site) -> list[Site] | None:
    return _unstarred(call, call.node.args) if isinstance(call.node, ast.Call) else None


def keywords(call: Site) -> dict[str, Site] | None:
    """Each `name=value` of a call, unless `**` may pass more."""
    if not isinstance(call.node, ast.Call) or any(k.arg is None for k in call.node.keywords):
        return None
    return {k.arg: Site(call.file, k) for k in call.node.keywords if k.arg}


def callee_of(call: Site) -> Site | None:
    return Site(call.file, call.node.func) if isinstance(call.node, ast.Call) else None


def subscripted(site: Site) -> tuple[Site, Site] | None:
    """The `x` and the `i` of `x[i]`."""
    file, node = site
    if not isinstance(node, ast.Subscript):
        return None
    return Site(file, node.value), Site(file, node.slice)


def _targets(scope: ast.AST, text: str) -> Iterator[ast.Name | ast.Attribute]:
    for node in ast.walk(scope):
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            if ast.unparse(node) == text:
                yield node


def _parameters(function: Site | None) -> list[str]:
    if function is None or not isinstance(function.node, ast.FunctionDef | ast.Lambda):
        return []
    signature = function.node.args
    return [p.arg for p in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs)]


def parameter_in(site: Site) -> tuple[str, int] | None:
    """The name and position, if this is a parameter that its function never rebinds."""
    function = function_of(site)
    names = _parameters(function)
    if function is None or site.text not in names or any(_targets(function.node, site.text)):
        return None
    return site.text, names.index(site.text)


def is_settled_before(name: str, site: Site) -> bool:
    """Whether a variable gets its only value before `site` runs."""
    function = function_of(site)
    local = list(_targets(function.node, name)) if function else []
    if name in _parameters(function):
        return not local
    targets = local or list(_targets(site.file.tree, name))
    is_global_in_function = function is not None and not local
    return len(targets) <= 1 and all(is_global_in_function or t.lineno < site.line for t in targets)


def assigned_value(site: Site) -> Site | None:
    """The expression from which a name gets its value, if the file assigns it only once."""
    if not is_name(site) or parameter_in(site):
        return None
    function = function_of(site)
    local = list(_targets(function.node, site.text)) if function else []
    targets = local or list(_targets(site.file.tree, site.text))
    sides = sides_of(next(ancestors(Site(site.file, targets[0])))) if len(targets) == 1 else None
    return sides[1] if sides else None


def is_target(site: Site) -> bool:
    return isinstance(getattr(site.node, "ctx", None), ast.Store)


def subscripts_on(file: SourceFile, line: int) -> list[Site]:
    nodes = (node for node in ast.walk(file.tree) if isinstance(node, ast.Subscript))
    return [Site(file, node) for node in nodes if node.lineno == line]


def is_binding(site: Site) -> bool:
    return is_target(site) or isinstance(site.node, ast.arg)


def is_condition(site: Site) -> bool:
    """Whether it is the whole test of an `if`."""
    parent = site.file.parents.get(site.node)
    return isinstance(parent, ast.If | ast.IfExp) and parent.test is site.node


def is_stable(site: Site) -> bool:
    """Whether arithmetic on names gives the same wherever its function evaluates it."""
    file, node = site
    if isinstance(node, ast.BinOp):
        return is_stable(Site(file, node.left)) and is_stable(Site(file, node.right))
    return integer_in(site) is not None or (is_name(site) and is_settled_before(site.text, site))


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
        positional = reversed([*parent.posonlyargs, *parent.args])
        pairs = [*zip(positional, reversed(parent.defaults), strict=False)]
        pairs += [(p, d) for p, d in zip(parent.kwonlyargs, parent.kw_defaults, strict=True) if d]
        return next((f"the default of `{p.arg}`" for p, own in pairs if own is node), None)
    call = file.parents.get(parent) if isinstance(parent, ast.keyword) else None
    if isinstance(call, ast.Call) and getattr(parent, "arg", None) == "default":
        flags = [own.value for own in call.args if isinstance(own, ast.Constant)]
        return f"the default of `{flags[-1]!s}`" if flags else None
    return None
