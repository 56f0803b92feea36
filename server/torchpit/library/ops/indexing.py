"""Subscripts: integers, slices, None and the ellipsis give views; tensors and lists copy."""

from __future__ import annotations

from torchpit.domain.dims import Dim, exactly, is_greater, unknown_size
from torchpit.domain.heap import Value
from torchpit.domain.layouts import Layout, strided
from torchpit.domain.sequences import Tuple, exact
from torchpit.domain.shapes import Dims, OpenShape
from torchpit.domain.values import NONE, Const, Slice, is_number
from torchpit.library import choices
from torchpit.library.arguments import Arguments, Undecided, known
from torchpit.library.conversions import as_dim, as_tensor
from torchpit.library.results import SAVES_UNKNOWN, write_in_place
from torchpit.library.rows import Recipe, attempt, compute, op

_ELLIPSIS = Const(...)
_MOST_UNROLLED_ROWS = 8


def _parts(a: Arguments) -> list[Value]:
    index = a.world.single(a["index"])
    parts = exact(index.items) if isinstance(index, Tuple) else (index,)
    if parts is None:
        raise Undecided
    return [a.world.single(part) for part in parts]


def _is_basic(part: Value) -> bool:
    if isinstance(part, Const) and isinstance(part.value, bool):
        return False
    return isinstance(part, Slice) or part in (NONE, _ELLIPSIS) or is_number(part)


def slice_length(a: Arguments, size: Dim, part: Slice) -> tuple[Dim, int]:
    """The number of elements that a slice takes from `size`, and its step."""
    step = 1 if part.step == NONE else known(as_dim(a.world, part.step))
    if step <= 0:
        a.fail()
    start = 0 if part.start == NONE else as_dim(a.world, part.start)
    stop = size if part.stop == NONE else as_dim(a.world, part.stop)
    first, last, total = exactly(start), exactly(stop), exactly(size)
    if part.start == NONE and part.stop == NONE:
        return (size + step - 1) // step, step
    if isinstance(first, int) and isinstance(last, int) and isinstance(total, int):
        return len(range(total)[first:last:step]), step
    if isinstance(first, int) and stop is size and first >= 0:
        return (size - first + step - 1) // step, step
    if isinstance(first, int) and isinstance(last, int) and first >= 0 > last:
        return (size + last - first + step - 1) // step, step
    if is_greater(start, -1) and is_greater(stop + 1, start) and is_greater(size + 1, stop):
        return (stop - start + step - 1) // step, step
    return unknown_size(), step


def _basic(a: Arguments, dims: Dims, strides: Dims) -> tuple[Dims, Dims]:
    parts = _parts(a)
    used = sum(part not in (NONE, _ELLIPSIS) for part in parts)
    if used > len(dims) or parts.count(_ELLIPSIS) > 1:
        a.fail()
    at = parts.index(_ELLIPSIS) if _ELLIPSIS in parts else len(parts)
    parts[at : at + 1] = [Slice()] * (len(dims) - used)
    axes: list[tuple[Dim, Dim]] = []
    axis = 0
    for part in parts:
        if part == NONE:
            axes.append((1, strides[axis] * dims[axis] if axis < len(dims) else 1))
            continue
        if isinstance(part, Slice):
            size, step = slice_length(a, dims[axis], part)
            axes.append((size, strides[axis] * step))
        axis += 1
    return tuple(size for size, _ in axes), tuple(stride for _, stride in axes)


def _get_item(a: Arguments) -> Value:
    if not all(map(_is_basic, _parts(a))):
        recipe = Recipe(lambda _: OpenShape(), layout=choices.unknown_layout)
        return compute(a, "index", recipe)
    dims, strides = a.input.dims, a.input.strides
    result = None if dims is None else attempt(lambda: _basic(a, dims, strides or dims), None)

    def layout(a: Arguments, _: object) -> Layout | None:
        a.strides(a.input)
        return result and strided(*result)

    shape = OpenShape() if result is None else result[0]
    recipe = Recipe(lambda _: shape, layout=layout, saves=choices.saves_nothing, is_view=True)
    return compute(a, "slice", recipe)


def _set_item(a: Arguments) -> Value:
    sources = [] if is_number(a["value"]) else [as_tensor(a.call, a["value"], is_required=False)]
    write_in_place(a.call, "setitem", a.input, inputs=sources, saves=SAVES_UNKNOWN)
    return NONE


op("__getitem__", "input:T, index", _get_item)
op("__setitem__", "input:T, index, value", _set_item)
