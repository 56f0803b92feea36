"""The `random` module, and torch's generators."""

from __future__ import annotations

from torchpit.engine.live_calls import Handler, LiveCall
from torchpit.facts.dims import unknown_integer
from torchpit.facts.dtypes import DType
from torchpit.facts.events.loading import GeneratorSeeded, NumbersDrawn
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.sequences import List, Many, Tuple, samples
from torchpit.facts.values import NONE, Unknown, integer
from torchpit.models.kit.conversions import as_dim
from torchpit.models.kit.random_draws import BELOW_ONE, RANDOM_GENERATOR, spans_zero_to_one
from torchpit.models.kit.registry import function, library_class, method
from torchpit.models.kit.unseen import opaque_result
from torchpit.models.python.lists import OLD_ELEMENT, shuffle

_RANDOM = library_class("random.Random", RANDOM_GENERATOR)
_TORCH_GENERATOR = library_class("torch.Generator", RANDOM_GENERATOR)


def _seed_in(call: LiveCall, position: int) -> Value:
    return next(iter((*call.args[position:], *call.kwargs.values())), NONE)


def _seeded_by(cls: Class, library: str, functions: str, methods: str) -> None:
    def result(generator: Value) -> Value:
        return generator if cls is _TORCH_GENERATOR else NONE

    @method(cls, "__new__")
    def construct(call: LiveCall) -> Value:
        generator = Instance(cls, call.record)
        seed = _seed_in(call, 0) if cls is _RANDOM else NONE  # torch's takes a device
        call.world.emit(GeneratorSeeded(call.record, generator, seed, library))
        return generator

    @function(functions)
    def seed_global(call: LiveCall) -> Value:
        call.world.emit(GeneratorSeeded(call.record, None, _seed_in(call, 0), library))
        return result(Unknown("a generator"))

    @method(cls, methods)
    def seed_own(call: LiveCall) -> Value:
        if isinstance(generator := call.args[0], Instance):
            call.world.emit(GeneratorSeeded(call.record, generator, _seed_in(call, 1), library))
        return result(generator)


_seeded_by(_RANDOM, "random", "random.seed", "seed")
_seeded_by(_TORCH_GENERATOR, "torch", "torch.manual_seed torch.random.manual_seed", "manual_seed")


def _draws(names: str, handler: Handler) -> None:
    @function(" ".join(f"random.{name}" for name in names.split()))
    def from_global(call: LiveCall) -> Value:
        call.world.emit(NumbersDrawn(call.record, None, "random"))
        return handler(call)

    @method(_RANDOM, names)
    def from_own(call: LiveCall) -> Value:
        if isinstance(generator := call.args[0], Instance):
            call.world.emit(NumbersDrawn(call.record, generator, "random"))
        return handler(call.forwarded(*call.args[1:]))


def _float(_: LiveCall) -> Unknown:
    number = Unknown("a number", float)
    number.dtype = DType.float64
    return number


def _below_one(call: LiveCall) -> Value:
    number = _float(call)
    if spans_zero_to_one(*call.args, *call.kwargs.values()):
        number.reason = BELOW_ONE
    return number


def _chosen(call: LiveCall) -> Value:
    result = opaque_result(call, "a random choice")
    result.made_by = "random.choice"
    return result


def _sample(call: LiveCall) -> Value:
    """Rows of a replay buffer. Those of other steps are like the ones that are known."""
    population = call.world.single(call.args[0]) if len(call.args) == 2 else NONE
    held = samples(population.items) if isinstance(population, List) else ()
    rows = [row for row in held if not (isinstance(row, Unknown) and row.reason == OLD_ELEMENT)]
    if not rows or not all(isinstance(row, Tuple) for row in rows):
        return _chosen(call)
    row = call.world.join.merge_all(rows)
    return List([Many((row,), (row,), as_dim(call.world, call.args[1]))])


_draws("random uniform", _below_one)
_draws("gauss normalvariate lognormvariate betavariate expovariate", _float)
_draws("randint randrange getrandbits", lambda _: integer(unknown_integer()))
_draws("choice choices", _chosen)
_draws("sample", _sample)
_draws("shuffle", shuffle)
