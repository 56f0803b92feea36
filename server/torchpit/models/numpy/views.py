"""Subscripts, transposes and flips: the views that can run backwards through memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from torchpit.engine.joins import dim_of
from torchpit.engine.live_calls import LiveCall
from torchpit.engine.reversal import reversal_of
from torchpit.facts.autograd_graph import Reversal, ReversedView
from torchpit.facts.dims import exactly, unknown_size
from torchpit.facts.dtypes import Category
from torchpit.facts.heap import Value
from torchpit.facts.layouts import CONTIGUOUS
from torchpit.facts.sequences import List, Many, Tuple, index_parts
from torchpit.facts.shapes import OpenShape
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import NONE, Const, Slice, Unknown, integer, is_number
from torchpit.models.kit.arguments import Arguments, Undecided, known
from torchpit.models.kit.classes import ARRAY, TENSOR
from torchpit.models.kit.conversions import as_dims, as_elements
from torchpit.models.kit.registry import getter, method
from torchpit.models.kit.rows import takes
from torchpit.models.numpy.converting import (
    array_or_scalar,
    as_array,
    by_torch,
    first_array,
    new_array,
    numpy_op,
    stand_in,
)

_ELLIPSIS = Const(...)
# Where each axis of the source lies in a view; None where the view drops it.
AxisMap = Callable[[int], int | None]


def view_of(
    call: LiveCall,
    source: Array,
    like: Tensor | None,
    moved: AxisMap | None,
    flipped: Iterable[int] | None = (),
) -> Array:
    """A view with the shape and layout of `like`, in which the axes `flipped` turn around.

    `moved` is None if all axes stay but their places are not known, and `flipped` if the axes
    that turn are not known.
    """
    facts = source.tensor.facts
    turned = None if flipped is None else frozenset(flipped)
    before = reversal_of(facts.node)
    reversal = _turned(call, _moved(before, moved), turned)
    if before is not None and before.axes is None and turned != frozenset():
        reversal = None  # this flip may undo the earlier one
    layout = like.facts.layout if like and turned == frozenset() else None
    view = new_array(call, like.shape if like else None, facts.dtype, layout, [source])
    if reversal is None:
        return view
    node = call.world.note_op(ReversedView(call.record, facts.node, reversal))
    return Array(Tensor(view.tensor.facts._replace(node=node)))


def _moved(reversal: Reversal | None, moved: AxisMap | None) -> Reversal | None:
    if reversal is None or moved is None:
        return reversal and reversal._replace(axes=None)
    axes = frozenset(new for old in reversal.axes or () if (new := moved(old)) is not None)
    return reversal._replace(axes=axes) if axes else None


def _turned(
    call: LiveCall, before: Reversal | None, axes: frozenset[int] | None
) -> Reversal | None:
    if axes == frozenset():
        return before
    if before is None:
        return Reversal(axes, call.record, call.world.guard)
    if axes is None or before.axes is None:
        return None
    if axes - before.axes:
        kept = axes - before.axes if before.assumptions else before.axes ^ axes
        return Reversal(kept, call.record, call.world.guard)
    return before._replace(axes=before.axes - axes) if before.axes - axes else None


def _step(call: LiveCall, part: Value) -> int | None:
    if not isinstance(part, Slice) or part.step == NONE:
        return 1
    step = dim_of(call.world.single(part.step))
    return step if isinstance(step, int) else None


def _forwards(call: LiveCall, part: Value) -> Value:
    """A slice with as many elements that torch accepts."""
    step = _step(call, part)
    if not isinstance(part, Slice) or (step is not None and step > 0):
        return part
    if step and part.start == part.stop == NONE:
        return Slice(step=Const(-step))
    return Slice(integer(unknown_size()), integer(unknown_size()))


def _is_basic(part: Value) -> bool:
    if isinstance(part, Const) and isinstance(part.value, bool):
        return False
    is_flag = isinstance(part, Unknown) and part.dtype and part.dtype.category is Category.BOOL
    return isinstance(part, Slice) or part in (NONE, _ELLIPSIS) or (is_number(part) and not is_flag)


@numpy_op("__getitem__", "a, index")
def _subscript(a: Arguments) -> Value:
    array, index = first_array(a), a.world.single(a["index"])
    listed = index_parts(index)
    if listed is None:
        raise Undecided
    parts = [a.world.single(part) for part in listed]
    result = (_basic if all(map(_is_basic, parts)) else _picked)(a.call, array, parts)
    facts = result.tensor.facts
    keeps_an_axis = any(isinstance(part, Slice) or part == NONE for part in parts)
    if facts.dtype is None and isinstance(facts.shape, OpenShape) and not keeps_an_axis:
        raise Undecided  # it may be one text or object
    return result if _ELLIPSIS in parts else array_or_scalar(result)


def _basic(call: LiveCall, array: Array, parts: list[Value]) -> Array:
    index = Tuple(_forwards(call, part) for part in parts)
    like = by_torch(call, TENSOR.find("__getitem__"), array.tensor, index)
    steps = [_step(call, part) for part in parts]
    dims = array.tensor.dims
    if None in steps:
        return new_array(
            call, like.shape if like else None, array.tensor.facts.dtype, None, [array]
        )
    is_flipped = any(step is not None and step < 0 for step in steps)
    if dims is None and _ELLIPSIS in parts:
        drops = any(map(is_number, parts))
        return view_of(
            call, array, like, (lambda _: None) if drops else None, None if is_flipped else ()
        )
    places: list[int | None] = []
    flipped, position = [], 0
    used = sum(part not in (NONE, _ELLIPSIS) for part in parts)
    for part, step in zip(parts, steps, strict=True):
        count = len(dims or ()) - used if part == _ELLIPSIS else int(not is_number(part))
        if part != NONE:
            places += [None] if is_number(part) else range(position, position + count)
        flipped += [position] if step is not None and step < 0 else []
        position += count

    def moved(axis: int) -> int | None:
        return places[axis] if axis < len(places) else position + axis - len(places)

    # With no axis dropped, a reversal survives even if its axis is not known.
    before = reversal_of(array.tensor.facts.node)
    is_lost = before is not None and before.axes is None and None not in places
    return view_of(call, array, like, None if is_lost else moved, flipped)


def _picked(call: LiveCall, array: Array, parts: list[Value]) -> Array:
    def for_torch(part: Value) -> Value:
        if isinstance(part, (Array, List)):
            chosen = as_array(call, part)
            return stand_in(call, chosen, chosen.tensor.facts.dtype)
        return _forwards(call, part)

    picks = [i for i, part in enumerate(parts) if not isinstance(part, Slice) and part != _ELLIPSIS]
    like = None
    # NumPy counts ints among the picking indices, and moves scattered ones to the front.
    if picks[-1] - picks[0] < len(picks) and NONE not in parts:
        index = Tuple(map(for_torch, parts))
        like = by_torch(call, TENSOR.find("__getitem__"), stand_in(call, array), index)
    facts = array.tensor.facts
    rows = parts[0].tensor.facts.layout if isinstance(parts[0], Array) else None
    is_plain = len(parts) == 1 and facts.layout == rows == CONTIGUOUS
    if any(isinstance(part, (Tensor, Tuple)) for part in parts):
        like = None  # a tensor of one element counts as an int
    return new_array(
        call, like.shape if like else None, facts.dtype, CONTIGUOUS if is_plain else None, [array]
    )


@method(ARRAY, "__iter__")
def _rows(call: LiveCall) -> Value:
    def row() -> Value:
        return call.machine.item(call.args[0], integer(unknown_size(minimum=0)), call)

    size = dim_of(call.run_method(call.args[0], "__len__"))
    count = unknown_size() if size is None else exactly(size)
    if isinstance(count, int) and count <= 4:
        return Tuple(row() for _ in range(count))
    return Tuple([Many((row(),), (row(),), count)])


def _permuted(a: Arguments, array: Array, order: list[int]) -> Value:
    if sorted(order) != list(range(len(order))):
        raise Undecided
    like = by_torch(a.call, "permute", array.tensor, Tuple(map(Const, order)))
    before = reversal_of(array.tensor.facts.node)
    is_placed = before is not None and before.axes is not None and max(before.axes) < len(order)
    return view_of(a.call, array, like, order.index if is_placed else None)


def _rank(array: Array) -> int:
    if array.tensor.dims is None:
        raise Undecided
    return len(array.tensor.dims)


@numpy_op("np.transpose", "a, axes=None")
@numpy_op(".transpose", "a, *axes")
def _transpose(a: Arguments) -> Value:
    array = first_array(a)
    if a["axes"] != NONE and as_elements(a.world, a["axes"]) != ():
        axes = [known(axis) for axis in a.dims("axes")]
        return _permuted(a, array, [axis % len(axes) for axis in axes])
    if array.tensor.dims is None:
        return view_of(a.call, array, None, None)
    return _permuted(a, array, list(range(_rank(array)))[::-1])


getter(ARRAY, "T")(takes("a, axes=None")(_transpose))


def _like_torch(names: str, op: str, signature: str) -> None:
    @numpy_op(names, f"a, {signature}")
    def apply(a: Arguments) -> Value:
        array = first_array(a)
        rest = [value for name, value in a.values.items() if name != "a" and value != NONE]
        return view_of(a.call, array, by_torch(a.call, op, array.tensor, *rest), None)


_like_torch("swapaxes", "transpose", "axis1, axis2")
_like_torch("np.moveaxis", "movedim", "source, destination")


@numpy_op("np.expand_dims", "a, axis")
def _expand(a: Arguments) -> Value:
    array = as_array(a.call, a["a"])
    like = by_torch(a.call, "unsqueeze", array.tensor, Const(a.integer("axis")))
    return view_of(a.call, array, like, None)


def _flip(names: str, signature: str, axes_of: Callable[[Arguments], Value]) -> None:
    @numpy_op(names, signature)
    def apply(a: Arguments) -> Value:
        array, written = as_array(a.call, a["m"]), axes_of(a)
        dims, listed = array.tensor.dims, as_dims(a.world, written)
        axes = [axis for axis in listed or () if isinstance(axis, int)]
        flipped: list[int] | None = None
        if dims is not None and (written == NONE or (axes and len(axes) == len(listed or ()))):
            flipped = [axis % max(len(dims), 1) for axis in axes or range(len(dims))]
        elif axes and len(axes) == len(listed or ()) and min(axes) >= 0:
            flipped = axes
        elif listed is None and written != NONE:  # perhaps no axis at all
            return new_array(a.call, array.tensor.shape, array.tensor.facts.dtype, None, [array])
        return view_of(a.call, array, array.tensor, lambda axis: axis, flipped)


_flip("np.flip", "m, axis=None", lambda a: a["axis"])
_flip("np.flipud", "m", lambda _: Const(0))
_flip("np.fliplr", "m", lambda _: Const(1))


@numpy_op("np.rot90", "m, k=1, axes=(0, 1)")
def _rotate(a: Arguments) -> Value:
    array, turns, axes = as_array(a.call, a["m"]), exactly(a.dim("k")), a.dims("axes")
    dims = array.tensor.dims
    if not isinstance(turns, int) or axes != (0, 1):
        shape = dims and tuple(unknown_size() for _ in dims)
        return new_array(a.call, shape, array.tensor.facts.dtype, None, [array])
    flipped = [(), (1,), (0, 1), (0,)][turns % 4]
    turned = view_of(a.call, array, array.tensor, lambda axis: axis, flipped)
    if turns % 2 == 0:
        return turned
    like = by_torch(a.call, "transpose", turned.tensor, Const(0), Const(1))
    return view_of(a.call, turned, like, lambda axis: 1 - axis if axis < 2 else axis)
