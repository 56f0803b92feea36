"""`nn.Module` itself, and `nn.Parameter`."""

from __future__ import annotations

from collections.abc import Iterable

from torchpit.domain.calls import Call
from torchpit.domain.devices import CPU, CUDA
from torchpit.domain.dtypes import can_require_grad
from torchpit.domain.escapes import IS_BUFFER, escape
from torchpit.domain.events import ZeroGrad
from torchpit.domain.heap import Value
from torchpit.domain.layouts import channels_last_strides, strided
from torchpit.domain.objects import Instance
from torchpit.domain.sequences import List, Tuple, unknown_items
from torchpit.domain.tensors import Tensor
from torchpit.domain.training_events import ModuleCall, snapshot
from torchpit.domain.values import FALSE, NONE, TRUE, Const, External, Unknown
from torchpit.library.arguments import Arguments, Undecided
from torchpit.library.classes import MODULE, PARAMETER
from torchpit.library.conversions import as_tensor
from torchpit.library.nn.tree import (
    hidden_parts,
    is_fully_known,
    is_module,
    members,
    modules_in,
    tensors_in,
)
from torchpit.library.ops.casts import CAST_METHODS, TO_SIGNATURE, Destination, destination_of
from torchpit.library.registry import Handler, method
from torchpit.library.results import change_facts, new_leaf, set_requires_grad
from torchpit.library.rows import attempt, takes
from torchpit.library.unseen import opaque_result

HAS_HOOKS = "<has hooks>"


def this_module(a: Arguments) -> Instance:
    module = a["self"]
    if not isinstance(module, Instance):
        raise Undecided
    return module


@method(PARAMETER, "__new__")
@takes("data:T, requires_grad=True")
def _new_parameter(a: Arguments) -> Value:
    data = a.input.facts
    requires_grad = attempt(lambda: a.flag("requires_grad"), None)
    parameter = new_leaf(a.call, data.shape, data.dtype, data.device, requires_grad, data.layout)
    parameter.is_parameter = True
    return parameter


@method(MODULE, "__init__")
@takes("self, *args, **kwargs")
def _init(a: Arguments) -> Value:
    a.world.heap.write(this_module(a), "training", TRUE)
    return NONE


@method(MODULE, "__call__")
def _call(call: Call) -> Value:
    module, *args = call.args
    inner = call.forwarded(*args)
    inner.module = module if isinstance(module, Instance) else None
    inputs = (*args, *call.kwargs.values())
    before, began = tuple(snapshot(call.world, value) for value in inputs), len(call.world.events)
    result = call.machine.invoke(call.machine.attribute(module, "forward", call), inner)
    if isinstance(module, Instance):
        mode = call.world.resolve(module.get("training"))
        is_training = bool(mode.value) if isinstance(mode, Const) else None
        after, records = snapshot(call.world, result), call.world.is_on("grad")
        call.world.emit(
            ModuleCall(call, module, is_training, records, inputs, before, result, after, began)
        )
    if isinstance(module, Instance) and HAS_HOOKS in module.slots:
        return opaque_result(call, "a hook may replace the output", result)
    return result


@method(MODULE, "register_forward_hook register_forward_pre_hook")
@takes("self, hook, **kwargs")
def _register_hook(a: Arguments) -> Value:
    a.world.heap.write(this_module(a), HAS_HOOKS, TRUE)
    return Unknown("a hook's handle")


def _set_mode(a: Arguments, mode: Value) -> Value:
    for module in modules_in(this_module(a)):
        a.world.heap.write(module, "training", mode)
    escape(a.world, hidden_parts(this_module(a)))
    return a["self"]


method(MODULE, "train")(takes("self, mode=True")(lambda a: _set_mode(a, a["mode"])))
method(MODULE, "eval")(takes("self")(lambda a: a.call.run_method(a["self"], "train", FALSE)))


def _move(a: Arguments, to: Destination) -> Value:
    module = this_module(a)
    for tensor in [*tensors_in(module), *tensors_in(module, buffers=True)]:
        facts = tensor.facts
        if to.changes_device:
            facts = facts._replace(device=to.device, origins=facts.origins._replace(device=a.call))
        if to.changes_dtype and (facts.dtype is None or can_require_grad(facts.dtype)):
            facts = facts._replace(dtype=to.dtype, origins=facts.origins._replace(dtype=a.call))
        if to.memory_format != NONE and (tensor.dims is None or len(tensor.dims) in (4, 5)):
            layout = None
            if tensor.dims and to.memory_format == External("torch.channels_last"):
                layout = strided(tensor.dims, channels_last_strides(tensor.dims))
            facts = facts._replace(layout=layout, origins=facts.origins._replace(layout=a.call))
        change_facts(a.call, tensor, facts)
    escape(a.world, hidden_parts(module))
    return module


def _mover(to: Destination) -> Handler:
    return takes("self, *args, **kwargs")(lambda a: _move(a, to))


method(MODULE, "to")(takes(f"self, {TO_SIGNATURE}")(lambda a: _move(a, destination_of(a))))
method(MODULE, "cuda")(_mover(Destination(changes_device=True, device=CUDA)))
method(MODULE, "cpu")(_mover(Destination(changes_device=True, device=CPU)))
for _name in ("float", "double", "half", "bfloat16"):
    method(MODULE, _name)(_mover(Destination(True, CAST_METHODS[_name])))


def _lister(listing: str) -> None:
    """Registers `parameters` and `named_parameters`, or another such pair."""

    def listed(module: Instance) -> Iterable[tuple[Value, str]]:
        if listing == "modules":
            return modules_in(module).items()
        if listing == "children":
            return [(member, name) for name, member in members(module) if is_module(member)]
        return tensors_in(module, buffers=listing == "buffers").items()

    def handle(a: Arguments, with_names: bool) -> Value:
        module = this_module(a)
        is_complete = is_fully_known(module)

        def entry(value: Value, name: str) -> Value:
            label = Const(name) if is_complete else Unknown("a member's name", str)
            return Tuple((label, value)) if with_names else value

        known = [entry(*pair) for pair in listed(module)]
        rest = Unknown("a member out of sight", aliases=tuple(hidden_parts(module)))
        return List([*known, *(() if is_complete else unknown_items(rest.reason, like=rest))])

    method(MODULE, listing)(takes("self, recurse=True")(lambda a: handle(a, False)))
    method(MODULE, f"named_{listing}")(takes("self")(lambda a: handle(a, True)))


for _name in ("parameters", "buffers", "modules", "children"):
    _lister(_name)


@method(MODULE, "requires_grad_")
@takes("self, requires_grad=True")
def _freeze(a: Arguments) -> Value:
    for parameter in tensors_in(this_module(a)):
        set_requires_grad(a.call, parameter, attempt(lambda: a.flag("requires_grad"), None))
    escape(a.world, hidden_parts(this_module(a)))
    return a["self"]


@method(MODULE, "zero_grad")
@takes("self, set_to_none=True")
def _zero_grad(a: Arguments) -> Value:
    a.world.emit(ZeroGrad(a.call, a["self"], tuple(tensors_in(this_module(a)))))
    return NONE


@method(MODULE, "apply")
@takes("self, fn")
def _apply(a: Arguments) -> Value:
    for module in reversed(modules_in(this_module(a))):
        a.call.run(a["fn"], module)
    return a["self"]


@method(MODULE, "add_module register_module register_parameter")
@takes("self, name, value")
def _register(a: Arguments) -> Value:
    name = a["name"]
    if isinstance(name, Const) and isinstance(name.value, str):
        a.call.machine.set_attribute(a["self"], name.value, a["value"], a.call)
    else:
        module = this_module(a)
        a.world.heap.write(module, f"member {len(module.slots)}", a["value"])
        a.world.heap.write(module, Instance.IS_OPEN, TRUE)
    return NONE


@method(MODULE, "register_buffer")
@takes("self, name, tensor, persistent=True")
def _register_buffer(a: Arguments) -> Value:
    value = a["tensor"]
    if value != NONE:
        # A copy, as moving the module replaces the buffer and leaves the original alone.
        value = Tensor(as_tensor(a.call, value).facts)
        value.slots[IS_BUFFER] = TRUE
    return a.call.run(MODULE.find("add_module"), a["self"], a["name"], value)


@method(MODULE, "state_dict load_state_dict extra_repr")
def _leaves_the_module_as_it_is(call: Call) -> Value:
    return Unknown("a module's state")
