"""What a class or a function says, including the parts that never ran."""

from __future__ import annotations

import ast
import re

from torchpit.source.files import Site
from torchpit.source.positions import Position, Span
from torchpit.source.syntax import ancestors, function_of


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


def body_of(site: Site) -> list[Site]:
    """The statements under a header, without a docstring."""
    node = site.node
    body = getattr(node, "body", None)
    if not isinstance(body, list):
        return []
    is_documented = isinstance(node, ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node)
    return [Site(site.file, statement) for statement in body[bool(is_documented) :]]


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


def required_parameters(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> int:
    signature = function.args
    positional = len(signature.posonlyargs) + len(signature.args) - len(signature.defaults)
    return positional + signature.kw_defaults.count(None)


def object_of(attribute: Site) -> Site | None:
    """The `x` of `x.name`."""
    node = attribute.node
    return Site(attribute.file, node.value) if isinstance(node, ast.Attribute) else None


def is_assigned(site: Site) -> bool:
    return isinstance(getattr(site.node, "ctx", None), ast.Store)


def names_in(site: Site, *, assigned: bool = False) -> set[str]:
    names = (Site(site.file, n) for n in ast.walk(site.node) if isinstance(n, ast.Name))
    return {name.text for name in names if is_assigned(name) == assigned}


def is_receiver(site: Site) -> bool:
    """Whether this is the `self` of a method around it, under whatever name."""
    methods = (
        s for s in ancestors(site) if isinstance(site.file.parents.get(s.node), ast.ClassDef)
    )
    return isinstance(site.node, ast.Name) and site.node.id in map(receiver_name, methods)


def is_own_attribute(site: Site) -> bool:
    """Whether this is a `self.name`."""
    owner = object_of(site)
    return owner is not None and is_receiver(owner)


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


def target_of(loop: Site) -> str | None:
    """The `x` of `for x in …`."""
    return Site(loop.file, loop.node.target).text if isinstance(loop.node, ast.For) else None


def counter_of(loop: Site) -> str | None:
    """The `i` of `for i in range(…)`, perhaps inside a progress bar."""
    node = loop.node
    if not isinstance(node, ast.For) or not isinstance(node.target, ast.Name):
        return None
    counted = Site(loop.file, node.iter)
    if counted.callee == "tqdm" and isinstance(node.iter, ast.Call) and node.iter.args:
        counted = Site(loop.file, node.iter.args[0])
    return node.target.id if counted.callee in ("range", "trange") else None


def header_of(loop: Site) -> Span:
    """The first line of a compound statement."""
    return loop.file.span_of_line(loop.line) if isinstance(loop.node, ast.stmt) else loop.span
