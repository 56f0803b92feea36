"""The assist that adds weight initialisation to a model's class."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torchpit.assists.fresh_layers import FreshLayers, written_weight
from torchpit.assists.scene import Scene, chain_of, listed_layers, member_of
from torchpit.assists.writing import (
    Assist,
    Writer,
    attribute_names,
    end_of_block,
    free_name,
    indented,
    may_assign_none,
    stands_alone,
)
from torchpit.edits.descriptions import Edit
from torchpit.facts.events.core import Write
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Instance
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, alternatives
from torchpit.models.torch.nn.tree import is_module, modules_in
from torchpit.query.modules import methods_of, module_running
from torchpit.query.symbols import name_of
from torchpit.query.syntax import (
    ancestors,
    body_of,
    function_of,
    receiver_name,
    sides_of,
    statement_of,
)
from torchpit.source.files import Site
from torchpit.source.positions import Position


class _Kind(NamedTuple):
    classes: re.Pattern[str]  # their names in `torch.nn`
    initialiser: str  # of the weight
    options: str = ""
    may_lack_weight: bool = False
    has_bias: bool = True  # the attribute exists, though it may be None


_KINDS = (
    _Kind(re.compile(r"Conv(Transpose)?\dd"), "kaiming_normal_", ", nonlinearity={relu}"),
    _Kind(re.compile(r"(Batch|Instance)Norm\dd|(SyncBatch|Group|Layer)Norm"), "ones_", "", True),
    _Kind(re.compile("RMSNorm"), "ones_", "", may_lack_weight=True, has_bias=False),
    _Kind(re.compile("Linear"), "normal_", ", std=0.01"),
)
_INITIALISING_METHOD = re.compile(r"init\w*(weight|param)|(weight|param)\w*init|reset_param")
_INITIALISING_OP = re.compile("normal|uniform|constant|orthogonal|ones|dirac")


class _Part(NamedTuple):
    """Layers that the new method is applied to."""

    code: str
    after: Site  # the statement that the call follows
    layers: list[Instance]
    may_be_none: bool = False


def initialisation_at(scene: Scene, statement: Site, _: Position) -> Iterator[Assist]:
    constructor = _constructor_at(statement)
    models = _models_of(scene, constructor) if constructor else []
    if not constructor or not models or _is_initialised(scene, models):
        return
    fresh = FreshLayers(scene, constructor, models)
    parts = [] if any(map(fresh.is_loaded, models)) else _parts(scene, constructor, models, fresh)
    parts = [p for p in parts if stands_alone(p.after) and any(_weights_of(_below(p.layers)))]
    if parts:
        yield Assist("Add weight initialisation", lambda: _edits(scene, constructor, models, parts))


def _constructor_at(statement: Site) -> Site | None:
    """The `__init__` that holds a statement, or that of the class whose header it is."""
    is_class = isinstance(statement.node, ast.ClassDef)
    for site in body_of(statement) if is_class else (statement, *ancestors(statement)):
        if name_of(site) == "__init__" and receiver_name(site):
            return site if isinstance(site.file.parents[site.node], ast.ClassDef) else None
    return None


def _models_of(scene: Scene, constructor: Site) -> list[Instance]:
    """Instances of subclasses count only for want of its own, as they have further layers."""
    file, node = constructor
    assert isinstance(node, ast.FunctionDef)
    models = scene.layers_at(Site(file, [*node.args.posonlyargs, *node.args.args][0]))
    own = [m for m in models if m.cls.site and m.cls.site.node is file.parents[node]]
    return own or models


def _is_initialised(scene: Scene, models: list[Instance]) -> bool:
    if any(_INITIALISING_METHOD.search(name) for model in models for name in methods_of(model)):
        return True
    writes = [write for write in scene.events(Write) if _INITIALISING_OP.search(write.op)]
    if not writes:
        return False
    # A block that initialises itself leaves the rest to be done. Anyone else has the last word.
    blocks = set(_below(models)) - set(models)
    weights = set(_weights_of([*models, *blocks]))
    return any(
        written_weight(write) in weights and module_running(write.call) not in blocks
        for write in writes
    )


def _kind_of(layer: Instance) -> tuple[_Kind, str] | None:
    """With the name of torch's class that it is or extends."""
    names = [cls.name for cls in layer.cls.mro if cls.site is None]
    return next(((k, name) for name in names for k in _KINDS if k.classes.fullmatch(name)), None)


def _lazy_class(layer: Instance) -> str | None:
    names = (cls.name for cls in layer.cls.mro if cls.site is None)
    return next((name for name in names if name.startswith("Lazy")), None)


def _weights_of(layers: Iterable[Instance]) -> Iterator[Value]:
    for layer in layers:
        if _kind_of(layer) and not _lazy_class(layer):
            yield from (v for v in alternatives(layer.get("weight")) if isinstance(v, Tensor))


def _below(layers: list[Instance]) -> Iterator[Instance]:
    return (below for layer in layers for below in modules_in(layer))


def _parts(
    scene: Scene, constructor: Site, models: list[Instance], fresh: FreshLayers
) -> list[_Part]:
    """The whole model; or, if some of it must be left alone, what the constructor assigns."""
    own, body = receiver_name(constructor) or "self", body_of(constructor)
    if body and all(map(fresh.is_fresh, models)):
        has_return = any(
            isinstance(node, ast.Return) and function_of(Site(scene.file, node)) == constructor
            for node in ast.walk(constructor.node)
        )
        if not has_return:
            return [_Part(own, body[-1], models)]
    parts: dict[tuple[str, Site], _Part] = {}
    for target, value in _assignments(constructor):
        chain = chain_of(target)
        if len(chain) > 1 and chain[0].text == own and not isinstance(value.node, ast.Constant):
            for part in _assigned_parts(scene, target, value, fresh):
                parts.setdefault((part.code, part.after), part)
    return list(parts.values())


def _assignments(constructor: Site) -> Iterator[tuple[Site, Site]]:
    nodes = (n for n in ast.walk(constructor.node) if isinstance(n, (ast.Assign, ast.AnnAssign)))
    for node in sorted(nodes, key=lambda node: node.lineno):
        site = Site(constructor.file, node)
        if function_of(site) == constructor and (sides := sides_of(site)):
            yield sides


def _assigned_parts(scene: Scene, target: Site, value: Site, fresh: FreshLayers) -> Iterator[_Part]:
    statement = statement_of(target)
    owners = {ast.unparse(site.node) for site in chain_of(target)[:-1]}
    # A later statement may put something else in its place.
    values = [*scene.values_at(target), *scene.final_values_at(target)]
    layers = [one for one in dict.fromkeys(values) if one not in (NONE, ABSENT)]
    modules = [one for one in layers if isinstance(one, Instance) and is_module(one)]
    if not modules or len(modules) < len(layers):
        return
    is_built_here = all(one.made_by and one.made_by.site == value for one in modules)
    if all(map(fresh.is_fresh, modules)):
        may_be_none = may_assign_none(statement) or (NONE in values and not is_built_here)
        yield _Part(target.text, end_of_block(statement, owners), modules, may_be_none)
    elif is_built_here and all(one.cls.site is None for one in modules):
        for index in range(len(listed_layers(value))):
            elements = [element for one in modules for element in member_of(one, index)]
            own = [e for e in elements if isinstance(e, Instance) and fresh.is_fresh(e)]
            if own == elements:
                after = end_of_block(statement, {*owners, ast.unparse(target.node)})
                yield _Part(f"{target.text}[{index}]", after, own)


def _edits(
    scene: Scene, constructor: Site, models: list[Instance], parts: list[_Part]
) -> list[Edit]:
    writer, own = Writer(constructor), receiver_name(constructor) or "self"
    taken = attribute_names(constructor, scene.files)
    if any(model.cls.has_unknown_base for model in models):
        taken.add("_init_weights")  # Hugging Face's base classes call a method of this name
    name = free_name(["_init_weights", "_init_layer"], taken)
    calls: dict[Site, list[str]] = {}
    for part in parts:
        call = [f"{part.code}.apply({own}.{name})"]
        guarded = [f"if {part.code} is not None:", *indented(call)]
        calls.setdefault(part.after, []).extend(guarded if part.may_be_none else call)
    # Where a block and the one around it end together, the inner one's lines come first.
    for after in sorted(calls, key=lambda site: site.line, reverse=True):
        writer.insert(after, calls[after], after=True)
    signature = f"def {name}({own}, module):"
    if getattr(constructor.node, "returns", None):
        signature = f"def {name}({own}, module: {writer.spelt('torch.nn.Module')}) -> None:"
    layers = [layer for part in parts for layer in _below(part.layers)]
    writer.add_method(constructor, [signature, *indented(_body(writer, layers))])
    return writer.edits


def _body(writer: Writer, layers: list[Instance]) -> Iterator[str]:
    def test(names: Iterable[str]) -> str:
        classes = [writer.spelt(f"torch.nn.{name}") for name in sorted(set(names))]
        listed = classes[0] if len(classes) == 1 else f"({', '.join(classes)})"
        return f"isinstance(module, {listed}):"

    def fill(attribute: str, function: str, options: str, may_be_none: bool) -> list[str]:
        call = [f"{writer.spelt(f'torch.nn.init.{function}')}(module.{attribute}{options})"]
        return [f"if module.{attribute} is not None:", *indented(call)] if may_be_none else call

    if lazy := list(filter(None, map(_lazy_class, layers))):
        yield f"if {test(lazy)}"
        yield "    return  # it has no weights until its first call"
    present = [found for layer in layers if not _lazy_class(layer) and (found := _kind_of(layer))]
    keyword = "if"
    for kind in _KINDS:
        if names := [name for own, name in present if own is kind]:
            yield f"{keyword} {test(names)}"
            options = kind.options.format(relu=writer.quoted("relu"))
            yield from indented(fill("weight", kind.initialiser, options, kind.may_lack_weight))
            yield from indented(fill("bias", "zeros_", "", True) if kind.has_bias else [])
            keyword = "elif"
