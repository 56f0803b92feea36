"""Works out what a subscript picks. Integers and slices apply first, then tensors and lists."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from torchpit.facts.dims import Dim, Poly, exactly, is_greater, unknown_size, usually
from torchpit.facts.dtypes import DType
from torchpit.facts.faults.positions import ScalarIndexed
from torchpit.facts.faults.shapes import WrongAxisCount
from torchpit.facts.heap import Value
from torchpit.facts.sequences import List, Tuple, exact, index_parts, length, samples
from torchpit.facts.shapes import Dims, OpenShape, Shape, known_tail
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import NONE, Const, Slice, Unknown, alternatives, is_number
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.broadcasting import broadcast
from torchpit.models.kit.conversions import as_dim
from torchpit.models.torch.ops.indices import check_bounds, check_index_dtype, check_position

_ELLIPSIS = Const(...)
_MASK_DTYPES = (DType.bool, DType.uint8)


class Kind(Enum):
    NEW_AXIS = auto()
    ELLIPSIS = auto()
    INTEGER = auto()
    SLICE = auto()
    POSITIONS = auto()
    MASK = auto()
    UNKNOWN = auto()


_ADVANCED = (Kind.POSITIONS, Kind.MASK, Kind.UNKNOWN)


class Part(NamedTuple):
    kind: Kind
    value: Value
    width: int = 1  # how many axes it uses up
    shape: Shape = ()  # of what positions or a mask pick

    @property
    def is_basic(self) -> bool:
        return self.kind not in _ADVANCED


class Picked(NamedTuple):
    shape: Shape
    strides: Dims | None = None  # of a view


def parts_of(a: Arguments, index: Value) -> list[Part]:
    index = a.world.single(index)
    if isinstance(index, List) and not all(map(is_number, samples(index.items))):
        return [Part(Kind.UNKNOWN, index)]  # torch may read such a list as a tuple
    values = index_parts(index)
    if values is None:
        return [Part(Kind.UNKNOWN, index)]
    return [_part(a, a.world.single(value)) for value in values]


def _part(a: Arguments, value: Value) -> Part:
    if isinstance(value, Slice):
        return Part(Kind.SLICE, value)
    if value in (NONE, _ELLIPSIS):
        return Part(Kind.NEW_AXIS if value == NONE else Kind.ELLIPSIS, value, 0)
    if is_number(value):
        return Part(Kind.UNKNOWN if _is_bool(value) else Kind.INTEGER, value)
    if isinstance(value, (List, Tuple)):
        return _listed_part(value)
    if isinstance(value, (Array, Tensor)):
        return _tensor_part(a, value.tensor if isinstance(value, Array) else value)
    return Part(Kind.UNKNOWN, value)


def _is_bool(value: Value) -> bool:
    return any(
        (isinstance(leaf, Const) and isinstance(leaf.value, bool))
        or (isinstance(leaf, Unknown) and leaf.python_type is bool)
        for leaf in alternatives(value)
    )


def _listed_part(value: List | Tuple) -> Part:
    elements = list(samples(value.items))
    if not all(map(is_number, elements)):
        return Part(Kind.UNKNOWN, value)
    count = unknown_size(minimum=0) if any(map(_is_bool, elements)) else length(value.items)
    return Part(Kind.POSITIONS, value, 1, (count,))


def _tensor_part(a: Arguments, index: Tensor) -> Part:
    dtype, dims = index.facts.dtype, index.dims
    if dtype is None or dtype in _MASK_DTYPES:
        if dims is None and dtype is not None and index.shape is a.input.shape:
            return Part(Kind.MASK, index, -1, (unknown_size(minimum=0),))
        # A vector of unknown dtype uses one axis and gives one, whether or not it is a mask.
        if not dims or (dtype is None and len(dims) > 1):
            return Part(Kind.UNKNOWN, index)
        return Part(Kind.MASK, index, len(dims), (unknown_size(minimum=0),))
    if dims == () and dtype.category is DType.int64.category:
        return Part(Kind.INTEGER, index)
    check_index_dtype(a, index)
    return Part(Kind.POSITIONS, index, 1, index.shape)


def slice_length(a: Arguments, size: Dim, part: Slice) -> tuple[Dim, Dim]:
    """The number of elements that a slice takes from `size`, and its step."""
    if part.start is part.stop is part.step is NONE:
        return size, 1
    start, stop, step = (_bound(a, end) for end in (part.start, part.stop, part.step))
    step = 1 if step is None else step
    if is_greater(1, step):
        a.fail()
    span = _span(size, start, stop)
    if span is None or (isinstance(part.step, Unknown) and part.step.python_type is None):
        return unknown_size(), step
    return (span + (step - 1)) // step, step


def _bound(a: Arguments, value: Value) -> Dim | None:
    value = a.world.resolve(value)
    if value == NONE:
        return None
    # Only a sure number is read as one: anything else may be None.
    return as_dim(a.world, value) if is_number(value) else Unknown("a slice's end").dim


def _span(size: Dim, start: Dim | None, stop: Dim | None) -> Dim | None:
    if start is None and stop is None:
        return size
    low, high = (None if end is None else exactly(end) for end in (start, stop))
    total = exactly(size)
    if isinstance(total, int) and not isinstance(low, Poly) and not isinstance(high, Poly):
        return len(range(total)[low:high])
    if (low or 0, high) in ((0, 1), (-1, None)):
        return 1  # as any size that is not known, it is taken to be above 0
    first = 0 if start is None else _position(size, start)
    last = size if stop is None else _position(size, stop)
    if first is None or last is None:
        return None
    # What is cut from the ends is taken to be there, but what is asked for must be.
    is_trimmed = isinstance(exactly(size - (last - first)), int) and is_greater(first, -1)
    if is_trimmed and is_greater(size + 1, last) and not is_greater(0, usually(last - first)):
        return last - first
    is_inside = all(
        is_greater(usually(end + 1), usually(begin))
        for begin, end in ((0, first), (first, last), (last, size))
    )
    return last - first if is_inside else None


def _position(size: Dim, end: Dim) -> Dim | None:
    if is_greater(usually(end), -1):
        return end
    return size + end if is_greater(0, usually(end)) else None


def pick(a: Arguments, parts: list[Part]) -> Picked:
    kinds = [part.kind for part in parts]
    if kinds.count(Kind.ELLIPSIS) > 1:
        raise Undecided
    if Kind.UNKNOWN in kinds:
        return Picked(_before_unknown(a, parts))
    if any(part.width < 0 for part in parts):
        return Picked(parts[0].shape if len(parts) == 1 else OpenShape())
    at = kinds.index(Kind.ELLIPSIS) if Kind.ELLIPSIS in kinds else len(parts)
    head, tail = parts[:at], parts[at + 1 :]
    shape, used = a.input.shape, _width(parts)
    if isinstance(shape, OpenShape):
        return Picked(_of_open_shape(a, shape, head, tail))
    if used > len(shape):
        if not shape and kinds == [Kind.INTEGER]:
            a.fail(ScalarIndexed(a.record, a.input.facts))
        a.fail(WrongAxisCount(a.record, a.input.facts, used))
    parts = [*head, *_whole(len(shape) - used), *tail]
    axes = list(_apply_basic(a, parts, shape, a.input.strides or shape, 0))
    if all(part.is_basic for part in parts):
        return Picked(tuple(axis.size for axis in axes), tuple(axis.stride for axis in axes))
    return Picked(_apply_advanced(a, axes))


def _width(parts: list[Part]) -> int:
    return sum(part.width for part in parts)


def _whole(count: int) -> list[Part]:
    return [Part(Kind.SLICE, Slice())] * count


def _before_unknown(a: Arguments, parts: list[Part]) -> Shape:
    """`x[:, index]` keeps its first size, whatever the index is."""
    *leading, _ = parts
    shape = a.input.shape
    dims = shape.first(len(leading)) if isinstance(shape, OpenShape) else shape
    if any(part.kind is not Kind.SLICE for part in leading) or len(dims) < len(leading):
        return OpenShape()
    return OpenShape().starting_with(tuple(x.size for x in _apply_basic(a, leading, dims, dims, 0)))


class _Axis(NamedTuple):
    size: Dim
    stride: Dim = 0
    picks: Shape | None = None  # for the axes that positions or a mask use up


def _apply_basic(
    a: Arguments, parts: list[Part], dims: Dims, strides: Dims, offset: int
) -> Iterator[_Axis]:
    """`dims` are the input's sizes from the axis `offset` on."""
    axis, is_empty = 0, False
    advanced = []
    for part in parts:
        value = part.value
        if part.kind is Kind.NEW_AXIS:
            yield _Axis(1, strides[axis] * dims[axis] if axis < len(dims) else 1)
        elif isinstance(value, Slice):
            size, step = slice_length(a, dims[axis], value)
            is_empty |= exactly(size) == 0
            yield _Axis(size, strides[axis] * step)
        elif part.kind is Kind.INTEGER:
            _check(a, part, dims[axis : axis + 1], axis + offset)
        else:
            sizes = dims[axis : axis + part.width]
            advanced.append((part, sizes, axis + offset))
            yield _Axis(1, picks=(0,) if part.kind is Kind.MASK and 0 in sizes else part.shape)
        axis += part.width
    for checked in advanced if not is_empty and 0 not in dims else ():
        _check(a, *checked)


def _check(a: Arguments, part: Part, dims: Dims, axis: int) -> None:
    value = part.value
    if not isinstance(value, Tensor):
        listed = (exact(value.items) or ()) if isinstance(value, (List, Tuple)) else (value,)
        for position in listed:
            if not _is_bool(position):
                check_position(a, axis, dims[0], as_dim(a.world, position))
    elif part.kind is not Kind.MASK:
        check_bounds(a, value, axis, dims[0], wraps=True)
    elif value.facts.dtype is not None:
        for own, size in zip(value.dims or (), dims, strict=True):
            a.require_equal(own, size)


def _apply_advanced(a: Arguments, axes: list[_Axis]) -> Shape:
    """What is picked takes the place of adjacent indices, and otherwise goes first."""
    places = [i for i, axis in enumerate(axes) if axis.picks is not None]
    if not places:
        return tuple(axis.size for axis in axes)
    picked = broadcast(a, [axis.picks for axis in axes if axis.picks is not None])
    rest = tuple(axis.size for axis in axes if axis.picks is None)
    at = places[0] if places[-1] - places[0] == len(places) - 1 else 0
    if not isinstance(picked, OpenShape):
        return (*rest[:at], *picked, *rest[at:])
    return OpenShape((*picked.tail, *rest[at:])) if rest else picked


def _of_open_shape(a: Arguments, shape: OpenShape, head: list[Part], tail: list[Part]) -> Shape:
    """The parts before the ellipsis apply to the first axes, and those after it to the last."""
    count = max(_width(tail), len(shape.tail) - _width(head))
    first, last = shape.first(_width(head)), shape.last(count)
    front = list(_apply_basic(a, head, first, first, 0))
    back = list(_apply_basic(a, [*_whole(count - _width(tail)), *tail], last, last, -count))
    places = [i for i, axis in enumerate(back) if axis.picks is not None]
    if places and (places[-1] - places[0] >= len(places) or not all(p.is_basic for p in head)):
        return OpenShape(tuple(axis.size for axis in back[places[-1] + 1 :]))
    starts, ends = _apply_advanced(a, front), known_tail(_apply_advanced(a, back))
    return OpenShape(ends).starting_with(() if isinstance(starts, OpenShape) else starts)
