"""Copies, and changes of dtype, device and memory format."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.devices import CPU, CUDA, Device
from torchpit.facts.dtypes import DType
from torchpit.facts.events.gradients import Transfer
from torchpit.facts.heap import Value
from torchpit.facts.layouts import CONTIGUOUS, Layout, channels_last_strides, has_strides, strided
from torchpit.facts.objects import Native
from torchpit.facts.shapes import Shape
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, Const, External, Unknown
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.classes import TENSOR
from torchpit.models.kit.conversions import as_device, as_dtype, as_elements
from torchpit.models.kit.launches import check_float64, note_destination
from torchpit.models.kit.registry import define, method
from torchpit.models.kit.results import change_facts
from torchpit.models.kit.rows import Recipe, attempt, compute, op

CAST_METHODS = {
    "float": DType.float32,
    "double": DType.float64,
    "half": DType.float16,
    "bfloat16": DType.bfloat16,
    "long": DType.int64,
    "int": DType.int32,
    "short": DType.int16,
    "char": DType.int8,
    "byte": DType.uint8,
    "bool": DType.bool,
}
# The old tensor types, each of which names a dtype and a device.
LEGACY_TYPES = {
    f"{package}.{'BFloat16' if name == 'bfloat16' else name.title()}Tensor": (dtype, device)
    for name, dtype in CAST_METHODS.items()
    for package, device in (("torch", CPU), ("torch.cuda", CUDA))
}
_CHANNELS_LAST = {External("torch.channels_last"): 4, External("torch.channels_last_3d"): 5}

for _dtype in DType:
    define(f"torch.{_dtype.name}", Const(_dtype))
for _name in ("float", "double", "half", "long", "int", "short"):
    define(f"torch.{_name}", Const(CAST_METHODS[_name]))
define("torch.cfloat", Const(DType.complex64))
define("torch.cdouble", Const(DType.complex128))


class Destination(NamedTuple):
    """What a `to` asks for. A fact that it changes may be unknown."""

    changes_dtype: bool = False
    dtype: DType | None = None
    changes_device: bool = False
    device: Device | None = None
    memory_format: Value = NONE
    named: Value = NONE  # the device, as the program gives it
    spares_complex: bool = False  # as a module's `float()` does, unlike its `to(torch.float32)`


TO_CUDA = Destination(changes_device=True, device=CUDA, named=Const("cuda"))


def destination_of(a: Arguments) -> Destination:
    """Reads the arguments of `to`, for a tensor or a module."""
    world, found = a.world, Destination(memory_format=a["memory_format"])
    if a["dtype"] != NONE:
        found = found._replace(changes_dtype=True, dtype=as_dtype(world, a["dtype"]))
    if a["device"] != NONE:
        device = as_device(world, a["device"])
        found = found._replace(changes_device=True, device=device, named=a["device"])
    for position, value in enumerate((as_elements(world, a["args"]) or ())[:2]):
        single = world.single(value)
        if isinstance(single, Tensor):
            other = single.facts
            return Destination(True, other.dtype, True, other.device, found.memory_format)
        if dtype := as_dtype(world, value):
            found = found._replace(changes_dtype=True, dtype=dtype)
        elif (device := as_device(world, value)) and position == 0:
            found = found._replace(changes_device=True, device=device, named=value)
        elif not isinstance(single, Const):
            is_device = isinstance(single, Unknown) and single.python_type in (str, int, Device)
            if position == 0 and not (isinstance(single, Unknown) and single.python_type is DType):
                found = found._replace(changes_device=True, device=None)
            if not is_device and a["dtype"] == NONE:
                found = found._replace(changes_dtype=True, dtype=None)
    return found


def layout_in_format(a: Arguments, memory_format: Value) -> Layout:
    if memory_format in (NONE, External("torch.preserve_format")):
        return choices.preserved(a, a.input.shape)
    if memory_format == External("torch.contiguous_format"):
        return CONTIGUOUS
    if not isinstance(memory_format, External) or memory_format not in _CHANNELS_LAST:
        raise Undecided
    dims = a.shape_of_rank(a.input, _CHANNELS_LAST[memory_format])
    if len(dims) != _CHANNELS_LAST[memory_format]:
        a.fail()
    return strided(dims, channels_last_strides(dims))


def cast(a: Arguments, to: Destination) -> Value:
    """Torch returns the same tensor when nothing changes."""
    tensor = a.input
    facts = tensor.facts
    note_destination(a.call, to.named)
    dtype = to.dtype if to.changes_dtype else facts.dtype
    device = to.device if to.changes_device else facts.device
    changes = [
        _differs(dtype, facts.dtype) if to.changes_dtype else False,
        _differs(device and device.kind, facts.device and facts.device.kind)
        if to.changes_device
        else False,
        False if to.memory_format == NONE else None,
        "copy" in a.values and attempt(lambda: a.flag("copy"), None),
    ]
    if all(change is False for change in changes):
        if device != facts.device and device is not None and device.is_conditional:
            change_facts(a.call, tensor, facts._replace(device=device))
        return tensor

    def layout(a: Arguments, _: Shape) -> Layout | None:
        copied = layout_in_format(a, to.memory_format)
        if True in changes or to.memory_format in _CHANNELS_LAST:
            return copied
        return copied if copied[:2] == a.layout(tensor)[:2] else None

    recipe = Recipe(
        dtype=lambda _: dtype, device=lambda _: device, layout=layout, bounds=choices.same_bounds
    )
    is_format_only = to.memory_format != NONE
    result = compute(a, "to", recipe._replace(saves=choices.saves_nothing, reorders=is_format_only))
    check_float64(a.call, result.facts, facts)
    if device and facts.device and device.kind != facts.device.kind:
        a.world.emit(Transfer(a.record, facts, result.facts))
    if True not in changes:
        _may_be_the_same(a.call, result, tensor)
    return result


def _differs(new: object, old: object) -> bool | None:
    return None if new is None or old is None else new != old


def _may_be_the_same(call: LiveCall, result: Tensor, original: Tensor) -> None:
    facts = result.facts
    if facts.requires_grad != original.facts.requires_grad:
        facts = facts._replace(requires_grad=None)
    if facts.is_leaf != original.facts.is_leaf:
        facts = facts._replace(is_leaf=None)
    change_facts(call, result, facts)


def _contiguous(a: Arguments) -> Value:
    tensor, wanted = a.input, a["memory_format"]
    wanted = External("torch.contiguous_format") if wanted == NONE else wanted
    layout = attempt(lambda: layout_in_format(a, wanted), None)
    own, dims, strides = tensor.facts.layout, tensor.dims, tensor.strides
    is_already: bool | None = None
    if layout is not None and own is not None and not own.is_presumed:
        if layout.is_row_major:
            is_already = tensor.facts.is_contiguous
        elif dims is not None and strides is not None and layout.strides is not None:
            is_already = has_strides(dims, strides, layout.strides)
    if is_already:
        return tensor
    recipe = Recipe(layout=lambda *_: layout, saves=choices.saves_nothing, reorders=True)
    result = compute(a, "contiguous", recipe._replace(bounds=choices.same_bounds))
    if is_already is None:
        _may_be_the_same(a.call, result, tensor)
    return result


def _type(a: Arguments) -> Value:
    if not attempt(lambda: a.given("dtype"), True):
        return Unknown("a type's name", str)

    def cast_to(value: Value) -> Value:
        name = value.name if isinstance(value, Native) else getattr(value, "value", None)
        if isinstance(name, str) and name in LEGACY_TYPES:
            dtype, device = LEGACY_TYPES[name]
            return cast(a, Destination(True, dtype, True, device, named=Const(device.kind)))
        is_dtype = isinstance(value, Unknown) and value.python_type is DType
        wanted = as_dtype(a.world, value)
        return cast(a, Destination(True, wanted, changes_device=wanted is None and not is_dtype))

    return a.world.each_alternative(a["dtype"], cast_to)


def _type_as(a: Arguments) -> Value:
    other = a.tensor("other").facts
    return cast(a, Destination(True, other.dtype, True, other.device))


def _cast_to(to: Destination, name: str, signature: str = "memory_format=None") -> None:
    op(
        f".{name}",
        f"input:T, {signature}",
        lambda a: cast(a, to._replace(memory_format=a["memory_format"])),
    )


TO_SIGNATURE = "*args, device=None, dtype=None, non_blocking=False, copy=False, memory_format=None"

op(".to", f"input:T, {TO_SIGNATURE}", lambda a: cast(a, destination_of(a)))
op(".type", "input:T, dtype=None, non_blocking=False", _type)
op(".type_as", "input:T, other", _type_as)
op(".contiguous", "input:T, *, memory_format=None", _contiguous)
for _name, _dtype in CAST_METHODS.items():
    _cast_to(Destination(True, _dtype), _name)
_cast_to(Destination(changes_device=True, device=CPU), "cpu")
_cast_to(TO_CUDA, "cuda", "device=None, non_blocking=False, memory_format=None")
op(
    "clone",
    "input:T, *, memory_format=None",
    Recipe(
        layout=lambda a, _: layout_in_format(a, a["memory_format"]),
        saves=choices.saves_nothing,
        bounds=choices.same_bounds,
    ),
)
op("detach", "input:T", Recipe(layout=choices.same_layout, is_view=True, is_differentiable=False))


@method(TENSOR, "pin_memory share_memory_")
def _same_tensor(call: LiveCall) -> Value:
    return call.args[0]
