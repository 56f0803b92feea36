"""Elementwise arithmetic, comparisons and activations."""

from __future__ import annotations

from torchpit.domain.dtypes import DType
from torchpit.library import choices
from torchpit.library.choices import (
    DTypeChoice,
    SavesChoice,
    promoted,
    promoted_to_float,
    same_dtype,
    saves,
    saves_for,
    saves_nothing,
)
from torchpit.library.rows import Recipe, op


def pointwise(dtype: DTypeChoice, saved: SavesChoice | None) -> Recipe:
    """With nothing for `saved`, the op has no gradient."""
    return Recipe(
        choices.broadcast_shape,
        dtype,
        choices.elementwise,
        saved or saves_nothing,
        is_differentiable=saved is not None,
    )


_UNARY, _BINARY = "input:T", "input:S, other:S"

op(
    "add .add_ __add__ __radd__ __iadd__",
    f"{_BINARY}, *, alpha=1",
    pointwise(promoted, saves_nothing),
)
op(
    "sub .sub_ __sub__ __rsub__ __isub__",
    f"{_BINARY}, *, alpha=1",
    pointwise(promoted, saves_nothing),
)
op(
    "mul .mul_ __mul__ __rmul__ __imul__",
    _BINARY,
    pointwise(promoted, saves_for(input="other", other="input")),
)
op(
    "div .div_ __truediv__ __rtruediv__ __itruediv__",
    _BINARY,
    pointwise(promoted_to_float, saves_for(input="other", other="input other")),
)
op(
    "pow .pow_ __pow__ __rpow__ __ipow__",
    "input:S, exponent:S",
    pointwise(promoted, saves("input", private=True)),
)
op("neg neg_ __neg__", _UNARY, pointwise(same_dtype, saves_nothing))
op("abs abs_ __abs__", _UNARY, pointwise(same_dtype, saves("input")))

for _name in ("exp", "sqrt", "rsqrt", "sigmoid", "tanh"):
    op(f"{_name} {_name}_", _UNARY, pointwise(promoted_to_float, saves("output")))
for _name in ("log", "sin", "cos"):
    op(f"{_name} {_name}_", _UNARY, pointwise(promoted_to_float, saves("input")))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    op(f"{_name} __{_name}__", _BINARY, pointwise(choices.always(DType.bool), None))

op("relu relu_ F.relu F.relu_", "input:T, inplace=False", pointwise(same_dtype, saves("output")))
