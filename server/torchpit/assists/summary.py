"""A model's tree of layers, with what each gives and how many parameters it has."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from torchpit.assists.members import Member, members_of
from torchpit.facts.conditions import is_unusual
from torchpit.facts.dims import product
from torchpit.facts.events.core import Entry
from torchpit.facts.events.modules import ModuleCall, Snapshot
from torchpit.facts.objects import Instance
from torchpit.facts.shapes import OpenShape, Shape, settled
from torchpit.facts.tensors import Facts, Tensor
from torchpit.models.torch.nn.tree import IS_REPARAMETRISED, IS_UNFINISHED, modules_in, tensors_in
from torchpit.models.torchvision.architectures import HIDDEN
from torchpit.models.torchvision.stages import stage_size
from torchpit.query.trace import Trace
from torchpit.query.wording import show_shape, shown_size

Shapes = tuple[Shape, ...]
_Weights = dict[Tensor, int]  # each with its number of elements, and those that it stands for


class Layer(NamedTuple):
    name: str | None  # in its parent
    kind: str | None
    repeats: int | None  # of layers like it in a row; the other fields describe one of them
    inputs: Shapes  # of its first call
    outputs: tuple[Shapes, ...]  # what its calls give, without repetitions
    parameters: int | None
    trainable: int | None
    layers: tuple[Layer, ...]


def summary_of(trace: Trace, model: Instance) -> Layer:
    return _Summariser(_one_pass(trace, model)).layer(Member(model.name, model))


def _one_pass(trace: Trace, model: Instance) -> list[ModuleCall]:
    """The calls of the model's layers in the forward pass of which most is known."""
    layers = modules_in(model)
    passes = [
        [
            inner
            for inner in trace.during(ModuleCall, call.began, call.at.time + 1)
            if not is_unusual(inner.at.guard - call.at.guard)
        ]
        for call in trace.events(ModuleCall)
        if call.module is model
    ]
    if not passes:  # its `forward` ran as an entry, or only its other methods are used
        by_entry: dict[Entry, list[ModuleCall]] = {}
        for call in trace.events(ModuleCall):
            if call.module in layers:
                by_entry.setdefault(call.at.entry, []).append(call)
        passes = list(by_entry.values())

    def knowledge(calls: list[ModuleCall]) -> int:
        outputs = {call.module: call.output_facts for call in calls if call.module in layers}
        return len(outputs) + sum(map(_known_sizes, _shapes_in(outputs.values())))

    return max(passes, key=knowledge, default=[])


def _known_sizes(shape: Shape) -> int:
    sizes = shape.tail if isinstance(shape, OpenShape) else shape
    return sum(shown_size(size) is not None for size in sizes)


def _shapes_in(snapshots: Iterable[Snapshot]) -> Iterator[Shape]:
    for snapshot in snapshots:
        if isinstance(snapshot, Facts):
            yield settled(snapshot.shape)
        elif snapshot is not None:
            yield from _shapes_in(snapshot)


def show_shapes(shapes: Shapes) -> str:
    return ", ".join(map(show_shape, shapes))


class _Summariser:
    def __init__(self, calls: Sequence[ModuleCall]) -> None:
        self._calls: dict[Instance, list[ModuleCall]] = {}
        for call in calls:
            self._calls.setdefault(call.module, []).append(call)
        self._weights: dict[Instance, _Weights | None] = {}
        self._listed: set[Instance] = set()

    def layer(self, member: Member) -> Layer:
        name, module, repeats = member
        if not isinstance(module, Instance):
            return Layer(name, None, repeats, (), (), None, None, ())
        self._listed.add(module)
        calls, weights = self._calls.get(module, []), self._weights_of(module)
        outputs = (tuple(_shapes_in([call.output_facts])) for call in calls)
        children = [
            self.layer(child)
            for child in members_of(module)
            if not isinstance(child.value, Tensor) and child.value not in self._listed
        ]
        return Layer(
            None if name == HIDDEN else name,
            None if name == HIDDEN else module.cls.name,
            repeats,
            tuple(_shapes_in(calls[0].input_facts)) if calls else (),
            tuple({show_shapes(shapes): shapes for shapes in outputs}.values()),
            None if weights is None else sum(weights.values()),
            _trainable(weights),
            tuple(_folded(children)),
        )

    def _weights_of(self, module: Instance) -> _Weights | None:
        """None unless all are known. One that several layers share is there once."""
        if module not in self._weights:
            self._weights[module] = {}  # a layer may hold its parent
            self._weights[module] = self._collect_weights(module)
        return self._weights[module]

    def _collect_weights(self, module: Instance) -> _Weights | None:
        if (size := stage_size(module)) is not None:
            return dict.fromkeys(tensors_in(module), size)
        if module.cls.has_unknown_base or {IS_REPARAMETRISED, IS_UNFINISHED} & module.slots.keys():
            return None
        found: _Weights = {}
        for _, value, repeats in members_of(module):
            own = _own_weight(value) if isinstance(value, Tensor) else None
            own = self._weights_of(value) if isinstance(value, Instance) else own
            if own is None or (own and repeats is None):
                return None
            for weight, size in own.items():
                found.setdefault(weight, size * (repeats or 0))
        return found


def _own_weight(weight: Tensor) -> _Weights | None:
    size = None if weight.dims is None else shown_size(product(weight.dims))
    return {weight: size} if isinstance(size, int) else None


def _trainable(weights: _Weights | None) -> int | None:
    if weights is None or any(weight.facts.requires_grad is None for weight in weights):
        return None
    return sum(size for weight, size in weights.items() if weight.facts.requires_grad)


def appearance(layer: Layer) -> object:
    """Equal for two layers whose summaries differ only in their own names."""
    below = tuple((child.name, child.repeats, appearance(child)) for child in layer.layers)
    return layer.kind, tuple(map(show_shapes, layer.outputs)), layer.parameters, below


def _folded(layers: list[Layer]) -> list[Layer]:
    """A run of like blocks in a list becomes one entry, as when torch prints a model."""
    folded: list[Layer] = []
    for layer in layers:
        last = folded[-1] if folded else None
        if last is None or not _continues(last, layer):
            folded.append(layer)
        else:
            repeats = last.repeats and layer.repeats and last.repeats + layer.repeats
            folded[-1] = last._replace(repeats=repeats)
    return folded


def _continues(last: Layer, layer: Layer) -> bool:
    is_listed = all(one.name is None or one.name.isdecimal() for one in (last, layer))
    is_alike = last.trainable == layer.trainable and appearance(last) == appearance(layer)
    # Two layers of which nothing is known look alike too.
    return is_listed and is_alike and (layer.parameters is not None or layer.repeats != 1)
