"""Ops that fold axes away."""

from __future__ import annotations

from torchpit.domain.dtypes import Category, DType
from torchpit.domain.shapes import Shape
from torchpit.domain.values import NONE
from torchpit.library.arguments import Arguments
from torchpit.library.choices import saves_nothing
from torchpit.library.conversions import as_dtype
from torchpit.library.rows import Recipe, op


def reduced_shape(a: Arguments) -> Shape:
    if not a.given("dim") and not a.flag("keepdim"):
        return ()
    dims = a.shape()
    axes = (a.given("dim") and a.axes("dim", len(dims))) or range(len(dims))
    if a.flag("keepdim"):
        return tuple(1 if axis in axes else dim for axis, dim in enumerate(dims))
    return tuple(dim for axis, dim in enumerate(dims) if axis not in axes)


def _accumulated_dtype(a: Arguments) -> DType | None:
    if a["dtype"] != NONE:
        return as_dtype(a.world, a["dtype"])
    dtype = a.input.facts.dtype
    return DType.int64 if dtype is not None and dtype.category < Category.FLOAT else dtype


for _name in ("sum", "mean"):
    op(
        _name,
        "input:T, dim=None, keepdim=False, *, dtype=None",
        Recipe(reduced_shape, _accumulated_dtype, saves=saves_nothing),
    )
