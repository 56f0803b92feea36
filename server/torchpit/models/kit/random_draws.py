"""Notes who draws from which random generator."""

from __future__ import annotations

from torchpit.engine.live_calls import Handler, LiveCall
from torchpit.facts.events.loading import NumbersDrawn
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.values import NONE, Const

RANDOM_GENERATOR = Class("random generator")  # the base of NumPy's, Python's and torch's
BELOW_ONE = "a random number from 0 to below 1"  # the reason of such an unknown
RANDOM_OPS = frozenset(
    [
        "rand",
        "randn",
        "randint",
        "randperm",
        "rand_like",
        "randn_like",
        "randint_like",
        "normal",
        "uniform",
        "bernoulli",
        "multinomial",
        "poisson",
        "exponential",
        "random",
    ]
)


def spans_zero_to_one(*ends: Value) -> bool:
    """Of a uniform draw, as it does if it is given none."""
    return not ends or [end.value if isinstance(end, Const) else None for end in ends] == [0, 1]


def drawing(handler: Handler) -> Handler:
    """For an op of torch that takes `generator=`."""

    def draw(call: LiveCall) -> Value:
        generator = call.world.resolve(call.kwargs.get("generator", NONE))
        if isinstance(generator, Instance):
            call.world.emit(NumbersDrawn(call.record, generator, "torch"))
        elif generator == NONE and not call.has_unknown_args:
            call.world.emit(NumbersDrawn(call.record, None, "torch"))
        return handler(call)

    return draw
