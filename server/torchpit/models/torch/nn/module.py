"""`nn.Module`'s state (members, mode, device, dtype, frozen weights), and `nn.Parameter`."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.engine.escapes import IS_BUFFER, escape
from torchpit.engine.live_calls import Handler, LiveCall
from torchpit.facts.conditions import Condition, Test
from torchpit.facts.devices import CPU
from torchpit.facts.dtypes import Category, can_require_grad
from torchpit.facts.events.core import ZeroGrad
from torchpit.facts.events.modules import ModeChange, ModuleMoved
from torchpit.facts.faults.dtypes import IntegerRequiresGrad
from torchpit.facts.faults.modules import AssignedBeforeInit
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.layouts import channels_last_strides, strided
from torchpit.facts.objects import Instance
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import FALSE, NONE, TRUE, Const, External, Unknown, boolean
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.classes import MODULE, PARAMETER
from torchpit.models.kit.conversions import as_device, as_dtype, as_tensor, as_text
from torchpit.models.kit.launches import check_float64, note_destination
from torchpit.models.kit.registry import function, method
from torchpit.models.kit.results import change_facts, new_leaf, set_requires_grad
from torchpit.models.kit.rows import attempt, takes
from torchpit.models.torch.nn.tree import (
    UNNAMED,
    Member,
    children_of,
    hidden_parts,
    is_fully_known,
    is_module,
    tensors_in,
    walk,
    wrapped_by,
)
from torchpit.models.torch.ops.casts import (
    CAST_METHODS,
    TO_CUDA,
    TO_SIGNATURE,
    Destination,
    destination_of,
)


def this_module(a: Arguments) -> Instance:
    module = a["self"]
    if not isinstance(module, Instance):
        raise Undecided
    return module


def perhaps(call: LiveCall, action: Callable[[], object]) -> None:
    """Keeps only what holds whether or not `action` runs."""

    def run() -> Value:
        action()
        return NONE

    call.world.branch(Test(Condition()), run, lambda: NONE)


def _change_hidden(
    call: LiveCall, members: list[Member], action: Callable[[Instance], None]
) -> None:
    """What is done to a module may also reach the known modules behind its unknown members."""
    hidden = hidden_parts(members)
    if modules := [part for part in hidden if isinstance(part, Instance)]:
        perhaps(call, lambda: list(map(action, modules)))
    escape(call.world, [part for part in hidden if isinstance(part, Tensor)])


@method(PARAMETER, "__new__")
@takes("data:T, requires_grad=True")
def _new_parameter(a: Arguments) -> Value:
    data = a.input.facts
    requires_grad = attempt(lambda: a.flag("requires_grad"), None)
    if requires_grad and data.dtype is not None and not can_require_grad(data.dtype):
        a.fail(IntegerRequiresGrad(a.record, data.dtype, data))
    parameter = new_leaf(a.call, data.shape, data.dtype, data.device, requires_grad, data.layout)
    parameter.is_parameter = True
    return parameter


@method(MODULE, "__init__")
def _init(call: LiveCall) -> Value:
    if call.args and isinstance(call.args[0], Instance):
        call.world.heap.write(call.args[0], "training", TRUE)
    return NONE


@method(MODULE, "<assign>")
def check_assignment(call: LiveCall) -> Value:
    module, name, value = call.args
    assert isinstance(module, Instance) and isinstance(name, Const)
    call.world.note_check(call.record, AssignedBeforeInit, module.get("training") in (TRUE, FALSE))
    if module.get("training") is ABSENT and module.cls.site and not module.is_open:
        is_state = isinstance(value, Tensor) and (value.is_parameter or value.is_buffer)
        if is_module(value) or is_state:
            if module.cls.find("__setattr__") is ABSENT:
                call.world.emit(AssignedBeforeInit(call.record, module, name.value))
                call.world.heap.write(module, "training", TRUE)  # one bug gives one fault
    return NONE


@method(MODULE, "train")
@takes("self, mode=True")
def _train(a: Arguments) -> Value:
    truth = a.world.decide(a.call.machine.truth(a["mode"], a.call))
    mode = boolean(truth)
    seen: set[Value] = set()

    def set_mode(module: Instance) -> None:
        seen.add(module)
        a.world.heap.write(module, "training", mode)
        for child in children_of(module):
            if child not in seen:
                if child.cls.find("train") is MODULE.slots["train"]:
                    set_mode(child)
                else:
                    a.call.run_method(child, "train", mode)

    for inner in wrapped_by(this_module(a)):
        a.world.emit(ModeChange(a.record, inner, None))
        escape(a.world, [inner])
    a.world.emit(ModeChange(a.record, this_module(a), truth if isinstance(truth, bool) else None))
    set_mode(this_module(a))
    _change_hidden(a.call, walk(this_module(a)), set_mode)
    return a["self"]


method(MODULE, "eval")(takes("self")(lambda a: a.call.run_method(a["self"], "train", FALSE)))


def _move_tensor(call: LiveCall, tensor: Tensor, to: Destination) -> None:
    facts = tensor.facts
    if to.changes_device:
        facts = facts._replace(device=to.device, origins=facts.origins._replace(device=call.record))
        if not tensor.is_parameter and facts.requires_grad and to.device != tensor.facts.device:
            facts = facts._replace(is_leaf=None)  # a buffer's move is recorded like any other op
    # A buffer of unknown dtype may hold integers, which stay as they are.
    is_cast = can_require_grad(facts.dtype) if facts.dtype else tensor.is_parameter
    is_spared = to.spares_complex and facts.dtype and facts.dtype.category is Category.COMPLEX
    if to.changes_dtype and is_cast and not is_spared:
        facts = facts._replace(dtype=to.dtype, origins=facts.origins._replace(dtype=call.record))
    if to.memory_format != NONE and (tensor.dims is None or len(tensor.dims) in (4, 5)):
        layout = None
        if tensor.dims and to.memory_format == External("torch.channels_last"):
            layout = strided(tensor.dims, channels_last_strides(tensor.dims))
        facts = facts._replace(layout=layout, origins=facts.origins._replace(layout=call.record))
    change_facts(call, tensor, facts)


def state_tensors(module: Instance) -> list[Tensor]:
    return [member.value for member in walk(module) if isinstance(member.value, Tensor)]


def move(call: LiveCall, module: Instance, to: Destination) -> Value:
    _move(call, walk(module), to)
    return module


def _move(call: LiveCall, members: list[Member], to: Destination) -> None:
    def move_all(tensors: list[Tensor]) -> None:
        for tensor in tensors:
            _move_tensor(call, tensor, to)

    tensors = [member.value for member in members if isinstance(member.value, Tensor)]
    before = tensors[0].facts if tensors else None
    if before is not None:  # a module with no state, as most criteria are, goes anywhere
        note_destination(call, to.named)
    move_all(tensors)
    _change_hidden(call, members, lambda hidden: move_all(state_tensors(hidden)))
    if before is not None:
        check_float64(call, tensors[0].facts, before)


def _mover(signature: str, destination: Callable[[Arguments], Destination]) -> Handler:
    def handle(call: LiveCall) -> Value:
        module = call.world.resolve(call.args[0]) if call.args else NONE
        if not isinstance(module, Instance):
            return Unknown("a module")
        anywhere = Destination(changes_dtype=True, changes_device=True)
        to = attempt(lambda: destination(Arguments(call, f"self, {signature}")), anywhere)
        members = walk(module)
        first = next((p for _, p, _ in members if isinstance(p, Tensor) and p.is_parameter), None)
        before = first.facts if first else None
        _move(call, members, to)
        call.world.emit(ModuleMoved(call.record, module, before, first.facts if first else None))
        return module

    return handle


def _moves_to(names: str, to: Destination) -> None:
    method(MODULE, names)(_mover("*args, **kwargs", lambda _: to))


method(MODULE, "to")(_mover(TO_SIGNATURE, destination_of))
method(MODULE, "to_empty")(
    _mover(
        "*, device, recurse=True",
        lambda a: Destination(changes_device=True, device=as_device(a.world, a["device"])),
    )
)
_moves_to("cuda", TO_CUDA)
_moves_to("cpu", Destination(changes_device=True, device=CPU))
_moves_to("xpu ipu mtia", Destination(changes_device=True))
_moves_to("share_memory", Destination())
for _name in ("float", "double", "half", "bfloat16"):
    _moves_to(_name, Destination(True, CAST_METHODS[_name], spares_complex=True))


@method(MODULE, "type")
@takes("self, dst_type")
def _type(a: Arguments) -> Value:
    dtype = as_dtype(a.world, a["dst_type"])
    return move(a.call, this_module(a), Destination(True, dtype, changes_device=dtype is None))


@method(MODULE, "requires_grad_")
@takes("self, requires_grad=True")
def _freeze(a: Arguments) -> Value:
    flag = attempt(lambda: a.flag("requires_grad"), None)

    def freeze(module: Instance) -> None:
        for parameter in tensors_in(module):
            set_requires_grad(a.call, parameter, flag)

    freeze(this_module(a))
    _change_hidden(a.call, walk(this_module(a)), freeze)
    return a["self"]


@method(MODULE, "zero_grad")
@takes("self, set_to_none=True")
def _zero_grad(a: Arguments) -> Value:
    module = this_module(a)
    parameters = tuple(tensors_in(module)) if is_fully_known(module) else None
    a.world.emit(ZeroGrad(a.record, module, parameters))
    return NONE


def _register(a: Arguments, value: Value) -> Value:
    name, module = as_text(a["name"]), this_module(a)
    if name is not None:
        a.call.machine.set_attribute(module, name, value, a.call)
    else:
        a.call.machine.set_attribute(module, f"{UNNAMED}{len(module.slots)}", value, a.call)
        a.world.heap.write(module, Instance.IS_OPEN, TRUE)
    return NONE


method(MODULE, "add_module register_module")(
    takes("self, name, module")(lambda a: _register(a, a["module"]))
)
method(MODULE, "register_parameter")(takes("self, name, param")(lambda a: _register(a, a["param"])))


def _as_buffer(call: LiveCall, value: Value) -> Value:
    def copy(one: Value) -> Value:
        if one == NONE:
            return one
        # A copy, as moving the module replaces the buffer and leaves the original alone.
        buffer = Tensor(as_tensor(call, one, is_required=False).facts)
        buffer.slots[IS_BUFFER] = TRUE
        return buffer

    return call.world.each_alternative(value, copy)


@method(MODULE, "register_buffer")
@takes("self, name, tensor, persistent=True")
def _register_buffer(a: Arguments) -> Value:
    if isinstance(a["name"], Const):  # a tensor that is assigned later is a buffer too
        a.world.heap.write(this_module(a), f"{IS_BUFFER}{a.constant('name')}", TRUE)
    return _register(a, _as_buffer(a.call, a["tensor"]))


@function("nn.Buffer")
@takes("data, *, persistent=True")
def _new_buffer(a: Arguments) -> Value:
    return _as_buffer(a.call, a["data"])


method(MODULE, "extra_repr _get_name")(lambda _: Unknown("text", str))
