"""Reads and changes one axis of a shape, whether or not the rank is known."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.facts.dims import Dim, is_greater, unknown_size
from torchpit.facts.heap import Value
from torchpit.facts.layouts import CONTIGUOUS, Layout, channels_last_strides, strided
from torchpit.facts.shapes import Dims, OpenShape, Shape, unknown_dims
from torchpit.facts.tensors import Tensor
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.results import change_facts
from torchpit.models.kit.rows import Recipe, attempt
from torchpit.models.kit.writes import write_in_place

MOST_AXES = 256  # far more than a tensor has; a shape of unknown rank would grow to any number
VIEW = Recipe(saves=choices.saves_nothing, device=choices.same_device, is_view=True)


def axis_or_none(a: Arguments, name: str = "dim") -> int | None:
    axis = attempt(lambda: a.integer(name), None)
    return None if axis is None or abs(axis) > MOST_AXES else axis


def size_at(a: Arguments, shape: Shape, axis: int | None) -> Dim:
    if axis is None:
        return unknown_size()
    if isinstance(shape, OpenShape):
        return shape.size(axis)
    axis = a.wrap_axis(axis, len(shape))
    return shape[axis] if shape else 1


def replace_axis(a: Arguments, shape: Shape, axis: int | None, *sizes: Dim) -> Shape:
    """`shape` with any number of sizes in the place of one."""
    if axis is None:
        is_open = isinstance(shape, OpenShape)
        return OpenShape() if is_open else unknown_dims(_rank(shape) - 1 + len(sizes))
    if isinstance(shape, OpenShape):
        if axis >= 0:
            return OpenShape(shape.tail[axis + 1 :]).starting_with((*shape.first(axis), *sizes))
        dims = shape.last(max(-axis, len(shape.tail)))
        axis += len(dims)
        return OpenShape((*dims[:axis], *sizes, *dims[axis + 1 :]))
    axis = a.wrap_axis(axis, len(shape))
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def insert_axis(a: Arguments, shape: Shape, axis: int | None, size: Dim) -> Shape:
    """`axis` counts in the result, as for `unsqueeze`."""
    if axis is None:
        return OpenShape() if isinstance(shape, OpenShape) else unknown_dims(len(shape) + 1)
    if isinstance(shape, OpenShape):
        if axis >= 0:
            return OpenShape(shape.tail[axis:]).starting_with((*shape.first(axis), size))
        dims = shape.last(max(-axis - 1, len(shape.tail)))
        axis += len(dims) + 1
        return OpenShape((*dims[:axis], size, *dims[axis:]))
    axis = a.wrap_axis(axis, len(shape) + 1)
    return (*shape[:axis], size, *shape[axis:])


def _rank(shape: Shape) -> int:
    return 0 if isinstance(shape, OpenShape) else len(shape)


def ranked(a: Arguments, name: str, rank: int) -> Dims:
    """The sizes of an operand that must have this rank."""
    dims = a.shape_of_rank(a.tensor(name), rank)
    if len(dims) != rank:
        a.fail()
    return dims


def view_with(shape: Shape, strides: Callable[[Arguments, Dims], Dims]) -> Recipe:
    """A view of this shape, whose strides follow from those of the input."""

    def layout(a: Arguments, _: Shape) -> Layout:
        if isinstance(shape, OpenShape):
            raise Undecided
        return strided(shape, strides(a, a.strides(a.input)))

    return VIEW._replace(shape=lambda _: shape, layout=layout)


def part_along(a: Arguments, axis: int | None, *size: Dim) -> Recipe:
    """A view of a stretch of one axis or, with no size, of one position on it."""
    if a.input.shape == ():
        a.fail()
    shape = replace_axis(a, a.input.shape, axis, *size)

    def strides(a: Arguments, own: Dims) -> Dims:
        if size:
            return own
        if axis is None:
            raise Undecided
        return tuple(stride for i, stride in enumerate(own) if i != axis % len(own))

    layout = a.input.facts.layout
    if axis == 0 and layout is not None and layout.is_row_major:
        return VIEW._replace(shape=lambda _: shape, layout=choices.same_layout)
    return view_with(shape, strides)


def in_place(name: str) -> Callable[[Arguments], Value]:
    """Gives the input the shape and the strides of the view that the method `name` makes."""

    def change(a: Arguments) -> Value:
        target, call = a.input, a.call
        view = call.run_method(target, name, *call.args[1:], **call.kwargs)
        seen = view.facts if isinstance(view, Tensor) else None
        write_in_place(call, name, target)
        origins = target.facts.origins._replace(shape=call.record, layout=call.record)
        shape, layout = (seen.shape, seen.layout) if seen else (OpenShape(), None)
        change_facts(
            call, target, target.facts._replace(shape=shape, layout=layout, origins=origins)
        )
        return target

    return change


def is_channels_last(tensor: Tensor) -> bool | None:
    """As `suggest_memory_format`, without its finer points for sizes of 1."""
    layout, dims, strides = tensor.facts.layout, tensor.dims, tensor.strides
    if (dims is not None and len(dims) not in (4, 5)) or (layout and layout.is_row_major):
        return False
    if dims is None or strides is None:
        return None
    if is_greater(strides[1], strides[-1]):
        return False
    is_plain = is_greater(dims[1], 1) and strides == channels_last_strides(dims) and 0 not in dims
    return True if is_plain else None


def contiguous_unless_channels_last(a: Arguments, _: Shape) -> Layout:
    if a.input.dims is None or len(a.input.dims) in (4, 5):
        a.layout(a.input)
    if is_channels_last(a.input) is not False:
        raise Undecided
    return CONTIGUOUS
