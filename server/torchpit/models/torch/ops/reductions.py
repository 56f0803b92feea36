"""Ops that fold axes away, or accumulate along one."""

from __future__ import annotations

from torchpit.facts.dims import product
from torchpit.facts.dtypes import Category, DType
from torchpit.facts.heap import Value
from torchpit.facts.layouts import CONTIGUOUS, Layout, strided, strides_in_order
from torchpit.facts.sequences import Tuple
from torchpit.facts.shapes import Shape, known_tail
from torchpit.facts.values import NONE, Const, is_number
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.broadcasting import broadcast
from torchpit.models.kit.choices import DTypeChoice, floating, real_part, saves, saves_nothing
from torchpit.models.kit.conversions import as_dtype
from torchpit.models.kit.edge_sizes import reduce_over
from torchpit.models.kit.results import Saves
from torchpit.models.kit.rows import Body, Recipe, compute, op
from torchpit.models.torch.ops.along import checked_shape, reduced_shape, size_along, with_size

REDUCTION = "input:T, dim=None, keepdim=False"
_TYPED = f"{REDUCTION}, *, dtype=None"
_BOTH = saves("input", "output")


def _unless_given(otherwise: DTypeChoice) -> DTypeChoice:
    return lambda a: otherwise(a) if a["dtype"] == NONE else as_dtype(a.world, a["dtype"])


@_unless_given
def _accumulated(a: Arguments) -> DType | None:
    dtype = a.input.facts.dtype
    is_integral = dtype is not None and dtype.category < Category.FLOAT
    return DType.int64 if is_integral else choices.unless_widened(a, dtype)


def _truth_dtype(a: Arguments) -> DType | None:
    dtype = a.input.facts.dtype
    return dtype if dtype in (DType.uint8, None) else DType.bool


def _real_float(a: Arguments) -> DType | None:
    return real_part(floating(a))


def _averaged_shape(a: Arguments) -> Shape:
    if a["dim"] == NONE:
        reduce_over(a.call, a.input.facts, known_tail(a.input.shape))
    return reduced_shape(a)


op("sum", _TYPED, Recipe(reduced_shape, _accumulated, saves=saves_nothing))
op("nansum", _TYPED, Recipe(reduced_shape, _accumulated, saves=saves("input")))
op("mean", _TYPED, Recipe(_averaged_shape, _unless_given(floating), saves=saves_nothing))
op("nanmean", _TYPED, Recipe(reduced_shape, _unless_given(floating), saves=saves("input")))
op("prod", _TYPED, Recipe(reduced_shape, _accumulated, saves=_BOTH))
op(
    "logsumexp torch.special.logsumexp",
    "input:T, dim, keepdim=False",
    Recipe(reduced_shape, choices.promoted_to_float, saves=_BOTH),
)
for _name in ("any", "all"):
    op(_name, REDUCTION, Recipe(reduced_shape, _truth_dtype, is_differentiable=False))
op(
    "count_nonzero",
    "input:T, dim=None",
    Recipe(
        reduced_shape,
        choices.always(DType.int64),
        is_differentiable=False,
    ),
)


def _spread(name: str, saved: choices.SavesChoice, with_mean: bool) -> Body:
    def body(a: Arguments) -> Value:
        if isinstance(a["dim"], Const) and isinstance(a["dim"].value, bool):
            a.values["dim"] = NONE  # `std(x, False)` passes `unbiased`
        spread = compute(a, name, Recipe(reduced_shape, _real_float, saves=saved))
        if not with_mean:
            return spread
        return Tuple(
            (spread, compute(a, name, Recipe(reduced_shape, floating, saves=saves("input"))))
        )

    return body


_SPREAD = "input:T, dim=None, unbiased=True, keepdim=False, *, correction=1"
for _name, _saved in (("var", saves("input")), ("std", _BOTH)):
    op(_name, _SPREAD, _spread(_name, _saved, with_mean=False))
    op(f"torch.{_name}_mean", _SPREAD, _spread(f"{_name}_mean", _saved, with_mean=True))


def _norm_dtype(a: Arguments) -> DType | None:
    return real_part(_unless_given(floating)(a))


def _norm_saves(a: Arguments) -> Saves:
    return saves(private=True)(a) if a.values.get("p") == Const("nuc") else _BOTH(a)


_NORM = Recipe(reduced_shape, _norm_dtype, saves=_norm_saves)
op("norm", "input:T, p='fro', dim=None, keepdim=False, *, dtype=None", _NORM)
op("torch.linalg.vector_norm", "input:T, ord=2, dim=None, keepdim=False, *, dtype=None", _NORM)


def _distance_shape(a: Arguments) -> Shape:
    broadcast(a, [tensor.shape for tensor in a.tensors])
    return ()


op(
    "dist",
    "input:T, other:T, p=2",
    Recipe(
        _distance_shape,
        lambda a: real_part(choices.promoted_to_float(a)),
        saves=saves("input", "other", "output"),
    ),
)


def _quantile_shape(a: Arguments) -> Shape:
    levels = () if is_number(a["q"]) else a.shape("q")
    rest = reduced_shape(a)
    if not levels:
        return rest
    if not isinstance(rest, tuple):
        raise Undecided
    return (product(levels), *rest)


def _quantile_layout(a: Arguments, shape: Shape) -> Layout:
    """The axis of the levels is the fastest in memory."""
    if is_number(a["q"]) or not a.shape("q"):
        return CONTIGUOUS
    if not isinstance(shape, tuple):
        raise Undecided
    return strided(shape, strides_in_order(shape, [*range(1, len(shape)), 0]))


for _name in ("quantile", "nanquantile"):
    op(
        _name,
        "input:T, q:S, dim=None, keepdim=False, *, interpolation='linear'",
        Recipe(_quantile_shape, floating, _quantile_layout, saves(private=True)),
    )

_SCAN = "input:T, dim, *, dtype=None"
op("cumsum .cumsum_", _SCAN, Recipe(checked_shape, _accumulated, saves=saves_nothing))
op(
    "cumprod .cumprod_",
    _SCAN,
    Recipe(checked_shape, _accumulated, saves=_BOTH),
)
op("logcumsumexp", "input:T, dim", Recipe(checked_shape, floating, saves=_BOTH))
op(
    "renorm .renorm_",
    "input:T, p, dim, maxnorm",
    Recipe(checked_shape, floating, saves=saves("input")),
)


def _differenced(a: Arguments) -> Shape:
    size, count = size_along(a), a.dim("n")
    for name in ("prepend", "append"):
        if count != 0 and a.given(name):
            extra = a.shape(name)
            size = size + (extra[a.axis("dim", len(extra))] if extra else 1)
    left = size - count
    return with_size(a, max(left, 0) if isinstance(left, int) else left)


def _difference_layout(a: Arguments, shape: Shape) -> Layout:
    is_alone = len(a.tensors) == 1
    return (choices.elementwise if is_alone else choices.contiguous_if_inputs_are)(a, shape)


op(
    "diff",
    "input:T, n=1, dim=-1, prepend:T=None, append:T=None",
    Recipe(_differenced, choices.promoted, _difference_layout, saves_nothing),
)
