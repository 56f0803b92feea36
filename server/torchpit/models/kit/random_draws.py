"""Notes who draws from which random generator."""

from __future__ import annotations

from torchpit.engine.live_calls import Handler, LiveCall
from torchpit.facts.events.loading import NumbersDrawn
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.values import NONE

RANDOM_GENERATOR = Class("random generator")  # the base of NumPy's, Python's and torch's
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
