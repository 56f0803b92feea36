"""Layers that take their input size from the first call."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import Dim, as_symbol, substitute, unknown_size
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.shapes import OpenShape, Shape
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, Integer, alternatives, integer
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.conversions import as_tensor
from torchpit.models.kit.results import change_facts
from torchpit.models.torch.nn.layers import Setup, layer
from torchpit.models.torch.nn.module import this_module

_PENDING_SIZE = "<pending size>"  # the symbol that stands for the input size until the first call


def lazy_layer(eager: Class, signature: str, setup: Setup, size_name: str, axis: int) -> None:
    """The lazy twin of `eager`, which reads `size_name` from this axis of its input."""

    def setup_lazily(a: Arguments) -> None:
        a.values[size_name] = Integer(unknown_size(minimum=0))
        a.world.heap.write(this_module(a), _PENDING_SIZE, a[size_name])
        setup(a)

    def forward(call: LiveCall) -> Value:
        if len(call.args) > 1 and isinstance(module := call.args[0], Instance):
            _take_size(call, module, size_name, lambda shape: _size_at(shape, axis))
        return call.machine.invoke(eager.find("forward"), call)

    layer(f"Lazy{eager.name}", signature, forward, setup_lazily, eager)


def _size_at(shape: Shape, axis: int) -> Dim:
    if isinstance(shape, OpenShape):
        return shape.size(axis)
    return shape[axis] if -len(shape) <= axis < len(shape) else unknown_size()


def _take_size(call: LiveCall, module: Instance, name: str, read: Callable[[Shape], Dim]) -> None:
    pending = call.world.resolve(module.get(_PENDING_SIZE))
    if not isinstance(pending, Integer):
        return
    symbol, size = as_symbol(pending.dim), read(as_tensor(call, call.args[1]).shape)
    for _, value in module.attributes():
        for weight in alternatives(value):
            if isinstance(weight, Tensor) and weight.dims:
                dims = (substitute(d, lambda s: size if s is symbol else None) for d in weight.dims)
                change_facts(call, weight, weight.facts._replace(shape=tuple(dims)))
    call.world.heap.write(module, name, integer(size))
    call.world.heap.write(module, _PENDING_SIZE, NONE)
