"""What can be done with an unknown value, and what its use says that it is."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable

from torchpit.engine.escapes import escape, forget_entries, forget_items
from torchpit.engine.joins import depends_on, one_of, read_from
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.devices import Device
from torchpit.facts.dims import Dim
from torchpit.facts.events.checkpoints import StoredCalled
from torchpit.facts.events.core import Step, ZeroGrad
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Descriptor, Instance, Native
from torchpit.facts.sequences import List, Tuple, samples
from torchpit.facts.state_dicts import Stored
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import (
    NONE,
    ROLE,
    TRUE,
    Const,
    Dict,
    Either,
    External,
    Forgotten,
    Slice,
    Unknown,
    alternatives,
    is_number,
    is_numpy_scalar,
    setting,
)
from torchpit.models.kit.classes import BOOL, DEVICE, FLOAT, INT, MODULE, STR, TENSOR
from torchpit.models.kit.conversions import as_tensor, as_text, shadow_of
from torchpit.models.kit.registry import lookup
from torchpit.models.kit.results import change_facts
from torchpit.models.kit.stored import entry_of, note_use
from torchpit.models.kit.unseen import HARMLESS_METHODS, call_unseen, is_harmless, opaque_result
from torchpit.models.kit.writes import record_write
from torchpit.models.torch.nn.opaque import IS_LAYER, opaque_module
from torchpit.models.torch.nn.state import state_of_unknown
from torchpit.models.torch.nn.surgery import forget_replaced_members
from torchpit.models.torch.nn.tree import MAY_WRAP, is_module, may_be_module

# No other common type has these methods.
_TENSOR_METHODS = frozenset(
    [
        "bmm",
        "chunk",
        "contiguous",
        "detach",
        "dim",
        "expand_as",
        "index_select",
        "masked_fill",
        "masked_fill_",
        "narrow",
        "new_full",
        "new_ones",
        "new_zeros",
        "numel",
        "permute",
        "reshape_as",
        "retain_grad",
        "t",
        "topk",
        "type_as",
        "unbind",
        "unsqueeze",
        "unsqueeze_",
        "view_as",
    ]
)
_INITIALISERS = frozenset({"fill_", "zero_", "normal_", "uniform_"})
_MODULE_METHODS = frozenset({"parameters", "named_parameters", "named_modules", "buffers"})
# Modules and NumPy arrays have these too, so the result is only "this, if it is a tensor".
_CASTS = frozenset({"to", "cuda", "cpu", "float", "double", "half", "bfloat16", "long", "type"})
_SHARED_METHODS = frozenset(
    [
        "abs",
        "argmax",
        "clamp",
        "clone",
        "eq",
        "exp",
        "expand",
        "flatten",
        "log_softmax",
        "mean",
        "pow",
        "repeat",
        "reshape",
        "sigmoid",
        "softmax",
        "squeeze",
        "sum",
        "transpose",
    ]
)
_PATH_METHODS = frozenset(
    {
        "absolute",
        "expanduser",
        "joinpath",
        "open",
        "read",
        "read_text",
        "resolve",
        "with_name",
        "with_suffix",
    }
)
_DICT_CHANGES = frozenset({"__delitem__", "clear", "move_to_end", "pop", "popitem", "update"})
_MOST_OPERANDS = 8
# The parts of timm from which other projects build their transformers.
_TIMM_LAYER = re.compile(r"timm\.(models|layers)\.(\w+\.)*(Block|Attention|Mlp|PatchEmbed)")
_NOT_MODULES = ("torch.nn.functional.", "torch.nn.init.", "torch.nn.utils.")


_DECLARED_TYPES: dict[Value, type] = {INT: int, FLOAT: float, BOOL: bool, STR: str, DEVICE: Device}


def take_declared_role(call: LiveCall, unknown: Unknown, annotation: Value) -> None:
    """An annotation object with a `<declare>` method, such as jaxtyping's, says more itself."""
    if unknown.default == NONE or unknown.python_type is not None:
        return
    if annotation is TENSOR:
        as_tensor(call, unknown)
    elif annotation is MODULE and not unknown.aliases:
        call.world.heap.write(unknown, ROLE, opaque_module(call, requires_grad=None))
    elif isinstance(annotation, Instance) and annotation.cls.find("<declare>") is not ABSENT:
        call.run_method(annotation, "<declare>", unknown)
    elif annotation in _DECLARED_TYPES:
        unknown.python_type = _DECLARED_TYPES[annotation]


def member(unknown: Unknown, key: Hashable, name: str | None = None) -> Unknown:
    """The same unknown each time that an attribute or an element is read."""
    if key not in unknown.members:
        part = (Forgotten if isinstance(unknown, Forgotten) else Unknown)(
            unknown.reason,
            is_input=unknown.is_input,
            depends=depends_on(unknown),
            aliases=unknown.aliases,
        )
        part.serial, part.read_from, part.wraps = unknown.serial, unknown.read_from, unknown.wraps
        part.formula = ("parent", (unknown,)) if name == "parent" else None
        part.member_of = None if name is None else (unknown, name)
        unknown.members[key] = part
    return unknown.members[key]


def attribute_of_unknown(call: LiveCall, unknown: Unknown, name: str) -> Value:
    stored = call.world.resolve(unknown.slots.get(name, ABSENT))
    if stored is not ABSENT and not isinstance(stored, Either):
        return stored
    described = TENSOR.find(name)
    if isinstance(described, Descriptor) and not is_number(unknown):
        if name in ("shape", "ndim"):
            return call.run(described.function, shadow_of(call, unknown))
        if name in ("T", "mT") or (name == "data" and _gpu_of(unknown)):
            return _if_tensor(call, unknown, lambda shadow: call.run(described.function, shadow))
    return member(unknown, name, name)


def _gpu_of(unknown: Unknown) -> Device | None:
    """Where it was moved. No container can be."""
    device = None if unknown.shadow is None else unknown.shadow.facts.device
    return device if device is not None and device.kind != "cpu" else None


def item_of_unknown(call: LiveCall, unknown: Unknown, index: Value) -> Value:
    parts = list(samples(index.items)) if isinstance(index, Tuple) else [index]
    is_table = unknown.member_of is not None and unknown.member_of[1] in ("loc", "iloc")
    if len(parts) > 1 and any(map(_runs_backwards, parts)) and not is_table:
        return call.machine.item(call.run(lookup("np.asarray"), unknown), index, call)
    is_row = _gpu_of(unknown) is not None and is_number(index)
    if is_row or any(isinstance(part, Slice) or part in (NONE, Const(...)) for part in parts):
        return _if_tensor(call, unknown, lambda shadow: call.machine.item(shadow, index, call))
    if isinstance(unknown, Stored) and isinstance(index, Const) and isinstance(index.value, str):
        return entry_of(call, unknown, index)
    if isinstance(index, Const):
        make_part(call, unknown, index, has_batch=isinstance(index.value, str))
        part = member(unknown, index, index.value if isinstance(index.value, str) else None)
        if unknown.member_of and unknown.member_of[1] == "parents":
            part.formula = "parents", (unknown.member_of[0], index)
        return part
    element = Unknown(unknown.reason, depends=depends_on(unknown), aliases=unknown.aliases)
    element.read_from = unknown.read_from
    return element


def make_part(call: LiveCall, batch: Unknown, key: Const, *, has_batch: bool) -> None:
    """A part of a batch is as its loader made it, unless the program may have replaced it."""
    make = call.world.closures.make_part.get(batch)
    if make is not None and key not in batch.members:
        if all(batch.slots.get(_replaced(one), ABSENT) is ABSENT for one in (key, NONE)):
            batch.members[key] = make(has_batch)


def note_replaced(call: LiveCall, owner: Unknown, key: Value = NONE) -> None:
    """The program replaces or removes an element of it."""
    forget_replaced_members(call.world, owner, as_text(key))
    if owner in call.world.closures.make_part:
        call.world.heap.write(owner, _replaced(key), TRUE)


def _replaced(key: Value) -> str:
    """The slot that marks the part of this name, or with no name any part."""
    return f"<replaced {as_text(key) or ''}>"


def _runs_backwards(part: Value) -> bool:
    """No tensor takes such a slice."""
    return isinstance(part, Slice) and part.step == Const(-1)


def store_in_unknown(call: LiveCall, unknown: Unknown, name: str | None, value: Value) -> None:
    """An assignment to an attribute, or with no name to an element."""
    if name is None:
        unknown.members.clear()
        if isinstance(unknown, Stored):
            escape(call.world, [unknown])
        if unknown.shadow is not None:
            record_write(call, "setitem", unknown.shadow)
    else:
        call.world.heap.write(unknown, name, perhaps_converted(value))
    escape(call.world, [*unknown.aliases, *([] if isinstance(value, Tensor) else [value])])


def perhaps_converted(value: Value) -> Value:
    """What a `__setattr__` out of sight keeps. Tables and configs convert Python's containers."""
    if any(isinstance(one, (List, Tuple, Dict, Array)) for one in alternatives(value)):
        return one_of([value, Unknown("converted")], "what `__setattr__` made of it")
    return value


def _if_tensor(call: LiveCall, unknown: Unknown, action: Callable[[Tensor], Value]) -> Unknown:
    with call.world.hypothetically():
        result = action(shadow_of(call, unknown))
    shadow = result if isinstance(result, Tensor) else None
    return Unknown(unknown.reason, depends=depends_on(result), shadow=shadow)


def operate_on_unknowns(
    call: LiveCall, method: str, left: Value, right: Value, size: Dim | None
) -> Unknown:
    """Arithmetic in which no side is known to be a tensor, though one may be. `size` if ints."""
    depends = depends_on(left) | depends_on(right)
    result = Unknown("arithmetic on unknowns", depends=depends, dim=size)
    leaves = [leaf for side in (left, right) for leaf in getattr(side, "operands", ()) or (side,)]
    result.operands = tuple(dict.fromkeys(leaves)) if len(leaves) <= _MOST_OPERANDS else ()
    result.read_from = read_from(left, right)
    has_tensor = any(getattr(side, "shadow", None) for side in (left, right))
    result.is_numpys = not has_tensor and (is_numpy_scalar(left) or is_numpy_scalar(right))
    if as_text(right) is not None:  # `folder / "best.pt"`
        result.parts = (left, Const(method), right)
    if method in ("__truediv__", "__add__"):
        result.formula = method, (left, right)
    handler = TENSOR.find(method)
    sides = [side for side in (left, right) if isinstance(side, Unknown) and not is_number(side)]
    # Most such arithmetic is on plain numbers: follow it only where a tensor is in sight.
    is_promising = any(side.shadow is not None or side.is_input for side in sides)
    if is_promising and isinstance(handler, Native):
        with call.world.hypothetically():
            computed = call.run(handler, left, right)
        result.shadow = computed if isinstance(computed, Tensor) else None
    return result


def call_unknown(callee: Unknown, call: LiveCall) -> Value:
    if isinstance(callee, Stored):
        note_use(call, StoredCalled(call.record, callee))
    if callee.member_of is None:
        return call_unseen(call, call.site.callee)
    owner, name = callee.member_of
    if isinstance(owner, Stored) and name in ("get", "keys"):
        return opaque_result(call, "an unknown call", owner)
    if isinstance(owner, Stored) and not name.startswith("_") and MODULE.defines(name):
        note_use(call, StoredCalled(call.record, owner))
    if isinstance(owner, Unknown) and name == "get" and (usual := _name_or_default(call, owner)):
        return usual
    if isinstance(owner, Unknown) and (known := _call_by_role(call, owner, name)) is not None:
        return known
    if isinstance(owner, Unknown) and name in _PATH_METHODS and owner.formula:
        result = opaque_result(call, "an unknown call", owner)
        result.made_by, result.formula = f"pathlib.Path.{name}", (name, (owner, *call.args))
        return result
    is_path = isinstance(owner, Unknown) and (owner.made_by or "").startswith("os.path.")
    if name in HARMLESS_METHODS or is_path:
        return opaque_result(call, "an unknown call", owner)
    if isinstance(owner, Tensor):
        return _call_undescribed_method(call, owner, name)
    if isinstance(owner, Unknown):
        owner.members = {name: callee}  # a method may change any attribute
        if name in _DICT_CHANGES:
            is_keyed = name in ("pop", "__delitem__")
            note_replaced(call, owner, call.world.single(call.argument(0)) if is_keyed else NONE)
    elif isinstance(owner, List):  # such as `popleft` of a deque, or `update` of a set
        forget_items(call.world, owner)
    elif isinstance(owner, Dict) and name in _DICT_CHANGES:
        forget_entries(call.world, owner)
    return call_unseen(call, name, owner)


def _name_or_default(call: LiveCall, config: Unknown) -> Value | None:
    """`config.get("model", "UNet")` is a setting, also if the config is out of sight."""
    key, default = (*map(as_text, call.args), None, None)[:2]
    if not (key and default and default.isidentifier()) or call.kwargs or config.aliases:
        return None
    return setting(f"{key}=", call.args[1])


def _call_undescribed_method(call: LiveCall, tensor: Tensor, name: str) -> Value:
    result = opaque_result(call, f"`{name}` is not described", tensor)
    if name.endswith("_"):  # it may change the shape or the strides too, as `t_` does
        tensor.facts.storage.is_exposed = True
        change_facts(call, tensor, shadow_of(call, result).facts)
        return tensor
    return result


def _call_by_role(call: LiveCall, owner: Unknown, name: str) -> Value | None:
    world, machine = call.world, call.machine
    if owner.python_type is not None:
        return None

    def on(receiver: Value) -> Value:
        return machine.invoke(machine.attribute(receiver, name, call), call)

    if name in ("startswith", "endswith"):  # so that the test is known to be about this text
        return call.run(STR.find(name), owner, *call.args)
    is_converted = name == "numpy" and owner.shadow is not None
    if name in _TENSOR_METHODS or is_converted or _is_tensor_call(call, name):
        return on(as_tensor(call, owner))
    if name in _INITIALISERS:  # which leave a model where it is
        escape(world, [part for part in owner.aliases if not _is_part_of_a_model(part)])
        return on(as_tensor(call, owner))
    if name in _MODULE_METHODS or (name in ("train", "eval") and not call.args and not call.kwargs):
        if owner.aliases:
            return None
        module = opaque_module(call, None, _gpu_of(owner))
        given = (leaf for value in owner.wraps for leaf in alternatives(value))
        module.slots[MAY_WRAP] = Tuple(v for v in given if is_module(v) or may_be_module(v))
        world.heap.write(owner, ROLE, module)
        return on(module)
    if name in _CASTS or name in _SHARED_METHODS:
        result = _if_tensor(call, owner, on)
        if name in _CASTS:
            escape(world, owner.aliases)
            result.aliases, result.is_input = owner.aliases, owner.is_input
        return result
    if name == "state_dict" and not (call.args or call.kwargs or call.has_unknown_args):
        call_unseen(call, name, owner)
        return state_of_unknown(call, owner)
    if name == "zero_grad":
        world.emit(ZeroGrad(call.record, owner, None))
        return NONE
    if name == "step":  # or a scheduler's, or an environment's
        world.emit(Step(call.record, owner, None))
    return None


def _is_part_of_a_model(value: Value) -> bool:
    return is_module(value) or (isinstance(value, Tensor) and value.is_parameter)


def _is_tensor_call(call: LiveCall, name: str) -> bool:
    """Methods that other types have with other arguments."""
    if name == "backward":
        return not call.args
    if name == "size":  # a number in NumPy, and not callable
        return len(call.args) <= 1
    if name == "view":  # NumPy's takes a dtype
        first = call.argument(0)
        return len(call.args) > 1 or is_number(first) or isinstance(first, Tuple)
    return False


def call_external(callee: External, call: LiveCall) -> Value:
    name = callee.name
    short = name.rpartition(".")[2]
    if name.startswith("torch.nn.") and short[:1].isupper() and not name.startswith(_NOT_MODULES):
        call_unseen(call, name)
        return opaque_module(call, requires_grad=None)
    if _TIMM_LAYER.fullmatch(name):
        call_unseen(call, name)
        layer = opaque_module(call, requires_grad=True)
        layer.slots[IS_LAYER] = TRUE
        return layer
    if is_harmless(name) and "out" not in call.kwargs:
        result = opaque_result(call, f"`{name}` is not described")
        result.made_by = name
        if name.startswith(("os.", "pathlib.", "builtins.open")) and not call.has_unknown_args:
            result.formula = name, call.args
        if name == "os.path.join" and not call.has_unknown_args:
            result.parts = tuple(map(call.world.resolve, call.args))
        return result
    return call_unseen(call, name)
