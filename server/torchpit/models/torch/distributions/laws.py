"""What every distribution can do, given its shapes and which parameters each result needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from torchpit.engine.joins import depends_on
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.devices import Device
from torchpit.facts.dtypes import DType
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Instance
from torchpit.facts.sequences import Tuple
from torchpit.facts.shapes import Dims, OpenShape, Shape, settled
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, TRUE, Const, Unknown
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.broadcasting import broadcast
from torchpit.models.kit.conversions import as_dims, as_tensor, size_tuple, unknown_tensor
from torchpit.models.kit.registry import function, getter, library_class, method
from torchpit.models.kit.results import SAVES_UNKNOWN, Saves, new_result
from torchpit.models.kit.rows import takes

DISTRIBUTION = library_class("torch.distributions.Distribution")
LAW = "<law>"


@dataclass(eq=False, repr=False)
class Law(Value):
    batch: Shape
    event: Dims
    parameters: tuple[Tensor, ...]
    dtype: DType | None
    device: Device | None
    entropy_needs: tuple[Tensor, ...] | None  # None: it is not described
    has_rsample: bool
    sample_dtype: DType | None
    value_takes_grad: bool  # in `log_prob`


def joined(first: Shape, second: Shape) -> Shape:
    if isinstance(second, OpenShape):
        return OpenShape(second.tail)
    return OpenShape((*first.tail, *second)) if isinstance(first, OpenShape) else first + second


def without_last(a: Arguments, shape: Shape, count: int) -> Shape:
    if isinstance(shape, OpenShape):
        return OpenShape(shape.tail[: max(len(shape.tail) - count, 0)]) if count else shape
    if len(shape) < count:
        a.fail()
    return shape[: len(shape) - count]


def last_sizes(shape: Shape, count: int) -> Dims:
    return shape.last(count) if isinstance(shape, OpenShape) else shape[len(shape) - count :]


def law_of(a: Arguments, name: str = "self") -> Law:
    distribution = a[name]
    law = distribution.get(LAW) if isinstance(distribution, Instance) else None
    if not isinstance(law, Law):
        raise Undecided
    return law


def computed(
    a: Arguments,
    op: str,
    law: Law,
    shape: Shape,
    inputs: Sequence[Tensor],
    saves: Saves = SAVES_UNKNOWN,
) -> Tensor:
    dtype = law.dtype if a.world.is_on("autocast") is False else None
    return new_result(a.call, op, shape, dtype, law.device, None, inputs=inputs, saves=saves)


def described(names: str, signature: str, body: Callable[[Arguments], Value]) -> None:
    """A result that cannot be worked out may still come from the parameters."""
    handler = takes(signature)(body)

    @method(DISTRIBUTION, names)
    def handle(call: LiveCall) -> Value:
        result = handler(call)
        if isinstance(result, Unknown) and call.args:
            result.depends |= _reach(call, call.args[0])
        return result


def _reach(call: LiveCall, distribution: Value) -> int:
    law = distribution.get(LAW) if isinstance(distribution, Instance) else None
    if not isinstance(law, Law):
        return (1 << len(call.world.graph.nodes)) - 1
    return depends_on(Tuple(law.parameters))


@method(DISTRIBUTION, "__init__")
def _init(call: LiveCall) -> Value:
    if call.args and isinstance(call.args[0], Instance):
        call.world.heap.write(call.args[0], Instance.IS_OPEN, TRUE)
    return NONE


def _sample_shape(a: Arguments, law: Law) -> Shape:
    asked = as_dims(a.world, a["sample_shape"])
    return joined(joined(OpenShape() if asked is None else asked, settled(law.batch)), law.event)


def _sample(a: Arguments) -> Value:
    law = law_of(a)
    shape, dtype = _sample_shape(a, law), law.sample_dtype
    dtype = dtype if dtype is DType.int64 or a.world.is_on("autocast") is False else None
    return new_result(a.call, "sample", shape, dtype, law.device, None, others=law.parameters)


def _rsample(a: Arguments) -> Value:
    law = law_of(a)
    if not law.has_rsample:
        a.fail()
    return computed(a, "rsample", law, _sample_shape(a, law), law.parameters)


def _log_prob(a: Arguments) -> Value:
    law, value = law_of(a), as_tensor(a.call, a["value"])
    shape = broadcast(a, [without_last(a, value.shape, len(law.event)), settled(law.batch)])
    if law.sample_dtype is not DType.int64 and value.facts.dtype != law.dtype:
        law = replace(law, dtype=None)
    if value.facts.device != law.device:
        law = replace(law, device=None)
    inputs = [*law.parameters, *([value] if law.value_takes_grad else [])]
    return computed(a, "log_prob", law, shape, inputs, Saves(private=True))


def _entropy(a: Arguments) -> Value:
    law = law_of(a)
    if law.entropy_needs is None:
        raise Undecided
    return computed(a, "entropy", law, settled(law.batch), law.entropy_needs)


described("sample", "self, sample_shape=()", _sample)
described("rsample", "self, sample_shape=()", _rsample)
described("log_prob", "self, value", _log_prob)
described("entropy", "self", _entropy)


def _size(shape: Shape) -> Value:
    return Unknown("sizes") if isinstance(shape, OpenShape) else size_tuple(shape)


getter(DISTRIBUTION, "batch_shape")(takes("self")(lambda a: _size(settled(law_of(a).batch))))
getter(DISTRIBUTION, "event_shape")(takes("self")(lambda a: _size(law_of(a).event)))


@method(DISTRIBUTION, "<member>")
def _other_member(call: LiveCall) -> Value:
    """Such as `variance` or `cdf`. Whatever it gives may come from the parameters."""
    distribution, name = call.args
    assert isinstance(distribution, Instance) and isinstance(name, Const)
    if distribution.cls.site is not None:
        return ABSENT
    owner = Unknown("a distribution", depends=_reach(call, distribution))
    member = Unknown(f"`{name.value}` is not described", depends=owner.depends)
    member.member_of = (owner, "a member")
    law = distribution.get(LAW)
    if isinstance(law, Law) and name.value in ("mean", "stddev", "variance"):
        moment = unknown_tensor(call, owner.depends)
        shape = joined(settled(law.batch), law.event)
        return Tensor(moment.facts._replace(shape=shape, dtype=law.dtype, device=law.device))
    return member


@function("torch.distributions.kl_divergence")
def _kl_divergence(call: LiveCall) -> Value:
    result = _divergence(call)
    if isinstance(result, Unknown):
        for distribution in (*call.args, *call.kwargs.values()):
            result.depends |= _reach(call, distribution)
    return result


@takes("p, q")
def _divergence(a: Arguments) -> Value:
    p, q = law_of(a, "p"), law_of(a, "q")
    first, second = a["p"], a["q"]
    if not isinstance(first, Instance) or not isinstance(second, Instance):
        raise Undecided
    if first.cls is not second.cls or first.cls.site or len(p.event) != len(q.event):
        raise Undecided  # each pair of kinds has a formula of its own
    shape = broadcast(a, [settled(p.batch), settled(q.batch)])
    law = replace(
        p,
        dtype=p.dtype if p.dtype == q.dtype else None,
        device=p.device if p.device == q.device else None,
    )
    return computed(a, "kl_divergence", law, shape, p.parameters + q.parameters)
