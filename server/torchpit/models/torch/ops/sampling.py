"""Ops that draw random numbers, and those that overwrite a whole tensor."""

from __future__ import annotations

from torchpit.engine.joins import dim_of
from torchpit.facts.bounds import Bounds, Reach
from torchpit.facts.dims import is_greater
from torchpit.facts.dtypes import DType
from torchpit.facts.heap import Value
from torchpit.facts.shapes import OpenShape, Shape
from torchpit.facts.values import NONE, Const, is_number
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.broadcasting import broadcast
from torchpit.models.kit.choices import floating, saves_nothing
from torchpit.models.kit.conversions import default_dtype
from torchpit.models.kit.results import set_bounds
from torchpit.models.kit.rows import Body, Recipe, compute, op
from torchpit.models.kit.writes import record_write
from torchpit.models.torch.ops.factories import (
    LIKE_OPTIONS,
    OPTIONS,
    create,
    create_like,
    default_device,
    requested_shape,
)

_GENERATOR = "*, generator=None"


def _drawn(a: Arguments, low: Value, high: Value) -> Bounds | None:
    """`high` is exclusive. With only one limit, that is `high`."""
    if high == NONE:
        low, high = Const(0), low
    least, limit = 0 if low == NONE else dim_of(low), dim_of(high)
    if least is None or limit is None:
        return None
    if is_greater(least + 1, limit):
        a.fail()
    return Bounds(least, limit - 1, Reach.BY_CHANCE, a.record)


def _randint(a: Arguments) -> Value:
    if a["size"] == NONE:
        a.values["size"], a.values["high"] = a["high"], NONE
    result = create(a, requested_shape(a), DType.int64, default_device(a))
    return set_bounds(a.call, result, _drawn(a, a["low"], a["high"]))


def _randint_like(a: Arguments) -> Value:
    return set_bounds(a.call, create_like(a), _drawn(a, a["low"], a["high"]))


def _randperm(a: Arguments) -> Value:
    count = a.dim("n")
    result = create(a, (count,), DType.int64, default_device(a))
    bounds = None if count == 0 else Bounds(0, count - 1, Reach.SURELY, a.record)
    return set_bounds(a.call, result, bounds)


def _normal(a: Arguments) -> Value:
    if a["size"] != NONE:
        return create(a, requested_shape(a), default_dtype(a.world), default_device(a))
    return compute(a, "normal", Recipe(choices.broadcast_shape, floating, saves=saves_nothing))


def _multinomial_shape(a: Arguments) -> Shape:
    count, dims = a.dim("num_samples"), a.input.dims
    if dims is None:
        return OpenShape((count,))
    if len(dims) not in (1, 2):
        a.fail()
    return (*dims[:-1], count)


op("torch.randint", f"low=None, high=None, size=None, *, {OPTIONS}", _randint)
op("torch.randint_like", f"input:I, low=None, high=None, {LIKE_OPTIONS}", _randint_like)
op("torch.randperm", f"n, *, {OPTIONS}", _randperm)
op("torch.normal", f"mean:S=0.0, std:S=1.0, size=None, *, {OPTIONS}", _normal)
op("bernoulli", f"input:T, p=None, {_GENERATOR}", Recipe(saves=saves_nothing))
op(
    "torch.poisson",
    "input:T, generator=None",
    Recipe(layout=choices.contiguous_if_inputs_are, saves=saves_nothing),
)
op(
    "multinomial",
    f"input:T, num_samples, replacement=False, {_GENERATOR}",
    Recipe(_multinomial_shape, choices.always(DType.int64), is_differentiable=False),
)


def _continuous_shape(a: Arguments) -> Shape:
    if 0 not in (a.input.dims or ()):
        floating(a)
    return a.input.shape


def _filled_bounds(a: Arguments) -> Bounds | None:
    number = dim_of(a["value"])
    return None if number is None else Bounds(number, number, Reach.SURELY, a.record)


_OVERWRITE = Recipe(saves=saves_nothing, device=choices.same_device)
for _name, _parameters in {
    "normal_": "mean=0, std=1",
    "log_normal_": "mean=1, std=2",
    "uniform_": "a=0, to=1",
    "exponential_": "lambd=1",
    "cauchy_": "median=0, sigma=1",
}.items():
    op(
        f".{_name}",
        f"input:T, {_parameters}, {_GENERATOR}, **options",
        _OVERWRITE._replace(shape=_continuous_shape),
    )
for _name in ("bernoulli_", "geometric_"):
    op(f".{_name}", f"input:T, p=0.5, {_GENERATOR}", _OVERWRITE)
op(
    ".random_",
    f"input:T, low=None, to=None, {_GENERATOR}, **options",
    _OVERWRITE._replace(bounds=lambda a: None if a.call.kwargs else _drawn(a, a["low"], a["to"])),
)
op("zero_", "input:T", _OVERWRITE)
op("fill_", "input:T, value:S", _OVERWRITE._replace(bounds=_filled_bounds))
op("torch.fill", "input:T, value:S", _OVERWRITE._replace(layout=choices.preserved))
op(
    ".fill_diagonal_",
    "input:T, fill_value, wrap=False",
    _OVERWRITE._replace(saves=choices.saves_unknown),
)


def _copied_shape(a: Arguments) -> Shape:
    return broadcast(a, [a.input.shape, () if is_number(a["src"]) else a.tensor("src").shape])


op(
    ".copy_",
    "input:T, src:S, non_blocking=False",
    _OVERWRITE._replace(shape=_copied_shape, layout=choices.elementwise),
)


def _initialiser(name: str, least_rank: int) -> Body:
    """It writes with the gradient mode off, so a leaf stays one."""

    def body(a: Arguments) -> Value:
        if a.input.dims is not None and len(a.input.dims) < least_rank:
            a.fail()
        record_write(a.call, name, a.input)
        return a.input

    return body


for _least_rank, _names in {
    0: "uniform normal trunc_normal constant ones zeros",
    2: "xavier_uniform xavier_normal kaiming_uniform kaiming_normal orthogonal eye sparse",
    3: "dirac",
}.items():
    for _name in _names.split():
        _body = _initialiser(_name, _least_rank)
        _spellings = f"torch.nn.init.{_name}_"
        if _name not in ("trunc_normal", "ones", "zeros"):  # the others have an old name too
            _spellings += f" torch.nn.init.{_name}"
        op(_spellings, "tensor:T, *settings, **options", _body)
