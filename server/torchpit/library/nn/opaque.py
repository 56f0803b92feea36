"""Modules whose code is out of sight."""

from __future__ import annotations

from torchpit.domain.calls import Call
from torchpit.domain.heap import Value
from torchpit.domain.objects import Instance
from torchpit.domain.shapes import OpenShape
from torchpit.domain.values import Unknown
from torchpit.library.classes import OPAQUE_MODULE
from torchpit.library.nn.tree import tensors_in
from torchpit.library.registry import method
from torchpit.library.results import Saves, new_leaf, new_result
from torchpit.library.unseen import opaque_result

ALL_WEIGHTS = "weights_out_of_sight"


def opaque_module(call: Call, requires_grad: bool | None) -> Instance:
    module = Instance(OPAQUE_MODULE, call)
    weights = new_leaf(call, OpenShape(), None, None, requires_grad, layout=None)
    weights.is_parameter = True
    module.slots.update({ALL_WEIGHTS: weights, "training": Unknown("a module's mode", bool)})
    return module


@method(OPAQUE_MODULE, "forward")
def _forward(call: Call) -> Value:
    """The result may be a tuple or a dict. If it is a tensor, the weights surely made it."""
    module = call.args[0]
    assert isinstance(module, Instance)
    result = opaque_result(call, "the output of a module that is out of sight")
    weights = list(tensors_in(module))
    saves = Saves(tuple(("weight", w) for w in weights if w.is_parameter), private=True)
    output = new_result(call, "forward", OpenShape(), None, None, None, inputs=weights, saves=saves)
    node = output.facts.node
    node.is_presumed = True
    if not node.bit and call.world.is_on("grad") is not False:
        return result  # frozen weights still pass gradients to the inputs
    if node.bit:
        node.may |= result.depends
    result.shadow = output
    return result
