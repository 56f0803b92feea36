"""Between tensors and NumPy arrays."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.engine.reversal import reversal_of
from torchpit.facts.autograd_graph import Storage
from torchpit.facts.conditions import are_compatible
from torchpit.facts.devices import CPU
from torchpit.facts.faults.data import ArrayFromTensorOnGpu, ArrayFromTensorWithGrad, NegativeStride
from torchpit.facts.heap import Value
from torchpit.facts.shapes import OpenShape
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import Unknown
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.classes import TENSOR
from torchpit.models.kit.registry import function, method
from torchpit.models.kit.results import new_leaf
from torchpit.models.kit.rows import attempt, takes


def check_strides(call: LiveCall, array: Array) -> None:
    """Torch takes no reversed view, even where it would copy the elements."""
    facts = array.tensor.facts
    reversal = reversal_of(facts.node)
    if reversal is not None and are_compatible(call.world.guard, reversal.guard):
        call.world.emit(
            NegativeStride(call.record, facts, reversal.call, assumptions=reversal.assumptions)
        )


def tensor_from(call: LiveCall, array: Array) -> Tensor:
    """The tensor that shares the array's memory."""
    check_strides(call, array)
    facts = array.tensor.facts
    node = call.new_node("from_numpy", (facts.node,))
    origins = facts.origins._replace(device=call.record, requires_grad=call.record)
    own = facts._replace(storage=Storage(), node=node, origins=origins)
    return Tensor(own.with_bounds(facts.bounds))


def check_readable(call: LiveCall, tensor: Tensor, source: Value) -> None:
    """NumPy is about to read `tensor`, which is or lies in the argument `source`."""
    world, facts = call.world, tensor.facts
    world.note_check(call.record, ArrayFromTensorOnGpu, facts.device == CPU)
    is_free = facts.requires_grad is False or world.is_on("grad") is False
    world.note_check(call.record, ArrayFromTensorWithGrad, is_free)
    if facts.device is not None and facts.device.kind != "cpu":
        world.emit(
            ArrayFromTensorOnGpu(call.record, facts, source, assumptions=facts.device.assumptions)
        )
    if facts.requires_grad and world.is_on("grad"):
        world.emit(ArrayFromTensorWithGrad(call.record, facts, source))


def array_from(call: LiveCall, tensor: Tensor) -> Array:
    """The array that shares the tensor's memory."""
    facts = tensor.facts
    facts.storage.is_exposed = True  # writes through the array are not followed
    own = new_leaf(call, facts.shape, facts.dtype, CPU, layout=facts.layout)
    own.facts.node.inputs = (facts.node,)
    return Array(own)


@function("torch.from_numpy")
@takes("ndarray")
def _from_numpy(a: Arguments) -> Value:
    def convert(value: Value) -> Value:
        if isinstance(value, Array):
            return tensor_from(a.call, value)
        # Slices and arithmetic give an unknown array the sizes that a tensor would have.
        shadow = value.shadow if isinstance(value, Unknown) else None
        shape = OpenShape() if shadow is None else shadow.shape
        return new_leaf(a.call, shape, None, CPU, layout=None)

    return a.world.each_alternative(a["ndarray"], convert)


@method(TENSOR, "numpy")
@takes("input:T, *, force=False")
def _numpy(a: Arguments) -> Value:
    if not attempt(lambda: a.flag("force"), True):
        check_readable(a.call, a.input, a.call.args[0])
    return array_from(a.call, a.input)
