"""Views that bring tensors to a common or a greater rank."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.facts.dims import product, unknown_size
from torchpit.facts.heap import Value
from torchpit.facts.sequences import Tuple
from torchpit.facts.shapes import Shape
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.broadcasting import broadcast
from torchpit.models.kit.conversions import as_elements, as_tensor, size_tuple
from torchpit.models.kit.results import SAVES_NOTHING, new_result
from torchpit.models.kit.rows import op
from torchpit.models.torch.ops.joining import at_least


def _each_tensor(a: Arguments) -> list[Tensor]:
    """They come one by one, or as one list."""
    values = as_elements(a.world, a["tensors"])
    if values and len(values) == 1 and not isinstance(values[0], Tensor):
        values = as_elements(a.world, values[0])
    if not values:
        raise Undecided
    return [as_tensor(a.call, value) for value in values]


def _in_shape(a: Arguments, tensor: Tensor, method: str, shape: Shape) -> Value:
    if isinstance(shape, tuple):
        return a.call.run_method(tensor, method, size_tuple(shape))
    facts = tensor.facts
    return new_result(
        a.call, method, shape, facts.dtype, facts.device, None, inputs=[tensor], saves=SAVES_NOTHING
    )


def _meshgrid(a: Arguments) -> Value:
    tensors = _each_tensor(a)
    sizes = [unknown_size() if t.dims is None else product(t.dims) for t in tensors]
    places = list(range(len(sizes)))
    if a["indexing"] != NONE and a.constant("indexing") == "xy":
        places[:2] = places[:2][::-1]
    shape = tuple(sizes[place] for place in places)
    grids = []
    for tensor, place in zip(tensors, places, strict=True):
        line = tuple(size if axis == place else 1 for axis, size in enumerate(shape))
        lifted = as_tensor(a.call, _in_shape(a, tensor, "reshape", line))
        grids.append(_in_shape(a, lifted, "expand", shape))
    return Tuple(grids)


def _broadcast_tensors(a: Arguments) -> Value:
    tensors = _each_tensor(a)
    shape = broadcast(a, [tensor.shape for tensor in tensors])
    return Tuple([t if t.shape == shape else _in_shape(a, t, "expand", shape) for t in tensors])


def _at_least(rank: int) -> Callable[[Arguments], Value]:
    def lift_each(a: Arguments) -> Value:
        given = as_elements(a.world, a["tensors"]) or ()
        if len(given) != 1:
            return Tuple(lift(a, tensor) for tensor in given)
        listed = as_elements(a.world, given[0])
        return lift(a, given[0]) if listed is None else Tuple(lift(a, t) for t in listed)

    def lift(a: Arguments, tensor: Value) -> Value:
        tensor = a.world.single(tensor)
        if not isinstance(tensor, Tensor):
            raise Undecided  # it may be a list
        shape = at_least(rank)(tensor.shape)
        return tensor if shape == tensor.shape else _in_shape(a, tensor, "view", shape)

    return lift_each


op("torch.meshgrid", "*tensors, indexing=None", _meshgrid)
op("torch.broadcast_tensors", "*tensors", _broadcast_tensors)
for _rank in (1, 2, 3):
    op(f"torch.atleast_{_rank}d", "*tensors", _at_least(_rank))
