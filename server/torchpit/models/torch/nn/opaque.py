"""Modules whose code is out of sight."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.assumptions import ON_A_GPU
from torchpit.facts.devices import CPU, Device
from torchpit.facts.events.core import Step, ZeroGrad
from torchpit.facts.faults.devices import DevicesDiffer
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance
from torchpit.facts.shapes import OpenShape
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, Unknown
from torchpit.models.kit.classes import OPAQUE_MODULE
from torchpit.models.kit.registry import method
from torchpit.models.kit.results import Saves, new_leaf, new_result
from torchpit.models.kit.unseen import call_unseen, opaque_result
from torchpit.models.torch.nn.tree import tensors_in

ALL_WEIGHTS = "weights_out_of_sight"
IS_LAYER = "<is a layer>"  # unlike a whole model, it surely passes gradients to its first input


def opaque_module(
    call: LiveCall, requires_grad: bool | None, device: Device | None = None
) -> Instance:
    module = Instance(OPAQUE_MODULE, call.record)
    weights = new_leaf(call, OpenShape(), None, device, requires_grad, layout=None)
    weights.is_parameter = True
    module.slots.update({ALL_WEIGHTS: weights, "training": Unknown("a module's mode", bool)})
    return module


def _inputs(call: LiveCall) -> list[Tensor]:
    given = map(call.world.resolve, (*call.args[1:], *call.kwargs.values()))
    tensors = (value.shadow if isinstance(value, Unknown) else value for value in given)
    return [tensor for tensor in tensors if isinstance(tensor, Tensor)]


def _device_of_output(call: LiveCall, weights: Tensor) -> Device | None:
    """Nearly every model takes its data, and leaves its result, where its weights are."""
    inputs = [tensor.facts for tensor in _inputs(call)]
    gpus = [f.device for f in (weights.facts, *inputs) if f.device and f.device.kind == "cuda"]
    if gpus and inputs and all(f.device == CPU for f in inputs) and not call.has_unknown_args:
        call.world.emit(
            DevicesDiffer(call.record, (inputs[0], weights.facts), assumptions=(ON_A_GPU,))
        )
        return None
    return gpus[0]._replace(is_conditional=True) if gpus else None


@method(OPAQUE_MODULE, "forward")
def _forward(call: LiveCall) -> Value:
    """The result may be a tuple or a dict. If it is a tensor, the weights surely made it."""
    module = call.args[0]
    if not isinstance(module, Instance):  # as in `type(model).forward(other, x)`
        return call_unseen(call, "forward")
    result = opaque_result(call, "the output of a module that is out of sight")
    weights = list(tensors_in(module))
    saves = Saves(tuple(("weight", w) for w in weights if w.is_parameter), private=True)
    device = _device_of_output(call, weights[0]) if weights else None
    inputs = [*weights, *(_inputs(call)[:1] if IS_LAYER in module.slots else ())]
    output = new_result(
        call, "forward", OpenShape(), None, device, None, inputs=inputs, saves=saves
    )
    node = output.facts.node
    node.is_presumed = True
    if not node.bit and call.world.is_on("grad") is not False:
        return result  # frozen weights still pass gradients to the inputs
    if node.bit:
        node.may |= result.depends
    result.shadow = output
    return result


@method(OPAQUE_MODULE, "backward")
def backward_of_loss(call: LiveCall) -> Value:
    """A module with `backward(loss)` and `step()` is an engine, such as DeepSpeed's."""
    if len(call.args) != 2 or call.has_unknown_args:
        return call_unseen(call, "backward")
    return call.run_method(call.args[1], "backward", **call.kwargs)


@method(OPAQUE_MODULE, "step")
def _engines_step(call: LiveCall) -> Value:
    engine = call.args[0]
    if len(call.args) > 1 or call.kwargs:
        return call_unseen(call, "step")
    call.world.emit(Step(call.record, engine, None))
    call.world.emit(ZeroGrad(call.record, engine, None))
    return NONE
