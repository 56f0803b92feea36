"""What torch demands of an index."""

from __future__ import annotations

from torchpit.domain.dims import Dim, is_greater, settings_behind, usually
from torchpit.domain.dtypes import DType
from torchpit.domain.faults.positions import IndexIsNotInteger, IndexOutOfRange
from torchpit.domain.shapes import known_tail
from torchpit.domain.tensors import Tensor
from torchpit.library.arguments import Arguments

INDEX_DTYPES = (DType.int64, DType.int32)


def check_position(a: Arguments, axis: int, value: Dim) -> None:
    """`value` may count from the end of the input's axis."""
    size = known_tail(a.input.shape)[axis]
    fault = IndexOutOfRange(a.call, a.input.facts, axis, size, value)
    if _is_outside(value, size):
        a.fail(fault)
    if _is_outside(usually(value), usually(size)):
        a.fail(fault, settings_behind(value, size))


def _is_outside(value: Dim, size: Dim) -> bool:
    return is_greater(value + 1, size) or is_greater(-size, value)


def check_index_dtype(a: Arguments, index: Tensor) -> None:
    dtype = index.facts.dtype
    if dtype is not None and dtype not in INDEX_DTYPES and 0 not in known_tail(index.shape):
        a.fail(IndexIsNotInteger(a.call, index.facts))


def check_index(a: Arguments, index: Tensor, axis: int | None, *, wraps: bool) -> None:
    """`index` holds positions on an axis of the input. With `wraps` they may be negative."""
    check_index_dtype(a, index)
    if axis is not None and a.input.dims is not None:
        a.wrap_axis(axis, len(a.input.dims))
