"""The assist that keeps a layer's output, through a forward hook."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from torchpit.assists.members import members_of
from torchpit.assists.scene import Scene, chain_of, last_step, listed_layers, member_of
from torchpit.assists.writing import (
    Assist,
    Writer,
    end_of_block,
    free_name,
    indented,
    may_assign_none,
    stands_alone,
    words_in,
)
from torchpit.domain.events import Save
from torchpit.domain.heap import ABSENT, Value
from torchpit.domain.objects import Instance, is_instance
from torchpit.domain.tensors import Facts
from torchpit.domain.training_events import HookRegistration, ModuleCall
from torchpit.edits.descriptions import Edit
from torchpit.library.nn.containers import SEQUENTIAL
from torchpit.library.nn.criteria import LOSS
from torchpit.library.nn.tree import CHILDREN, IS_READY_MADE, is_module, modules_in
from torchpit.library.vision.architectures import HIDDEN
from torchpit.source.bindings import binds, is_local
from torchpit.source.files import Site
from torchpit.source.outline import body_of, name_of, receiver_name
from torchpit.source.positions import Position
from torchpit.source.syntax import ancestors, block_of, function_of, sides_of, statement_of
from torchpit.source.visibility import class_of

# The layers inside the stages of torchvision's models, which the analysis does not list.
_HIDDEN_LAYER = re.compile(r"(conv|bn|norm|ln_)\d*|relu|encoder|mlp")
_GROWING = ("append", "extend", "insert", "add_module", "register_module", "update")


class _Target(NamedTuple):
    written: Site  # an expression in the file
    key: str | int | None  # leads from that to the layer, unless it is the layer
    values: list[Value]  # what the layer may be; none if it is in a stage out of sight

    @property
    def code(self) -> str:
        step = (
            ""
            if self.key is None
            else f"[{self.key}]"
            if isinstance(self.key, int)
            else f".{self.key}"
        )
        return self.written.text + step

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


def captures_at(scene: Scene, statement: Site, position: Position) -> Iterator[Assist]:
    for target in _targets_at(scene, statement, position):
        binder = _binder_of(target)
        if binder is not None and stands_alone(binder) and _can_hook(scene, target, binder):
            is_chosen = isinstance(target.key, str)
            title = (
                f"Capture the output of {target.code}"
                if is_chosen
                else "Capture this layer's output"
            )
            yield Assist(title, partial(_edits, scene, target, binder))


def _targets_at(scene: Scene, statement: Site, position: Position) -> Iterator[_Target]:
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
            yield _Target(assigned, index, [one for own in layers for one in member_of(own, index)])
            return
    if target := _layer_at(scene, assigned):
        yield target
    if layers and all(_is_ready_made_model(layer, value) for layer in layers):
        for name, _, _ in members_of(layers[0]):
            if name is not None and name != HIDDEN:
                values = [one for layer in layers for one in member_of(layer, name)]
                yield _Target(assigned, name, values)


def _paths_under(statement: Site, position: Position) -> list[Site]:
    """The expressions such as `a.b[0]` that reach over the position, shortest first."""
    file = statement.file
    pending, found = [statement.node], []
    for node in pending:
        parts = (
            getattr(child, "value", child) if isinstance(child, ast.keyword) else child
            for child in ast.iter_child_nodes(node)
        )
        for part in parts:
            if isinstance(part, ast.expr) and file.span_of(part).covers(position):
                pending.append(part)
                found.append(Site(file, part))
    return [site for site in reversed(found) if len(chain_of(site)) > 1]


def _layer_at(scene: Scene, site: Site) -> _Target | None:
    values = scene.values_at(site)
    layers = scene.layers_at(site)
    if isinstance(site.node, ast.Name) and any(len(modules_in(layer)) > 1 for layer in layers):
        return None  # a whole model, whose output the program has in hand
    if layers and all(map(_can_run, layers)):
        return _Target(site, None, values)
    step = last_step(site)
    if not layers and step and (isinstance(step[1], int) or _HIDDEN_LAYER.fullmatch(step[1])):
        owners = next(filter(None, map(scene.layers_at, chain_of(site)[-2::-1])), [])
        if owners and all(IS_READY_MADE in o.slots and o.cls.has_unknown_base for o in owners):
            return _Target(site, None, [])
    return None


def _can_run(layer: Value) -> bool:
    if not isinstance(layer, Instance) or not is_module(layer) or is_instance(layer, LOSS):
        return False
    return CHILDREN not in layer.slots or layer.cls.site is not None or layer.cls is SEQUENTIAL


def _is_ready_made_model(layer: Instance, value: Site) -> bool:
    """Its layers are written nowhere in the file, so each gets an action of its own."""
    is_built_here = layer.made_by is not None and value.includes_line(layer.made_by.site.line)
    return IS_READY_MADE in layer.slots and is_built_here and CHILDREN not in layer.slots


def _binder_of(target: _Target) -> Site | None:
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
    return binder


def _last_assignment(target: _Target) -> Site | None:
    """None for a parameter or a loop's variable, on which hooks would pile up."""
    names, statement = {*target.owners, target.code}, statement_of(target.written)
    for outer in (statement, *(s for s in ancestors(statement) if isinstance(s.node, ast.stmt))):
        is_its_scope = outer != statement and _gives_value(outer, target.root)
        if is_its_scope:
            constructors = (m for m in block_of(outer) if name_of(m) == "__init__" and m != outer)
            own = (
                m for m in constructors if receiver_name(m) == receiver_name(outer) == target.root
            )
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
        return name in binds(Site(header.file, header.node.target))
    return isinstance(header.node, ast.FunctionDef) and is_local(name, body_of(header)[0])


def _assigns(statement: Site, names: set[str]) -> bool:
    kinds = (ast.Assign, ast.AnnAssign, ast.If, ast.With, ast.Try)
    is_likely = isinstance(statement.node, kinds) and any(name in statement.text for name in names)
    return is_likely and not names.isdisjoint(binds(statement))


def _grows(statement: Site, names: set[str]) -> bool:
    is_definition = isinstance(statement.node, (ast.FunctionDef, ast.ClassDef))
    calls = (f"{name}.{method}(" for name in names for method in _GROWING)
    sides = sides_of(statement)
    if sides and isinstance(sides[0].node, ast.Subscript):
        return ast.unparse(sides[0].node.value) in names
    return not is_definition and any(call in statement.text for call in calls)


def _can_hook(scene: Scene, target: _Target, binder: Site) -> bool:
    layers = target.layers
    others = [value for value in target.values if value not in layers]
    if not all(map(_can_run, layers)) or (others and not layers):
        return False
    if ABSENT in others and sides_of(binder) is None:
        return False
    if f"{target.code}.register_forward_hook(" in scene.file.text:
        return False
    for hook in scene.events(HookRegistration):
        if hook.method == "register_forward_hook" and hook.owner in layers:
            return False
    calls = [call for call in scene.events(ModuleCall) if call.module in layers]
    if calls and all(call.is_direct for call in calls):
        return False
    if _method_for(target, binder) is not None:
        return True
    # A plain function would keep the model from being pickled, or from being loaded elsewhere.
    saved = (save.saved for save in scene.events(Save))
    function = function_of(binder)
    is_in_constructor = function is not None and name_of(function) == "__init__"
    return not is_in_constructor and not any(map(is_module, saved))


def _method_for(target: _Target, binder: Site) -> Site | None:
    """The method in which the layer becomes an attribute of that method's object."""
    function = function_of(binder)
    is_own = function is not None and receiver_name(function) == target.root
    return function if is_own and class_of(binder) is not None else None


def _edits(scene: Scene, target: _Target, binder: Site) -> list[Edit]:
    writer = Writer(binder)
    root, *steps = re.findall(r"\w+", target.code.replace("[-1]", ".last"))
    label = "_".join(steps) if steps and not steps[0].isdigit() else "_".join([root, *steps])
    kept = _kept_output(scene, target, writer)

    def registration(hook: str) -> list[str]:
        call = [f"{target.code}.register_forward_hook({hook})"]
        is_sure = all(isinstance(value, Instance) for value in target.values)
        is_sure |= sides_of(binder) is not None and all(
            _is_made_in(one, binder) for one in target.layers
        )
        if is_sure and not may_assign_none(binder):
            return call
        return [f"if {target.code} is not None:", *indented(call)]

    if (method := _method_for(target, binder)) is not None:
        hook = free_name([f"_capture_{label}"], words_in(scene.files, "_capture_"))
        store = free_name([f"{label}_output"], words_in(scene.files, label))
        lines = [f"{root}.{store} = None", *registration(f"{root}.{hook}")]
        writer.insert(end_of_block(binder, target.owners), lines, after=True)
        header = f"def {hook}({root}, module, inputs, output):"
        writer.add_method(method, [header, f"    {root}.{store} = {kept}"])
        return writer.edits
    hook = free_name([f"capture_{label}"], words_in([scene.file], "capture_"))
    shared = _earlier_store(binder)
    store = (
        shared.text.partition(" ")[0]
        if shared
        else free_name(["captured"], words_in([scene.file], "captured"))
    )
    gap = [""] * (2 if binder.node in scene.file.tree.body else 1)
    function = [
        f"def {hook}(module, inputs, output):",
        f"    {store}[{writer.quoted(label)}] = {kept}",
    ]
    start = [] if shared else [f"{store} = {{}}"]
    beside = max(binder, shared or binder, key=lambda site: site.line)
    writer.insert(beside, [*start, *gap, *function, *gap, *registration(hook)], after=True)
    return writer.edits


def _earlier_store(binder: Site) -> Site | None:
    """The dict that this assist made for another layer, at or above the place of this one."""
    block = block_of(binder)
    stores = [
        first
        for first, second in pairwise(block[: block.index(binder) + 3])
        if re.fullmatch(r"captured\w* = \{\}", first.text)
        and (name_of(second) or "").startswith("capture_")
    ]
    return stores[-1] if stores else None


def _is_made_in(layer: Instance, statement: Site) -> bool:
    return layer.made_by is not None and statement_of(layer.made_by.site) == statement


def _kept_output(scene: Scene, target: _Target, writer: Writer) -> str:
    """A copy, as the next layer may work in place; and detached, so that no graph is kept."""
    layers = target.layers
    outputs = [call.output_facts for call in scene.events(ModuleCall) if call.module in layers]
    is_plain = all(IS_READY_MADE in one.slots and not one.cls.site for one in layers)
    if all(isinstance(output, Facts) for output in outputs) if outputs else is_plain:
        return "output.detach().clone()"
    if outputs and all(type(o) is tuple and o and isinstance(o[0], Facts) for o in outputs):
        return "output[0].detach().clone()"
    tensor = writer.spelt("torch.Tensor")
    return f"output.detach().clone() if isinstance(output, {tensor}) else output"
