"""Which of a model's layers still have the random weights that torch gave them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from torchpit.assists.members import is_hidden_layer
from torchpit.assists.scene import Scene, last_step
from torchpit.facts.calls import Call
from torchpit.facts.events.core import Unseen, Write
from torchpit.facts.events.gradients import RequiresGradSet
from torchpit.facts.events.modules import StateLoad
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import Unknown
from torchpit.models.torch.nn.layers import LAYERS
from torchpit.models.torch.nn.tree import (
    CHILDREN,
    IS_READY_MADE,
    IS_REPARAMETRISED,
    held,
    is_module,
    may_be_module,
    modules_in,
)
from torchpit.query.syntax import is_assigned
from torchpit.source.files import Site

_DEEPEST_VIEW = 4
_FILLS_WEIGHTS = re.compile("load|init|restore|pretrain")


class FreshLayers:
    """Judges the layers of the instances that one constructor builds."""

    def __init__(self, scene: Scene, constructor: Site, models: list[Instance]) -> None:
        self._scene, self._constructor, self._models = scene, constructor, models
        self._is_inside: dict[Call, bool] = {}
        self._touched = {*self._touched_in_constructor(), *self._given_other_weights()}
        self._verdicts: dict[Instance, bool] = {}

    def is_loaded(self, model: Instance) -> bool:
        """Whether its constructor may fill all its weights from elsewhere."""
        return model in self._touched

    def is_fresh(self, layer: Value) -> bool:
        """Whether initialising it, and all below it, can destroy nothing."""
        if not isinstance(layer, Instance):
            return False
        if layer not in self._verdicts:
            self._verdicts[layer] = False  # a layer may hold its parent
            is_new = layer in self._models or self._is_in_constructor(layer.made_by)
            is_plain = not {IS_READY_MADE, IS_REPARAMETRISED} & layer.slots.keys()
            is_known = not layer.cls.has_unknown_base and layer not in self._touched
            self._verdicts[layer] = is_new and is_plain and is_known and self._holds_fresh(layer)
        return self._verdicts[layer]

    def _holds_fresh(self, layer: Instance) -> bool:
        for name, value, _ in held(layer):
            if isinstance(value, Unknown):
                is_element = CHILDREN in layer.slots and name not in layer.slots
                if is_element or name is None or is_hidden_layer(layer, name, value):
                    return False
                # In doubt, the model's own layers can be initialised one by one.
                if layer in self._models and may_be_module(value) and not _is_size(layer, value):
                    return False
            elif isinstance(value, Tensor):
                if value in self._touched and _is_torch_layer(layer):
                    return False
            elif is_module(value) and not self.is_fresh(value):
                return False
        return True

    def _is_in_constructor(self, call: Call | None) -> bool:
        if call is None:
            return False
        if call not in self._is_inside:
            own, site = self._constructor, call.site
            is_here = site.file is own.file and site != own and own.includes_line(site.line)
            self._is_inside[call] = is_here or self._is_in_constructor(call.parent)
        return self._is_inside[call]

    def _touched_in_constructor(self) -> Iterator[Value | None]:
        scene, is_inside = self._scene, self._is_in_constructor
        yield from (load.owner for load in scene.events(StateLoad) if is_inside(load.call))
        yield from (written_weight(write) for write in scene.events(Write) if is_inside(write.call))
        for change in scene.events(RequiresGradSet):
            if not change.flag and is_inside(change.call):
                yield change.tensor
        for unseen in scene.events(Unseen):
            if is_inside(unseen.call):
                # A framework's base class has many harmless methods, like `save_hyperparameters`.
                name = unseen.name or ""
                is_given = any(argument in self._models for argument in unseen.call.args)
                is_filling = name != "__init__" and (is_given or _FILLS_WEIGHTS.search(name))
                yield from (v for v in unseen.reached if is_filling or v not in self._models)

    def _given_other_weights(self) -> Iterator[Instance]:
        """The `layer` of `layer.weight = …` and `layer.weight.data = …`."""
        for trace in self._scene.traces:
            sites = trace.run.observations.by_site
            named = (s for s in sites if getattr(s.node, "attr", "") in ("weight", "bias", "data"))
            for site in filter(is_assigned, named):
                step = last_step(site)
                step = last_step(step[0]) if step and step[1] == "data" else step
                if step and step[1] in ("weight", "bias"):
                    layers = self._scene.layers_at(step[0])
                    yield from (layer for layer in layers if _is_torch_layer(layer))


def _is_size(model: Instance, value: Unknown) -> bool:
    """Whether it is a setting of one of torch's layers."""
    return any(
        value in layer.slots.values() for layer in filter(_is_torch_layer, modules_in(model))
    )


def _is_torch_layer(layer: Instance) -> bool:
    """It is, or extends, one of torch's own layers."""
    return any(cls in LAYERS for cls in layer.cls.mro)


def written_weight(write: Write) -> Tensor | None:
    """The parameter that it changes, perhaps through `.data` or a slice."""
    if write.tensor.is_parameter:
        return write.tensor
    node = write.tensor.facts.node
    for _ in range(_DEEPEST_VIEW):
        if node.leaf is not None and node.leaf.is_parameter:
            return node.leaf
        node = node.inputs[0] if node.inputs else node
    return None
