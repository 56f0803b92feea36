"""The common distributions: their parameters, and the shapes that follow from them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dtypes import Category, DType
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Instance
from torchpit.facts.shapes import Dims, Shape, settled
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, TRUE, is_number
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.broadcasting import broadcast
from torchpit.models.kit.conversions import as_tensor, default_dtype, unknown_tensor
from torchpit.models.kit.registry import library_class, method
from torchpit.models.kit.rows import takes
from torchpit.models.torch.distributions.laws import (
    DISTRIBUTION,
    LAW,
    Law,
    computed,
    joined,
    last_sizes,
    law_of,
    without_last,
)
from torchpit.models.torch.ops.factories import default_device


def _family(name: str, signature: str, describe: Callable[[Arguments], Law]) -> None:
    cls = library_class(f"torch.distributions.{name}", DISTRIBUTION)

    @takes(f"self, {signature}, validate_args=None")
    def store_law(a: Arguments) -> Value:
        _store(a, LAW, describe(a))
        return NONE

    @method(cls, "__init__")
    def initialise(call: LiveCall) -> Value:
        if call.args and isinstance(call.args[0], Instance):
            call.world.heap.write(call.args[0], Instance.IS_OPEN, TRUE)
        store_law(call)
        return NONE


def _store(a: Arguments, name: str, value: Value) -> None:
    if isinstance(distribution := a["self"], Instance):
        a.world.heap.write(distribution, name, value)


def _tensors(a: Arguments, names: str) -> dict[str, Tensor]:
    given = [name for name in names.split() if not is_number(a[name])]
    return {name: as_tensor(a.call, a[name], is_required=False) for name in given}


def _as_kept(a: Arguments, parameter: Tensor) -> Tensor:
    """Without grad mode, it may keep the parameter, or a copy that has no graph."""
    facts = parameter.facts
    if a.world.is_on("grad") or facts.requires_grad is False:
        return parameter
    node = unknown_tensor(a.call, facts.node.may).facts.node
    return Tensor(facts._replace(node=node, requires_grad=None, is_leaf=None))


def _law(a: Arguments, tensors: dict[str, Tensor], batch: Shape, event: Dims = ()) -> Law:
    """One in which every result needs every parameter."""
    parameters = tuple(tensors.values())
    dtypes = {t.facts.dtype for t in parameters} or {default_dtype(a.world)}
    devices = {t.facts.device for t in parameters} or {default_device(a)}
    dtype = dtypes.pop() if len(dtypes) == 1 else None
    dtype = dtype if dtype and dtype.category is Category.FLOAT else None
    device = devices.pop() if len(devices) == 1 else None
    return Law(batch, event, parameters, dtype, device, parameters, True, dtype, True)


def _store_derived(a: Arguments, name: str, law: Law, shape: Shape, source: Tensor | None) -> None:
    """An attribute that torch makes from a parameter, or that is the parameter itself."""
    facts = computed(a, name, law, shape, [source] if source else []).facts
    if source is not None and source.facts.requires_grad is not False and not facts.requires_grad:
        unknown = unknown_tensor(a.call, source.facts.node.may).facts
        facts = unknown._replace(shape=shape, dtype=facts.dtype, device=facts.device)
    _store(a, name, Tensor(facts._replace(is_leaf=facts.requires_grad is False or None)))


def _scalar_family(
    name: str, parameters: str, *, entropy: str | None = None, mean: str = "", **traits: bool
) -> None:
    """`entropy` lists the parameters that it needs, if not all; `mean` names the one that it is."""

    def describe(a: Arguments) -> Law:
        names = " ".join(word.partition("=")[0] for word in parameters.split(", "))
        tensors = {own: _as_kept(a, tensor) for own, tensor in _tensors(a, names).items()}
        law = _law(a, tensors, broadcast(a, [tensor.shape for tensor in tensors.values()]))
        if entropy is not None:
            law.entropy_needs = tuple(tensors[n] for n in entropy.split() if n in tensors)
        for own in names.split():
            _store_derived(a, own, law, law.batch, tensors.get(own))
        if mean:
            _store_derived(a, "mean", law, law.batch, tensors.get(mean))
        return replace(law, **traits)  # type: ignore[arg-type]

    _family(name, parameters, describe)


_scalar_family("Normal", "loc, scale", entropy="scale", mean="loc")
_scalar_family("Laplace", "loc, scale", entropy="scale", mean="loc")
_scalar_family("Cauchy", "loc, scale", entropy="scale")
_scalar_family("Gumbel", "loc, scale", entropy="scale")
_scalar_family("LogNormal", "loc, scale")
_scalar_family("HalfNormal", "scale")
_scalar_family("StudentT", "df, loc=0.0, scale=1.0", entropy="df scale")
_scalar_family("Uniform", "low, high", value_takes_grad=False)
_scalar_family("Exponential", "rate")
_scalar_family("Gamma", "concentration, rate")
_scalar_family("Beta", "concentration1, concentration0")
_scalar_family("Poisson", "rate", has_rsample=False)


def _from_chances(a: Arguments, has_classes: bool) -> Law:
    """From `probs` or `logits`. With classes, the last axis is the event's."""
    names = [name for name in ("probs", "logits") if a[name] != NONE]
    if len(names) != 1:
        raise Undecided
    tensors = {own: _as_kept(a, tensor) for own, tensor in _tensors(a, names[0]).items()}
    source = tensors.get(names[0])
    shape = () if source is None else source.shape
    count = int(has_classes)
    law = _law(a, tensors, without_last(a, shape, count), last_sizes(shape, count))
    for name in ("probs", "logits"):
        _store_derived(a, name, law, shape, source)
    return replace(law, has_rsample=False, value_takes_grad=not has_classes)


def _categorical(a: Arguments) -> Law:
    return replace(_from_chances(a, True), event=(), sample_dtype=DType.int64)


def _binomial(a: Arguments) -> Law:
    law = _from_chances(a, False)
    if not is_number(a["total_count"]):
        for name in ("probs", "logits"):  # they are broadcast with it
            _store(a, name, ABSENT)
        raise Undecided
    return replace(law, entropy_needs=None)


def _multinomial(a: Arguments) -> Law:
    return replace(_from_chances(a, True), entropy_needs=None, value_takes_grad=True)


def _dirichlet(a: Arguments) -> Law:
    tensor = as_tensor(a.call, a["concentration"])
    _store(a, "concentration", tensor)
    batch = without_last(a, tensor.shape, 1)
    return _law(a, {"concentration": tensor}, batch, last_sizes(tensor.shape, 1))


def _multivariate_normal(a: Arguments) -> Law:
    forms = ("covariance_matrix", "precision_matrix", "scale_tril")
    names = [name for name in forms if a[name] != NONE]
    if len(names) != 1:
        raise Undecided
    loc, matrix = as_tensor(a.call, a["loc"]), as_tensor(a.call, a[names[0]])
    batch = broadcast(a, [without_last(a, loc.shape, 1), without_last(a, matrix.shape, 2)])
    law = _law(a, {"loc": loc, "matrix": matrix}, batch, last_sizes(loc.shape, 1))
    for name in ("loc", "mean"):
        _store_derived(a, name, law, joined(batch, law.event), loc)
    return replace(law, entropy_needs=(matrix,))


def _independent(a: Arguments) -> Law:
    base, count = law_of(a, "base_distribution"), a.integer("reinterpreted_batch_ndims")
    inner = a["base_distribution"]
    if not 0 <= count <= 8 or not isinstance(inner, Instance) or inner.cls.site is not None:
        raise Undecided
    _store(a, "base_dist", inner)
    shape = settled(base.batch)
    batch = without_last(a, shape, count)
    return replace(base, batch=batch, event=last_sizes(shape, count) + base.event)


_CHANCES = "probs=None, logits=None"
_family("Bernoulli", _CHANCES, lambda a: _from_chances(a, False))
_family("Geometric", _CHANCES, lambda a: _from_chances(a, False))
_family("Binomial", f"total_count=1, {_CHANCES}", _binomial)
_family("Categorical", _CHANCES, _categorical)
_family("OneHotCategorical", _CHANCES, lambda a: _from_chances(a, True))
_family("Multinomial", f"total_count=1, {_CHANCES}", _multinomial)
_family("Dirichlet", "concentration", _dirichlet)
_family(
    "MultivariateNormal",
    "loc, covariance_matrix=None, precision_matrix=None, scale_tril=None",
    _multivariate_normal,
)
_family("Independent", "base_distribution, reinterpreted_batch_ndims", _independent)
