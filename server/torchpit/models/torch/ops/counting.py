"""Ops that count, encode or look up values."""

from __future__ import annotations

from torchpit.facts.assumptions import SOME_DRAWS, only_if
from torchpit.facts.bounds import Reach
from torchpit.facts.dims import Dim, exactly, is_greater, settings_behind, unknown_size, usually
from torchpit.facts.dtypes import DType
from torchpit.facts.faults.arguments import ClassOutsideOneHot
from torchpit.facts.faults.dtypes import ClassesAreNotLong
from torchpit.facts.heap import Value
from torchpit.facts.sequences import Tuple
from torchpit.facts.shapes import OpenShape, Shape
from torchpit.facts.values import is_number
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.rows import Body, Recipe, compute, op
from torchpit.models.torch.ops.along import size_along
from torchpit.models.torch.ops.axes import axis_or_none, replace_axis

_INDICES = Recipe(dtype=choices.always(DType.int64), is_differentiable=False)


def _highest_plus_one(a: Arguments) -> Dim:
    bounds = a.input.facts.bounds
    return bounds.high + 1 if bounds and bounds.reach is Reach.SURELY else unknown_size()


def _require_classes_below(a: Arguments, count: Dim) -> None:
    bounds = a.input.facts.bounds
    if bounds is None or 0 in (a.input.dims or ()):
        return
    # Where the ends may not be attained, only a range that lies wholly outside is a fault.
    is_loose = bounds.reach is Reach.UNKNOWN
    low, high = (bounds.high, bounds.low) if is_loose else (bounds.low, bounds.high)
    for value, excess in ((low, -low), (high, high - count + 1)):
        if is_greater(usually(excess), 0):
            fault = ClassOutsideOneHot(a.record, a.input.facts, bounds, value, count)
            fault.assumptions = only_if(bounds.reach is Reach.BY_CHANCE, SOME_DRAWS)
            a.fail(fault, () if is_greater(excess, 0) else settings_behind(excess))


def _one_hot_shape(a: Arguments) -> Shape:
    if a.input.facts.dtype not in (None, DType.int64):
        a.fail(ClassesAreNotLong(a.record, a.input.facts))
    count, shape = a.dim("num_classes"), a.input.shape
    if usually(count) == -1:
        count = _highest_plus_one(a) if exactly(count) == -1 else unknown_size()
    _require_classes_below(a, count)
    return OpenShape((*shape.tail, count)) if isinstance(shape, OpenShape) else (*shape, count)


op("F.one_hot", "tensor:I, num_classes=-1", _INDICES._replace(shape=_one_hot_shape))


def _bincount_dtype(a: Arguments) -> DType | None:
    if not a.given("weights"):
        return DType.int64
    dtype = a.tensor("weights").facts.dtype
    return dtype if dtype in (None, DType.float32) else DType.float64


op(
    "bincount",
    "input:I, weights:I=None, minlength=0",
    Recipe(lambda _: (unknown_size(minimum=0),), _bincount_dtype, is_differentiable=False),
)
op(
    "histc",
    "input:T, bins=100, min=0, max=0",
    Recipe(lambda a: (a.dim("bins"),), saves=choices.saves_unknown),
)


def _unique(name: str) -> Body:
    def body(a: Arguments) -> Value:
        count, is_flat = unknown_size(minimum=0), not a.given("dim")
        shape = (count,) if is_flat else replace_axis(a, a.input.shape, axis_or_none(a), count)
        is_first = is_flat or axis_or_none(a) == 0
        layout = choices.contiguous if is_first else choices.contiguous_if_flat
        results = [compute(a, name, Recipe(lambda _: shape, layout=layout))]
        if a.flag("return_inverse"):
            inverse = choices.same_shape if is_flat else lambda a: (size_along(a),)
            results.append(compute(a, name, _INDICES._replace(shape=inverse)))
        if a.flag("return_counts"):
            results.append(compute(a, name, _INDICES._replace(shape=lambda _: (count,))))
        return results[0] if len(results) == 1 else Tuple(results)

    return body


_EXTRAS = "return_inverse=False, return_counts=False, dim=None"
op("unique", f"input:T, sorted=True, {_EXTRAS}", _unique("unique"))
op("unique_consecutive", f"input:T, {_EXTRAS}", _unique("unique_consecutive"))


def _shape_of(name: str) -> choices.ShapeChoice:
    return lambda a: () if is_number(a[name]) else a.tensor(name).shape


def _position_dtype(a: Arguments) -> DType:
    return DType.int32 if a.flag("out_int32") else DType.int64


_POSITIONS = Recipe(_shape_of("input"), _position_dtype, is_differentiable=False)
op("torch.bucketize", "input:S, boundaries:T, *, out_int32=False, right=False", _POSITIONS)
op(
    "torch.searchsorted",
    "sorted_sequence:T, input:S, *, out_int32=False, right=False, side=None, sorter=None",
    _POSITIONS,
)
op(
    "torch.isin",
    "elements:S, test_elements:S, *, assume_unique=False, invert=False",
    Recipe(_shape_of("elements"), choices.always(DType.bool), is_differentiable=False),
)


def _matrix_shape(a: Arguments) -> Shape:
    if a.input.dims is not None and len(a.input.dims) < 2:
        a.fail()
    return a.input.shape


for _name in ("tril", "triu"):
    op(
        f"{_name} .{_name}_",
        "input:T, diagonal=0",
        Recipe(_matrix_shape, saves=choices.saves_nothing),
    )
