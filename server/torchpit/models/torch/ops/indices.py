"""What torch demands of an index."""

from __future__ import annotations

from torchpit.facts.assumptions import SOME_DRAWS, Assumptions, only_if
from torchpit.facts.bounds import Reach
from torchpit.facts.dims import Dim, is_greater, settings_behind, usually
from torchpit.facts.dtypes import DType
from torchpit.facts.faults.positions import IndexIsNotInteger, IndexOutOfRange
from torchpit.facts.shapes import known_tail
from torchpit.facts.tensors import Tensor
from torchpit.models.kit.arguments import Arguments
from torchpit.models.torch.ops.axes import size_at

INDEX_DTYPES = (DType.int64, DType.int32)


def _outside(value: Dim, size: Dim, wraps: bool) -> Assumptions | None:
    """The defaults under which `value` is no position on an axis, or None if it may be one."""
    for defaults, (v, n) in (
        ((), (value, size)),
        (settings_behind(value, size), (usually(value), usually(size))),
    ):
        if is_greater(v + 1, n) or is_greater(-n if wraps else 0, v):
            return defaults
    return None


def check_position(a: Arguments, axis: int, size: Dim, value: Dim) -> None:
    """`value` may count from the end of the input's axis."""
    # An index that is not known is at least 1 in a loop's later pass, which may never run.
    is_later = any(one.index for one in a.world.passes)
    if is_later and isinstance(usually(size), int) and not isinstance(usually(value), int):
        return
    defaults = _outside(value, size, wraps=True)
    if defaults is not None:
        a.fail(IndexOutOfRange(a.record, a.input.facts, axis, size, value), defaults)


def check_bounds(a: Arguments, index: Tensor, axis: int, size: Dim, *, wraps: bool) -> None:
    bounds = index.facts.bounds
    if bounds is None or 0 in (*known_tail(index.shape), *known_tail(a.input.shape)):
        return
    is_wholly_past = is_greater(usually(bounds.low + 1), usually(size))
    if bounds.reach is Reach.UNKNOWN and not is_wholly_past:
        return
    for value in (bounds.high, bounds.low):
        defaults = _outside(value, size, wraps)
        if defaults is not None:
            fault = IndexOutOfRange(a.record, a.input.facts, axis, size, value, index.facts, bounds)
            is_reached = bounds.reach is Reach.SURELY or is_wholly_past
            fault.assumptions = defaults + only_if(not is_reached, SOME_DRAWS)
            a.world.emit(fault)
            return


def check_index_dtype(a: Arguments, index: Tensor) -> None:
    dtype = index.facts.dtype
    a.note_check(IndexIsNotInteger, dtype in INDEX_DTYPES)
    if dtype is not None and dtype not in INDEX_DTYPES and 0 not in known_tail(index.shape):
        a.fail(IndexIsNotInteger(a.record, index.facts))


def check_index(a: Arguments, index: Tensor, axis: int | None, *, wraps: bool) -> None:
    """`index` holds positions on an axis of the input. With `wraps` they may be negative."""
    check_index_dtype(a, index)
    if axis is not None:
        check_bounds(a, index, axis, size_at(a, a.input.shape, axis), wraps=wraps)
