"""Elementwise maths on one tensor."""

from __future__ import annotations

from torchpit.facts.dtypes import Category, DType
from torchpit.facts.events.ops import Logarithm
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.choices import (
    DTypeChoice,
    SavesChoice,
    floating,
    promoted_to_float,
    real_part,
    same_dtype,
    saves,
    saves_nothing,
)
from torchpit.models.kit.rows import Recipe, op

UNARY = "input:T"
TO_BOOL = choices.always(DType.bool)


def pointwise(dtype: DTypeChoice, saved: SavesChoice | None) -> Recipe:
    """With nothing for `saved`, the op has no gradient."""
    return Recipe(
        choices.broadcast_shape,
        dtype,
        choices.elementwise,
        saved or saves_nothing,
        is_differentiable=saved is not None,
    )


def with_in_place(names: str) -> str:
    """Adds the in-place twin of each plain name."""
    plain = [name for name in names.split() if "." not in name and "__" not in name]
    return " ".join([names, *(f"{name}_" for name in plain)])


def family(rows: str, signature: str, recipe: Recipe) -> None:
    """Ops that differ only in name, separated by commas. `special.x` is `torch.special.x`."""
    for names in rows.replace("special.", "torch.special.").split(","):
        op(with_in_place(names), signature, recipe)


def _magnitude(a: Arguments) -> DType | None:
    return real_part(same_dtype(a))


def _noted_logarithm(a: Arguments) -> DType | None:
    facts = a.input.facts
    a.world.emit(Logarithm(a.record, facts, bool(facts.storage.writes) or facts.storage.is_exposed))
    return promoted_to_float(a)


def _same_if_integral(a: Arguments) -> DType | None:
    dtype = same_dtype(a)
    if dtype is not None and dtype.category >= Category.FLOAT:
        a.fail()
    return dtype


family(
    "exp, exp2 special.exp2, expm1 special.expm1, sqrt, rsqrt, reciprocal, tan,"
    "sigmoid F.sigmoid special.expit, tanh F.tanh",
    UNARY,
    pointwise(promoted_to_float, saves("output")),
)
family("log, log2, log10", UNARY, pointwise(_noted_logarithm, saves("input")))
family(
    "log1p special.log1p, sin, cos, sinh, cosh, asin arcsin, acos arccos,"
    "atan arctan, sinc special.sinc, i0 special.i0, erfinv special.erfinv,"
    "erf special.erf, erfc special.erfc, lgamma special.gammaln, special.entr,"
    "digamma special.digamma special.psi",
    UNARY,
    pointwise(promoted_to_float, saves("input")),
)
family(
    "asinh arcsinh, acosh arccosh, atanh arctanh",
    UNARY,
    pointwise(promoted_to_float, saves("input"))._replace(saves_in_place=choices.saves_unknown),
)
op(
    "torch.polygamma torch.special.polygamma",
    "n, input:T",
    pointwise(promoted_to_float, saves("input")),
)
family(
    "mvlgamma special.multigammaln",
    "input:T, p",
    pointwise(promoted_to_float, saves("input"))._replace(layout=choices.contiguous_if_inputs_are),
)
family(
    "special.erfcx, special.i0e, special.i1, special.i1e, special.log_ndtr",
    UNARY,
    pointwise(promoted_to_float, saves("input", "output")),
)
family("special.ndtri", UNARY, pointwise(promoted_to_float, saves("output")))
family("special.ndtr", UNARY, pointwise(promoted_to_float, saves(private=True)))
family("deg2rad, rad2deg", UNARY, pointwise(promoted_to_float, saves_nothing))
family("logit special.logit", "input:T, eps=None", pointwise(promoted_to_float, saves("input")))
family(
    "neg negative __neg__, ceil, floor, trunc fix, sign",
    UNARY,
    pointwise(same_dtype, saves_nothing),
)
family("frac", UNARY, pointwise(floating, saves_nothing))
family("sgn", UNARY, pointwise(same_dtype, saves("input", "output")))
family("round special.round", "input:T, *, decimals=0", pointwise(same_dtype, saves_nothing))
family("abs absolute __abs__", UNARY, pointwise(_magnitude, saves("input")))
family("square", UNARY, pointwise(choices.promoted_with_integer, saves("input")))
family(
    "nan_to_num",
    "input:T, nan=0.0, posinf=None, neginf=None",
    pointwise(same_dtype, saves("input")),
)
family("bitwise_not __invert__", UNARY, pointwise(_same_if_integral, None))
family("logical_not", UNARY, pointwise(TO_BOOL, None))
for _name in ("isnan", "isinf", "isfinite", "isposinf", "isneginf", "isreal", "signbit"):
    op(_name, UNARY, pointwise(TO_BOOL, None))
op("angle", UNARY, pointwise(lambda a: real_part(promoted_to_float(a)), saves("input")))
op("positive __pos__", UNARY, lambda a: a.input)
