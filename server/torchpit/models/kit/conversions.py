"""Reads a value as the kind of thing that a parameter takes."""

from __future__ import annotations

from torchpit.engine.joins import depends_on, dim_of
from torchpit.engine.live_calls import LiveCall
from torchpit.engine.world import World
from torchpit.facts.autograd_graph import Storage
from torchpit.facts.devices import CUDA, Device, join_devices, parse_device
from torchpit.facts.dims import Dim, unknown_integer
from torchpit.facts.dtypes import DType
from torchpit.facts.heap import Value
from torchpit.facts.launches import ONE_GPU
from torchpit.facts.layouts import Layout
from torchpit.facts.sequences import List, Tuple, exact
from torchpit.facts.shapes import Dims, OpenShape
from torchpit.facts.tensors import Facts, Tensor
from torchpit.facts.values import NONE, ROLE, Const, Either, Integer, Unknown, integer, is_number
from torchpit.models.kit.classes import BOOL, FLOAT, INT

_DTYPE_OF_CLASS: dict[Value, DType] = {FLOAT: DType.float64, INT: DType.int64, BOOL: DType.bool}


def unknown_tensor(call: LiveCall, depends: int = 0, *, is_input: bool = False) -> Tensor:
    node = call.world.graph.add(
        call.new_node("unknown"), None, holds_data=None, may_reach=depends, is_source=True
    )
    layout = Layout(is_presumed=True) if is_input else None
    return Tensor(Facts(OpenShape(), Storage(), node, layout=layout))


def shadow_of(call: LiveCall, unknown: Unknown) -> Tensor:
    """What `unknown` is, if it is a tensor."""
    if unknown.shadow is None:
        shadow = unknown_tensor(call, unknown.depends, is_input=unknown.is_input)
        # It is as old as the value, whichever branch first asks for it.
        shadow.serial = unknown.serial
        if isinstance(shadow.facts.shape, OpenShape):
            shadow.facts.shape.serial = unknown.serial
        unknown.shadow = shadow
    return unknown.shadow


def as_tensor(call: LiveCall, value: Value, *, is_required: bool = True) -> Tensor:
    """Where a tensor is required, an unknown value is one from now on."""
    world = call.world
    value = world.resolve(value)
    if isinstance(value, Either) and is_required and NONE in (value.then, value.otherwise):
        return as_tensor(call, value.otherwise if value.then == NONE else value.then)
    if isinstance(value, Either) and NONE in (value.then, value.otherwise):
        present = value.otherwise if value.then == NONE else value.then
        if isinstance(present, Tensor) and present.facts.requires_grad is False:
            # Such as a frozen layer's optional bias: there or not, it takes no gradient.
            return Tensor(Facts(OpenShape(), Storage(), present.facts.node, requires_grad=False))
    value = world.single(value)
    if isinstance(value, Tensor):
        return value
    if not isinstance(value, Unknown):
        return unknown_tensor(call, depends_on(value))
    shadow = shadow_of(call, value)
    if is_required and not world.is_hypothetical and not is_number(value):
        world.heap.write(value, ROLE, shadow)
    return shadow


def as_dim(world: World, value: Value) -> Dim:
    """Where an int is required, an unknown value is one from now on."""
    if type(value) is Const and type(value.value) is int:
        return value.value
    value = world.single(value)
    if isinstance(value, Unknown):
        _learn_is_number(world, value)
        return value.dim
    dim = dim_of(value)
    return unknown_integer() if dim is None else dim


def _learn_is_number(world: World, value: Unknown) -> None:
    if value.python_type is None and value.shadow is None and value.default is None:
        _learn_type(world, value, int)
    for operand in value.operands:
        if isinstance(operand, Unknown) and operand.python_type is None:
            _learn_type(world, operand, float)


def _learn_type(world: World, value: Unknown, kind: type) -> None:
    """The type outlives the branch, on whose other arm the value may be None."""
    tests = (("is", frozenset((value, NONE))), ("truth", value))
    value.python_type = kind
    value.is_optional = any(test.condition.key in tests for test in world.guard)


def as_text(value: Value) -> str | None:
    return value.value if isinstance(value, Const) and isinstance(value.value, str) else None


def as_elements(world: World, value: Value) -> tuple[Value, ...] | None:
    """The elements of a list or tuple, if each is known to be there."""
    value = world.single(value)
    return exact(value.items) if isinstance(value, (List, Tuple)) else None


def as_dims(world: World, value: Value) -> Dims | None:
    """A sequence of ints, or one int as a sequence."""
    value = world.single(value)
    if isinstance(value, (Const, Integer, Unknown)):
        return (as_dim(world, value),) if is_number(value) else None
    elements = exact(value.items) if isinstance(value, (Tuple, List)) else None
    return None if elements is None else tuple([as_dim(world, item) for item in elements])


def size_tuple(dims: Dims) -> Tuple:
    return Tuple(map(integer, dims), kind="size")


def as_dtype(world: World, value: Value) -> DType | None:
    value = world.resolve(value)
    if isinstance(value, Const) and isinstance(value.value, DType):
        return value.value
    return _DTYPE_OF_CLASS.get(value)


def as_device(world: World, value: Value) -> Device | None:
    value = world.resolve(value)
    if isinstance(value, Either):
        then, otherwise = as_device(world, value.then), as_device(world, value.otherwise)
        kinds = {device and device.kind for device in (then, otherwise)}
        is_open = value.test.usually is None and ONE_GPU.outcome(value.test) is None
        if is_open and kinds == {"cpu", "cuda"}:
            return Device("cuda", is_conditional=True)  # a program that offers a GPU gets one
        return join_devices(value.test, then, otherwise)
    if isinstance(value, Unknown) and value.default is not None:
        usual = as_device(world, value.default)
        return usual and usual._replace(is_conditional=True)
    if isinstance(value, Integer) or (isinstance(value, Unknown) and value.python_type is int):
        return CUDA  # a rank, or another index of a GPU
    constant = value.value if isinstance(value, Const) else None
    if isinstance(constant, str):
        return parse_device(constant)
    if type(constant) is int and constant >= 0:
        return CUDA
    return constant if isinstance(constant, Device) else None


def default_dtype(world: World) -> DType | None:
    return as_dtype(world, world.mode("default_dtype"))
