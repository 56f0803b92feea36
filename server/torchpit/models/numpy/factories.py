"""New arrays, copies and casts."""

from __future__ import annotations

from torchpit.engine.joins import dim_of
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import Dim, exactly, unknown_size
from torchpit.facts.dtypes import DType
from torchpit.facts.heap import Value
from torchpit.facts.layouts import CONTIGUOUS, Layout
from torchpit.facts.objects import Instance
from torchpit.facts.sequences import List, Tuple
from torchpit.facts.shapes import Shape
from torchpit.facts.tensors import Array
from torchpit.facts.values import FALSE, NONE, TRUE, Const, Unknown, is_number
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.broadcasting import preserved_layout
from torchpit.models.kit.conversions import as_dims, as_elements
from torchpit.models.kit.registry import define, native
from torchpit.models.kit.rows import attempt, takes
from torchpit.models.numpy.converting import as_array, new_array, numpy_op
from torchpit.models.numpy.dtypes import (
    DESCRIBED,
    DTYPE_OF_NAME,
    NUMPY_DTYPE,
    SCALAR_TYPES,
    as_numpy_dtype,
    result_type,
    scalar,
)

define("np.newaxis", NONE)
define("np.nan", Const(float("nan")))


def asked_dtype(a: Arguments, default: DType | None) -> DType | None:
    return as_numpy_dtype(a.world, a["dtype"], default)


def asked_shape(a: Arguments, name: str) -> Shape | None:
    return as_dims(a.world, a[name])


def kept_layout(a: Arguments, array: Array) -> Layout | None:
    """The layout of a copy that keeps the order of the axes in memory."""
    return attempt(lambda: preserved_layout(a, array.tensor), None)


def copied(a: Arguments, array: Array, dtype: DType | None) -> Array:
    return new_array(a.call, array.tensor.shape, dtype, kept_layout(a, array), [array])


def dtype_value(call: LiveCall, dtype: DType | None) -> Value:
    described = Instance(NUMPY_DTYPE, call.record)
    described.slots[DESCRIBED] = Const(dtype) if dtype else Unknown("a dtype")
    return described


def _scalar_type(name: str, dtype: DType) -> None:
    @takes("value=0")
    def convert(a: Arguments) -> Value:
        value = a.world.single(a["value"])
        if is_number(value):
            return scalar(dtype)
        if not isinstance(value, (Array, List, Tuple)):
            raise Undecided
        return copied(a, as_array(a.call, value), dtype)

    constructor = native(name, convert)
    SCALAR_TYPES[constructor] = dtype
    define(f"np.{name}", constructor)


for _name, _dtype in DTYPE_OF_NAME.items():
    _scalar_type(_name, _dtype)

numpy_op("np.dtype", "dtype")(lambda a: dtype_value(a.call, asked_dtype(a, DType.float64)))


@numpy_op("np.array np.copy", "object, dtype=None, *, copy=True")
def _array(a: Arguments) -> Value:
    array = as_array(a.call, a["object"])
    dtype = asked_dtype(a, array.tensor.facts.dtype)
    return copied(a, array, dtype) if a["copy"] == TRUE else _cast_if_needed(a, array, dtype)


def _cast_if_needed(a: Arguments, array: Array, dtype: DType | None) -> Array:
    own = array.tensor.facts
    if a["dtype"] == NONE or (dtype is not None and dtype == own.dtype):
        return array
    if dtype is not None and own.dtype is not None:
        return copied(a, array, dtype)
    layout = CONTIGUOUS if own.layout == CONTIGUOUS else None
    return new_array(a.call, own.shape, dtype, layout, [array])


@numpy_op("np.asarray np.asanyarray", "a, dtype=None")
def _as_array(a: Arguments) -> Value:
    array = as_array(a.call, a["a"])
    return _cast_if_needed(a, array, asked_dtype(a, None))


@numpy_op(".astype", "a, dtype, *, copy=True")
def _as_type(a: Arguments) -> Value:
    array, dtype = as_array(a.call, a["a"]), asked_dtype(a, None)
    return copied(a, array, dtype) if a["copy"] == TRUE else _cast_if_needed(a, array, dtype)


@numpy_op("np.ascontiguousarray", "a, dtype=None")
def _contiguous(a: Arguments) -> Value:
    array = as_array(a.call, a["a"])
    dtype = asked_dtype(a, array.tensor.facts.dtype)
    return new_array(a.call, array.tensor.shape or (1,), dtype, sources=[array])


@numpy_op(".copy", "a")
def _copy(a: Arguments) -> Value:
    array = as_array(a.call, a["a"])
    return new_array(a.call, array.tensor.shape, array.tensor.facts.dtype, sources=[array])


@numpy_op("np.zeros np.ones np.empty", "shape, dtype=None")
def _of_shape(a: Arguments) -> Value:
    return new_array(a.call, asked_shape(a, "shape"), asked_dtype(a, DType.float64))


@numpy_op("np.full", "shape, fill_value, dtype=None")
def _full(a: Arguments) -> Value:
    dtype = asked_dtype(a, as_array(a.call, a["fill_value"]).tensor.facts.dtype)
    return new_array(a.call, asked_shape(a, "shape"), dtype)


@numpy_op("np.zeros_like np.ones_like np.empty_like", "a, dtype=None")
@numpy_op("np.full_like", "a, fill_value, dtype=None")
def _like(a: Arguments) -> Value:
    array = as_array(a.call, a["a"])
    return copied(a, array, asked_dtype(a, array.tensor.facts.dtype))


@numpy_op("np.eye", "N, M=None, k=0, dtype=None")
@numpy_op("np.identity", "N, dtype=None")
def _eye(a: Arguments) -> Value:
    shape = a.dim("N"), a.dim("M" if a.given("M") else "N")
    return new_array(a.call, shape, asked_dtype(a, DType.float64))


@numpy_op("np.arange", "*bounds, dtype=None")
def _arange(a: Arguments) -> Value:
    bounds = [a.world.single(bound) for bound in as_elements(a.world, a["bounds"]) or ()]
    dtype = result_type(bounds) if bounds and all(map(is_number, bounds)) else None
    count = _count_in_range([dim_of(bound) for bound in bounds])
    return new_array(a.call, (count,), asked_dtype(a, dtype if dtype in _WIDEST else None))


_WIDEST = (DType.int64, DType.float64)


def _count_in_range(bounds: list[Dim | None]) -> Dim:
    dims = [bound for bound in bounds if bound is not None]
    if not 0 < len(dims) == len(bounds) <= 3 or dims[2:] == [0]:
        return unknown_size()
    numbers = [number for number in map(exactly, dims) if isinstance(number, int)]
    if len(numbers) == len(dims):
        start, stop, step = [0, *numbers, 1] if len(numbers) == 1 else [*numbers, 1][:3]
        return max(0, -((start - stop) // step))
    return dims[0] if len(dims) == 1 else dims[1] - dims[0] if len(dims) == 2 else unknown_size()


@numpy_op("np.linspace np.logspace", "start, stop, num=50, endpoint=True, *, dtype=None")
def _spaced(a: Arguments) -> Value:
    ends = [a.world.single(a[name]) for name in ("start", "stop")]
    if not all(map(is_number, ends)):
        raise Undecided
    is_narrow = any(isinstance(end, Unknown) and end.dtype not in _WIDEST for end in ends)
    return new_array(a.call, (a.dim("num"),), asked_dtype(a, None if is_narrow else DType.float64))


@numpy_op("np.loadtxt np.genfromtxt", "fname, dtype='float64', *args, unpack=False, **kwargs")
def _read_text(a: Arguments) -> Value:
    if "names" in a.call.kwargs or a["unpack"] != FALSE:
        raise Undecided
    return new_array(a.call, None, asked_dtype(a, None), None)


@numpy_op("np.fromfile np.frombuffer", "source, dtype='float64', *args, **kwargs")
def _read_bytes(a: Arguments) -> Value:
    return new_array(a.call, (unknown_size(),), asked_dtype(a, None))


@numpy_op("np.load", "file, *args, **kwargs")
def _load(a: Arguments) -> Value:
    """An archive is no array."""
    if not str(a.constant("file")).endswith(".npy"):
        raise Undecided
    return new_array(a.call, None, None, None)
