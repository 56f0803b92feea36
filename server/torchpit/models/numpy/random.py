"""`np.random`: the global generator, `default_rng` and `RandomState`."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.engine.joins import dim_of
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.bounds import Bounds, Reach
from torchpit.facts.dims import unknown_integer
from torchpit.facts.dtypes import DType
from torchpit.facts.events.loading import GeneratorSeeded, NumbersDrawn
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.shapes import Shape
from torchpit.facts.tensors import Array
from torchpit.facts.values import NONE, Const, Unknown, integer, is_number
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.conversions import as_elements
from torchpit.models.kit.random_draws import BELOW_ONE, RANDOM_GENERATOR, spans_zero_to_one
from torchpit.models.kit.registry import function, library_class, method
from torchpit.models.kit.results import set_bounds
from torchpit.models.kit.rows import Body, attempt, handler_for
from torchpit.models.numpy.converting import array_or_scalar, first_array, new_array
from torchpit.models.numpy.dtypes import scalar
from torchpit.models.numpy.factories import asked_dtype, asked_shape
from torchpit.models.python.lists import shuffle

GENERATOR = library_class("np.random.Generator", RANDOM_GENERATOR)
RANDOM_STATE = library_class("np.random.RandomState", RANDOM_GENERATOR)
_BOTH = (GENERATOR, RANDOM_STATE)


def _seed_of(call: LiveCall, position: int) -> Value:
    return call.argument(position, "seed")


def _new_generator(cls: Class) -> Callable[[LiveCall], Value]:
    def construct(call: LiveCall) -> Value:
        generator = Instance(cls, call.record)
        call.world.emit(GeneratorSeeded(call.record, generator, _seed_of(call, 0)))
        return generator

    return construct


function("np.random.default_rng")(_new_generator(GENERATOR))
for _cls in _BOTH:
    method(_cls, "__new__")(_new_generator(_cls))


@function("np.random.seed")
def _seed_global(call: LiveCall) -> Value:
    call.world.emit(GeneratorSeeded(call.record, None, _seed_of(call, 0)))
    return NONE


@method(RANDOM_STATE, "seed")
def _seed(call: LiveCall) -> Value:
    if call.args and isinstance(call.args[0], Instance):
        call.world.emit(GeneratorSeeded(call.record, call.args[0], _seed_of(call, 1)))
    return NONE


def _draw(names: str, signature: str, body: Body, classes: tuple[Class, ...] = _BOTH) -> None:
    """What `RandomState` has is a function of `np.random` too."""
    handler = handler_for(signature, body)

    def from_global(call: LiveCall) -> Value:
        call.world.emit(NumbersDrawn(call.record, None))
        return handler(call)

    def from_own(call: LiveCall) -> Value:
        if call.args and isinstance(call.args[0], Instance):
            call.world.emit(NumbersDrawn(call.record, call.args[0]))
        return handler(call.forwarded(*call.args[1:]))

    for cls in classes:
        method(cls, names)(from_own)
    if RANDOM_STATE in classes:
        function(" ".join(f"np.random.{name}" for name in names.split()))(from_global)


def _sized(default: DType) -> Body:
    def draw(a: Arguments) -> Value:
        dtype = asked_dtype(a, default) if "dtype" in a.values else default
        if a.given("size"):
            return new_array(a.call, asked_shape(a, "size"), dtype)
        if not all(is_number(v) or v == NONE for name, v in a.values.items() if name != "dtype"):
            raise Undecided
        number = scalar(dtype)
        if dtype is DType.float64:
            number.made_by, number.is_numpys = None, False  # a plain Python float
        return number

    return draw


def _of_sizes(a: Arguments) -> Value:
    sizes = as_elements(a.world, a["size"])
    if sizes == ():
        number = scalar(DType.float64)
        number.made_by, number.is_numpys = None, False
        return number
    return new_array(a.call, asked_shape(a, "size"), DType.float64)


def _below_one(body: Body) -> Body:
    def draw(a: Arguments) -> Value:
        ends = (a.values[name] for name in ("low", "high") if name in a.values)
        if isinstance(number := body(a), Unknown) and spans_zero_to_one(*ends):
            number.reason = BELOW_ONE
        return number

    return draw


def _choice(a: Arguments) -> Value:
    dtype: DType | None = DType.int64
    rest: Shape = ()
    if not is_number(a["a"]):
        pool = first_array(a).tensor
        dtype, rest = pool.facts.dtype, pool.dims[1:] if pool.dims else pool.shape
    size = asked_shape(a, "size") if a.given("size") else ()
    if not isinstance(size, tuple) or not isinstance(rest, tuple):
        raise Undecided
    return array_or_scalar(new_array(a.call, (*size, *rest), dtype))


def _permutation(a: Arguments) -> Value:
    if is_number(a["a"]):
        return new_array(a.call, (a.dim("a"),), DType.int64)
    pool = first_array(a)
    return new_array(a.call, pool.tensor.shape, pool.tensor.facts.dtype, None, [pool])


def _integer(a: Arguments) -> Value:
    """The old interface gives a Python int where it is asked for one number."""
    if a["size"] == a["dtype"] == NONE and attempt(lambda: _sized(DType.int64)(a), None):
        return integer(unknown_integer())
    drawn = _sized(DType.int64)(a)
    low, high = map(dim_of, (Const(0), a["low"]) if a["high"] == NONE else (a["low"], a["high"]))
    if isinstance(drawn, Array) and low is not None and high is not None:
        set_bounds(a.call, drawn.tensor, Bounds(low, high - 1, Reach.BY_CHANCE, a.record))
    return drawn


_FLOATS, _INTEGERS = _sized(DType.float64), _sized(DType.int64)
_draw("rand", "*size", _below_one(_of_sizes), (RANDOM_STATE,))
_draw("randn", "*size", _of_sizes, (RANDOM_STATE,))
_draw("random_sample", "size=None", _below_one(_FLOATS), (RANDOM_STATE,))
_draw("randint", "low, high=None, size=None, dtype=None", _integer, (RANDOM_STATE,))
_draw("integers", "low, high=None, size=None, dtype=None, endpoint=False", _INTEGERS, (GENERATOR,))
_draw("random", "size=None, dtype=None", _below_one(_FLOATS))
_draw("standard_normal", "size=None, dtype=None", _FLOATS)
_draw("normal laplace gumbel", "loc=0.0, scale=1.0, size=None", _FLOATS)
_draw("lognormal", "mean=0.0, sigma=1.0, size=None", _FLOATS)
_draw("uniform", "low=0.0, high=1.0, size=None", _below_one(_FLOATS))
_draw("exponential", "scale=1.0, size=None", _FLOATS)
_draw("gamma", "shape, scale=1.0, size=None", _FLOATS)
_draw("beta", "a, b, size=None", _FLOATS)
_draw("poisson", "lam=1.0, size=None", _INTEGERS)
_draw("binomial", "n, p, size=None", _INTEGERS)
_draw("choice", "a, size=None, replace=True, p=None", _choice)
_draw("permutation", "a", _permutation)
_draw("shuffle", "x, axis=0", lambda a: shuffle(a.call))
