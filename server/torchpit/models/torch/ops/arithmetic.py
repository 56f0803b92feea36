"""Elementwise ops on several operands: arithmetic, comparisons, logic and choices."""

from __future__ import annotations

from torchpit.engine.joins import dim_of
from torchpit.facts.bounds import Bounds
from torchpit.facts.dims import is_greater
from torchpit.facts.dtypes import Category, DType
from torchpit.facts.events.ops import ExpMinusOne
from torchpit.facts.heap import Value
from torchpit.facts.shapes import Shape
from torchpit.facts.values import NONE, Const, is_number
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.broadcasting import broadcast, elementwise_layout
from torchpit.models.kit.choices import (
    BoundsChoice,
    promoted,
    promoted_to_float,
    same_dtype,
    saves,
    saves_for,
    saves_nothing,
)
from torchpit.models.kit.classes import TENSOR
from torchpit.models.kit.registry import lookup
from torchpit.models.kit.results import SAVES_NOTHING, Saves
from torchpit.models.kit.rows import Recipe, compute, op
from torchpit.models.torch.ops.pointwise import TO_BOOL, family, pointwise

_BINARY = "input:S, other:S"
_SCALED = f"{_BINARY}, *, alpha=1"
_BOTH = saves("input", "other")


def _operator(name: str) -> str:
    return f"__{name}__ __r{name}__ __i{name}__"


def _shifted(sign: int) -> BoundsChoice:
    def choose(a: Arguments) -> Bounds | None:
        bounds, amount = a.input.facts.bounds, dim_of(a["other"])
        if bounds is None or amount is None or a["alpha"] != Const(1):
            return None
        return Bounds(
            bounds.low + sign * amount, bounds.high + sign * amount, bounds.reach, a.record
        )

    return choose


def _difference_dtype(a: Arguments) -> DType | None:
    if a["other"] in (Const(1), Const(1.0)) and a.operands and a.input.facts.node.op == "exp":
        a.world.emit(ExpMinusOne(a.record, a.input.facts))
    return promoted(a)


def _quotient_dtype(a: Arguments) -> DType | None:
    return promoted(a) if a.given("rounding_mode") else promoted_to_float(a)


def _power_saves(a: Arguments) -> Saves:
    if is_number(a["exponent"]):
        return saves("input")(a)
    if a.tensor("exponent").facts.requires_grad:
        return saves("input", "exponent", "output")(a)
    return saves("input", "exponent")(a) if a.tensor("exponent").facts.dtype else saves("input")(a)


def _integral(a: Arguments) -> DType:
    dtype = promoted(a)
    if dtype.category >= Category.FLOAT:
        a.fail()
    return dtype


def _widened(a: Arguments) -> DType | None:
    return choices.unless_widened(a, promoted(a))


_ADD = pointwise(promoted, saves_nothing)
family("add __add__ __iadd__", _SCALED, _ADD._replace(bounds=_shifted(1)))
family(
    f"sub subtract {_operator('sub')}",
    _SCALED,
    _ADD._replace(dtype=_difference_dtype, bounds=_shifted(-1)),
)
op(
    "torch.rsub",
    _SCALED,
    _ADD._replace(layout=lambda a, shape: elementwise_layout(a, a.tensors[::-1], shape)),
)
family(
    "mul multiply __mul__ __imul__",
    _BINARY,
    pointwise(promoted, saves_for(input="other", other="input")),
)
family(
    "div divide true_divide __truediv__ __itruediv__",
    f"{_BINARY}, *, rounding_mode=None",
    pointwise(_quotient_dtype, saves_for(input="other", other="input other")),
)
# Torch multiplies by the reciprocal, so the divisor itself is not saved.
op("__rtruediv__ __rdiv__", _BINARY, pointwise(promoted_to_float, saves_for(True, input="other")))
family(f"floor_divide {_operator('floordiv')}", _BINARY, pointwise(promoted, choices.saves_unknown))
family(
    f"remainder {_operator('mod')}, fmod",
    _BINARY,
    pointwise(promoted, saves_for(other="input other")),
)
family(f"pow {_operator('pow')}", "input:S, exponent:S", pointwise(_widened, _power_saves))
family(
    "atan2 arctan2, xlogy special.xlogy, special.xlog1py",
    _BINARY,
    pointwise(promoted_to_float, _BOTH),
)
family("igamma special.gammainc, igammac special.gammaincc", _BINARY, pointwise(promoted, _BOTH))
family("heaviside", "input:T, values:T", pointwise(promoted, choices.saves_unknown))
family("hypot", _BINARY, pointwise(promoted, saves_for(input="input output", other="other output")))
family("copysign", _BINARY, pointwise(promoted_to_float, saves_for(input="input output")))
for _name in ("maximum", "minimum", "fmax", "fmin", "logaddexp", "logaddexp2"):
    op(_name, "input:T, other:T", pointwise(promoted, _BOTH))
for _name, _long_name in {
    "eq": "",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
}.items():
    family(f"{_name} {_long_name} __{_name}__", _BINARY, pointwise(TO_BOOL, None))
family("logical_and, logical_or, logical_xor", "input:T, other:T", pointwise(TO_BOOL, None))
family(
    "bitwise_and __and__ __iand__, bitwise_or __or__ __ior__, bitwise_xor __xor__ __ixor__,"
    f"bitwise_left_shift {_operator('lshift')}, bitwise_right_shift {_operator('rshift')},"
    "gcd, lcm",
    _BINARY,
    pointwise(_integral, None),
)
op(
    "isclose",
    "input:T, other:T, rtol=1e-05, atol=1e-08, equal_nan=False",
    pointwise(TO_BOOL, None),
)
# These keep the tensor first, which decides the layout.
for _name in ("add", "mul", "and", "or", "xor"):
    TENSOR.slots[f"__r{_name}__"] = TENSOR.slots[f"__{_name}__"]

family(
    "addcmul, addcdiv",
    "input:T, tensor1:T, tensor2:T, *, value=1",
    pointwise(_widened, saves_for(tensor1="tensor1 tensor2", tensor2="tensor1 tensor2")),
)


def _lerp_saves(a: Arguments) -> Saves:
    if is_number(a["weight"]):
        return SAVES_NOTHING
    if a.tensor("weight").facts.dtype is None:
        raise Undecided
    return saves_for(input="weight", end="weight", weight="input end")(a)


family("lerp", "input:T, end:T, weight:S", pointwise(promoted, _lerp_saves))


def _clamped_bounds(a: Arguments) -> Bounds | None:
    """Clamping to wider limits changes nothing. Others are not followed."""
    bounds = a.input.facts.bounds
    low, high = (a.values.get(name, NONE) for name in ("min", "max"))
    if bounds is None:
        return None
    for limit, end, sign in ((low, bounds.low, 1), (high, bounds.high, -1)):
        size = dim_of(limit)
        if limit != NONE and (size is None or not is_greater(sign * end + 1, sign * size)):
            return None
    return bounds


_CLAMP = pointwise(promoted, saves("input", "min", "max"))._replace(bounds=_clamped_bounds)
family("clamp clip", "input:T, min:S=None, max:S=None", _CLAMP)
family("clamp_min", "input:T, min:S", _CLAMP)
family("clamp_max", "input:T, max:S", _CLAMP)


def _masked_shape(a: Arguments) -> Shape:
    choices.require_mask(a, "mask")
    # The value is a number or has no dimensions, so an unknown one leaves the rank known.
    return broadcast(a, [a.input.shape, a.tensor("mask").shape])


_MASKED_FILL = Recipe(_masked_shape, same_dtype, saves=saves("mask"))
op("masked_fill", "input:T, mask:I, value:S", _MASKED_FILL)
op(
    ".masked_fill_",
    "input:T, mask:I, value:S",
    _MASKED_FILL._replace(layout=choices.elementwise),
)


def _where(a: Arguments) -> Value:
    if a["input"] == NONE and a["other"] == NONE:
        return a.call.run_method(a.tensor("condition"), "nonzero", as_tuple=Const(True))
    choices.require_mask(a, "condition", DType.uint8)
    return compute(a, "where", pointwise(promoted, saves("condition")))


def _where_method(a: Arguments) -> Value:
    return a.call.run(lookup("torch.where"), a["condition"], a["input"], a["other"])


op("torch.where", "condition:I, input:S=None, other:S=None", _where)
op(".where", "input, condition, other", _where_method)
