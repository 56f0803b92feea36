"""Sizes of arrays, and the functions that reshape, join and repeat them."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import unknown_size
from torchpit.facts.heap import Value
from torchpit.facts.layouts import CONTIGUOUS
from torchpit.facts.sequences import Items, List, Many, Optional, Tuple, samples
from torchpit.facts.shapes import OpenShape, Shape, unknown_dims
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import NONE, Const, Unknown, is_number
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.classes import ARRAY
from torchpit.models.kit.conversions import as_dims, as_elements, size_tuple
from torchpit.models.kit.registry import getter, method
from torchpit.models.kit.results import change_facts
from torchpit.models.kit.rows import attempt
from torchpit.models.numpy.converting import (
    as_array,
    check_tensors_in,
    first_array,
    new_array,
    numpy_op,
    shape_by_torch,
    stand_in,
)
from torchpit.models.numpy.dtypes import result_type
from torchpit.models.numpy.factories import dtype_value


def _tensor_of(call: LiveCall) -> Tensor:
    return as_array(call, call.argument(0)).tensor


def _forget_shape(call: LiveCall) -> Value:
    tensor = _tensor_of(call)
    change_facts(call, tensor, tensor.facts._replace(shape=OpenShape(), layout=None))
    return NONE


@getter(ARRAY, "shape", _forget_shape)
def _shape(call: LiveCall) -> Value:
    shape = call.machine.attribute(_tensor_of(call), "shape", call)
    return Tuple(shape.items) if isinstance(shape, Tuple) else shape


getter(ARRAY, "ndim")(lambda call: call.run_method(_tensor_of(call), "dim"))
getter(ARRAY, "size")(lambda call: call.run_method(_tensor_of(call), "numel"))
getter(ARRAY, "dtype")(lambda call: dtype_value(call, _tensor_of(call).facts.dtype))
method(ARRAY, "resize")(_forget_shape)
method(ARRAY, "fill sort tofile")(lambda _: NONE)
method(ARRAY, "tolist tobytes nonzero")(lambda _: Unknown("an array's elements"))
method(ARRAY, "item")(lambda _: Unknown("an array's element"))


@method(ARRAY, "__len__")
def _length(call: LiveCall) -> Value:
    with call.world.hypothetically():
        return call.run_method(_tensor_of(call), "__len__")


def _reshaped(a: Arguments, array: Array, shape: Shape | None) -> Array:
    """It may be a view of a strided array, or a copy."""
    facts = array.tensor.facts
    layout = CONTIGUOUS if facts.layout == CONTIGUOUS else None
    return new_array(a.call, shape, facts.dtype, layout, [array])


@numpy_op("np.reshape", "a, shape")
@numpy_op(".reshape", "a, *shape")
def _reshape(a: Arguments) -> Value:
    array, dims = first_array(a), attempt(lambda: a.dims("shape"), None)
    if dims is None:
        return _reshaped(a, array, None)
    shape = shape_by_torch(a.call, "reshape", stand_in(a.call, array), size_tuple(dims))
    return _reshaped(a, array, shape)


@numpy_op(".flatten ravel", "a")
def _flatten(a: Arguments) -> Value:
    array = first_array(a)
    shape = shape_by_torch(a.call, "reshape", stand_in(a.call, array), Const(-1))
    return new_array(a.call, shape, array.tensor.facts.dtype, sources=[array])


@numpy_op("squeeze", "a, axis=None")
def _squeeze(a: Arguments) -> Value:
    array, axes = first_array(a), [a["axis"]] if a.given("axis") else []
    return _reshaped(a, array, shape_by_torch(a.call, "squeeze", stand_in(a.call, array), *axes))


def _mapped(items: Items, convert: Callable[[Value], Value]) -> Items:
    def one(item: Value | Many | Optional) -> Value | Many | Optional:
        if isinstance(item, Many):
            return Many(_mapped(item.first, convert), _mapped(item.later, convert), item.length)
        if isinstance(item, Optional):
            then, otherwise = _mapped(item.then, convert), _mapped(item.otherwise, convert)
            return item._replace(then=then, otherwise=otherwise)
        return convert(item)

    return tuple(map(one, items))


def _joining(name: str, op: str, has_axis: bool) -> None:
    @numpy_op(f"np.{name}", "arrays, axis=0" if has_axis else "arrays")
    def join(a: Arguments) -> Value:
        call = a.call
        check_tensors_in(call, a["arrays"])
        with a.world.hypothetically():
            items = _mapped(call.machine.items(a["arrays"], call), lambda v: as_array(call, v))
        arrays = [array for array in samples(items) if isinstance(array, Array)]
        if not arrays or a.values.get("axis") == NONE:
            raise Undecided
        tensors = List(_mapped(items, lambda array: stand_in(call, as_array(call, array))))
        shape = shape_by_torch(call, op, tensors, *([a["axis"]] if has_axis else []))
        is_plain = all(array.tensor.facts.layout == CONTIGUOUS for array in arrays)
        return new_array(call, shape, result_type(arrays), CONTIGUOUS if is_plain else None, arrays)


_joining("concatenate", "cat", True)
_joining("stack", "stack", True)
for _name in ("vstack", "hstack", "dstack", "column_stack"):
    _joining(_name, _name, False)


@numpy_op("np.tile", "A, reps")
def _tile(a: Arguments) -> Value:
    if isinstance(a["A"], Tensor):
        raise Undecided
    array = as_array(a.call, a["A"])
    shape = shape_by_torch(a.call, "tile", stand_in(a.call, array), size_tuple(a.dims("reps")))
    return _reshaped(a, array, shape)


@numpy_op("repeat", "a, repeats, axis=None")
def _repeat(a: Arguments) -> Value:
    array = first_array(a)
    dims, dtype = array.tensor.dims, array.tensor.facts.dtype
    if dims is None or not a.given("axis"):
        return new_array(a.call, None if a.given("axis") else unknown_dims(1), dtype)
    axis = a.axis("axis", len(dims))
    size = dims[axis] * a.dim("repeats") if dims and is_number(a["repeats"]) else unknown_size()
    return new_array(a.call, (*dims[:axis], size, *dims[axis + 1 :]), dtype, sources=[array])


@numpy_op("np.pad", "array, pad_width, mode='constant', **kwargs")
def _pad(a: Arguments) -> Value:
    array = as_array(a.call, a["array"])
    dims = array.tensor.dims
    if dims is None:
        return _reshaped(a, array, None)
    rows = as_elements(a.world, a["pad_width"]) or (NONE,)
    is_nested = not any(map(is_number, rows)) and len(rows) == len(dims) and NONE not in rows
    widths = [
        as_dims(a.world, row) for row in (rows if is_nested else [a["pad_width"]] * len(dims))
    ]
    if not is_nested and not all(is_number(row) or row == NONE for row in rows):
        widths = [None] * len(dims)
    padded = (d + w[0] + w[-1] if w else unknown_size() for d, w in zip(dims, widths, strict=True))
    return _reshaped(a, array, tuple(padded))


@numpy_op("np.roll", "a, shift, axis=None")
@numpy_op("np.triu np.tril", "a, k=0")
def _same_shape(a: Arguments) -> Value:
    array = first_array(a)
    if "k" in a.values and len(array.tensor.dims or ()) < 2:
        raise Undecided
    return _reshaped(a, array, array.tensor.shape)
