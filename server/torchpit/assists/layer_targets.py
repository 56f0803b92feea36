"""Which layer the cursor is on, and from which statement on that layer is in its place."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from torchpit.assists.members import members_of
from torchpit.assists.scene import Scene, chain_of, last_step, listed_layers, member_of
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance, is_instance
from torchpit.models.torch.nn.containers import SEQUENTIAL
from torchpit.models.torch.nn.criteria import LOSS
from torchpit.models.torch.nn.tree import CHILDREN, IS_READY_MADE, is_module, modules_in
from torchpit.models.torchvision.architectures import HIDDEN
from torchpit.query.symbols import name_of
from torchpit.query.syntax import (
    ancestors,
    block_of,
    body_of,
    function_of,
    is_literal,
    receiver_name,
    sides_of,
    statement_of,
)
from torchpit.query.variables import is_local, names_bound
from torchpit.source.files import Site
from torchpit.source.positions import Position

# The layers inside the stages of torchvision's models, which the analysis does not list.
_HIDDEN_LAYER = re.compile(r"(conv|bn|norm|ln_)\d*|relu|encoder|mlp")
_GROWING = ("append", "extend", "insert", "add_module", "register_module", "update")


class Target(NamedTuple):
    written: Site  # an expression in the file
    key: str | int | None  # leads from that to the layer, unless it is the layer
    values: list[Value]  # what the layer may be; none if it is in a stage out of sight

    @property
    def code(self) -> str:
        if isinstance(self.key, int):
            return f"{self.written.text}[{self.key}]"
        return f"{self.written.text}.{self.key}" if self.key else self.written.text

    @property
    def root(self) -> str:
        return chain_of(self.written)[0].text

    @property
    def owners(self) -> set[str]:
        """The expressions that lead to the layer."""
        return {ast.unparse(site.node) for site in chain_of(self.written)} - {self.code}

    @property
    def layers(self) -> list[Instance]:
        return [value for value in self.values if isinstance(value, Instance)]


def targets_at(scene: Scene, statement: Site, position: Position) -> Iterator[Target]:
    sides = sides_of(statement)
    under = [site for site in _paths_under(statement, position) if not sides or site != sides[0]]
    for site in under:
        if target := _layer_at(scene, site):
            yield target
            return
    if sides is None or not chain_of(sides[0]):
        return
    assigned, value = sides
    layers = scene.layers_at(assigned)
    for index, element in enumerate(listed_layers(value)):
        if element.span.covers(position):
            yield Target(assigned, index, [one for own in layers for one in member_of(own, index)])
            return
    if target := _layer_at(scene, assigned):
        yield target
    if layers and all(_is_ready_made_model(layer, value) for layer in layers):
        for name, _, _ in members_of(layers[0]):
            if name is not None and name != HIDDEN:
                values = [one for layer in layers for one in member_of(layer, name)]
                yield Target(assigned, name, values)


def _paths_under(statement: Site, position: Position) -> list[Site]:
    """The expressions such as `a.b[0]` that reach over the position, shortest first."""
    file = statement.file
    pending, found = [statement.node], []
    for node in pending:
        for child in ast.iter_child_nodes(node):
            part = child.value if isinstance(child, ast.keyword) else child
            if isinstance(part, ast.expr) and file.span_of(part).covers(position):
                pending.append(part)
                found.append(Site(file, part))
    return [site for site in reversed(found) if len(chain_of(site)) > 1]


def _layer_at(scene: Scene, site: Site) -> Target | None:
    values = scene.values_at(site)
    layers = scene.layers_at(site)
    if isinstance(site.node, ast.Name) and any(len(modules_in(layer)) > 1 for layer in layers):
        return None  # a whole model, whose output the program has in hand
    if layers and all(map(can_run, layers)):
        return Target(site, None, values)
    step = last_step(site)
    if not layers and step and (isinstance(step[1], int) or _HIDDEN_LAYER.fullmatch(step[1])):
        owners = next(filter(None, map(scene.layers_at, chain_of(site)[-2::-1])), [])
        if owners and all(IS_READY_MADE in o.slots and o.cls.has_unknown_base for o in owners):
            return Target(site, None, [])
    return None


def can_run(layer: Value) -> bool:
    if not isinstance(layer, Instance) or not is_module(layer) or is_instance(layer, LOSS):
        return False
    return CHILDREN not in layer.slots or layer.cls.site is not None or layer.cls is SEQUENTIAL


def _is_ready_made_model(layer: Instance, value: Site) -> bool:
    """Its layers are written nowhere in the file, so each gets an action of its own."""
    is_built_here = layer.made_by is not None and value.includes_line(layer.made_by.site.line)
    return IS_READY_MADE in layer.slots and is_built_here and CHILDREN not in layer.slots


def binder_of(target: Target) -> Site | None:
    """The statement after which the layer is in its place, and which runs once for each model."""
    binder = _last_assignment(target)
    if binder is None:
        return None
    block = block_of(binder)
    for later in block[block.index(binder) + 1 :]:
        if _grows(later, target.owners) or _assigns(later, {target.code} - {target.root}):
            binder = later
        elif _assigns(later, target.owners) and not _only_moves(later):
            break
    return _sole_assignment(target, binder) or binder


def _sole_assignment(target: Target, binder: Site) -> Site | None:
    """The statement inside an `if` that builds a layer which the model has only sometimes."""
    function = function_of(binder)
    if function is None or sides_of(binder) or receiver_name(function) != target.root:
        return None
    sites = (Site(binder.file, n) for n in ast.walk(function.node) if isinstance(n, ast.stmt))
    own = [
        site
        for site in sites
        if (sides := sides_of(site)) and sides[0].text == target.code and not is_literal(sides[1])
    ]
    return own[0] if len(own) == 1 else None


def _last_assignment(target: Target) -> Site | None:
    """None for a parameter or a loop's variable, on which hooks would pile up."""
    names, statement = {*target.owners, target.code}, statement_of(target.written)
    for outer in (statement, *(s for s in ancestors(statement) if isinstance(s.node, ast.stmt))):
        is_its_scope = outer != statement and _gives_value(outer, target.root)
        if is_its_scope:
            methods = block_of(outer) if receiver_name(outer) == target.root else []
            constructors = (m for m in methods if name_of(m) == "__init__" and m != outer)
            own = (m for m in constructors if receiver_name(m) == target.root)
            earlier = [s for constructor in own for s in body_of(constructor)]
        else:
            earlier = [s for s in block_of(outer) if s.line < outer.line or s == statement]
        found = next((s for s in reversed(earlier) if _assigns(s, names)), None)
        if found or is_its_scope:
            return found
    return None


def _only_moves(statement: Site) -> bool:
    sides = sides_of(statement)
    return bool(sides and sides[1].receiver and sides[1].receiver.text == sides[0].text)


def _gives_value(header: Site, name: str) -> bool:
    """Whether the name is a loop's variable, or a function's own."""
    if isinstance(header.node, ast.For):
        return name in names_bound(Site(header.file, header.node.target))
    return isinstance(header.node, ast.FunctionDef) and is_local(name, body_of(header)[0])


def _assigns(statement: Site, names: set[str]) -> bool:
    kinds = (ast.Assign, ast.AnnAssign, ast.If, ast.With, ast.Try)
    is_likely = isinstance(statement.node, kinds) and any(name in statement.text for name in names)
    return is_likely and not names.isdisjoint(names_bound(statement))


def _grows(statement: Site, names: set[str]) -> bool:
    is_definition = isinstance(statement.node, (ast.FunctionDef, ast.ClassDef))
    calls = (f"{name}.{method}(" for name in names for method in _GROWING)
    sides = sides_of(statement)
    if sides and isinstance(sides[0].node, ast.Subscript):
        return ast.unparse(sides[0].node.value) in names
    return not is_definition and any(call in statement.text for call in calls)
