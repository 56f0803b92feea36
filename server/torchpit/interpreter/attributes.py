"""Reads and writes attributes."""

from __future__ import annotations

import ast
from functools import partial
from typing import TYPE_CHECKING

from torchpit.engine.escapes import IS_BUFFER, escape
from torchpit.engine.live_calls import LiveCall
from torchpit.engine.world import World
from torchpit.facts.conditions import Condition, Test, Truth
from torchpit.facts.configs import Config
from torchpit.facts.events.checkpoints import StoredAssigned
from torchpit.facts.events.gradients import GradientAccess
from torchpit.facts.heap import ABSENT, HeapObject, Value
from torchpit.facts.objects import (
    Bound,
    Class,
    Descriptor,
    Function,
    Instance,
    ModuleScope,
    Native,
    is_instance,
    seen_through,
)
from torchpit.facts.sequences import List, Tuple
from torchpit.facts.state_dicts import Stored
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, TRUE, Const, Dict, Either, External, Integer, Unknown
from torchpit.interpreter.frames import Frame
from torchpit.interpreter.names import present, read_global
from torchpit.models.kit import roles
from torchpit.models.kit.classes import MODULE, PARAMETER, TENSOR, class_of
from torchpit.models.kit.lookalikes import note_output_attribute, note_tensor_attribute
from torchpit.models.kit.placeholders import forget_if_empty
from torchpit.models.kit.registry import handler_of, lookup
from torchpit.models.kit.stored import note_use
from torchpit.models.lightning.hyperparameters import SAVE_HYPERPARAMETERS
from torchpit.models.python.classes import Super
from torchpit.models.python.modules import variables_of
from torchpit.models.torch.autograd.flags import check_flag
from torchpit.models.torch.nn import prepared
from torchpit.models.torch.nn.building import note_missing_attribute

if TYPE_CHECKING:
    from torchpit.interpreter.machine import Interpreter


_GRADIENT = ("grad", "_grad")
_STORED_PLAINLY = frozenset({Const, Integer, Instance, Tensor, Tuple, List, Dict})


def read_at(frame: Frame, node: ast.Attribute, owner: Value) -> Value:
    if frame.world.picks.may_add:
        return frame.world.picks.using([owner], partial(_read_at, frame, node, owner), 0)
    return _read_at(frame, node, owner)


def _read_at(frame: Frame, node: ast.Attribute, owner: Value) -> Value:
    """`read`, with a short way for the commonest cases."""
    name = node.attr
    if type(owner) is External and name != "__dict__":
        return lookup(f"{owner.name}.{name}")
    if type(owner) is Instance and name not in _GRADIENT:
        own: Value = owner.slots.get(name, ABSENT)
        if type(own) in _STORED_PLAINLY:
            return own
        if own is ABSENT and type(method := owner.cls.find(name)) is Function:
            return Bound(owner, method)
    elif type(owner) is Tensor and name not in owner.slots:
        method = (PARAMETER if owner.is_parameter else TENSOR).find(name)
        if type(method) is Native and method.binds:
            return Bound(owner, method)
        if type(method) is Descriptor and method.kind == "property" and name not in _GRADIENT:
            return frame.call_at(node).run(method.function, owner)
    return read(frame.machine, owner, name, frame.call_at(node))


def read(machine: Interpreter, owner: Value, name: str, call: LiveCall) -> Value:
    world = machine.world
    owner = world.resolve(owner)
    if name in _GRADIENT:
        _note_gradient(call, owner)
    if type(owner) is Either:
        if NONE in (owner.then, owner.otherwise):  # reading from None would raise
            return read(
                machine, owner.then if owner.otherwise == NONE else owner.otherwise, name, call
            )
        if isinstance(module := seen_through(owner), Instance):
            return prepared.read_through(call, module, name)
        return world.each_alternative(owner, partial(read, machine, name=name, call=call))
    if type(owner) is Instance:
        return _read_from_instance(world, owner, name, call)
    if isinstance(owner, Unknown) and owner.python_type is not str:
        return roles.attribute_of_unknown(call, owner, name)
    if name == "__dict__" and isinstance(owner, (External, ModuleScope)):
        return variables_of(call, owner)
    if type(owner) is External:
        return lookup(f"{owner.name}.{name}")
    if type(owner) is ModuleScope:
        if name == "__getattribute__":
            return Bound(owner, lookup("builtins.getattr"))
        return machine.importer.member(owner, name)
    found = _find(world, owner, name, call)
    if found is not ABSENT:
        return found
    if isinstance(owner, Unknown):
        return roles.attribute_of_unknown(call, owner, name)
    if isinstance(owner, Config) and (fallback := owner.cls.find("__getattr__")) is not ABSENT:
        return call.run(fallback, owner, Const(name))
    note_tensor_attribute(call, owner, name)
    return _guess(owner, name)


def _read_from_instance(world: World, owner: Instance, name: str, call: LiveCall) -> Value:
    if name == "module" and prepared.has_wrappers_module(owner, name):
        return prepared.read_module(call, owner)
    if (found := _member(world, owner, owner.cls, name, call)) is not ABSENT:
        return found
    if name == "__setattr__":
        return Bound(owner, lookup("builtins.setattr"))
    note_output_attribute(call, owner, name)
    if (finder := owner.cls.find("<member>")) is not ABSENT:
        if (found := present(world, call.run(finder, owner, Const(name)))) is not ABSENT:
            return found
    if (fallback := owner.cls.find("__getattr__")) is not ABSENT:
        return call.run(fallback, owner, Const(name))
    if name == "__dict__" and not is_instance(owner, MODULE):
        return call.run(lookup("builtins.vars"), owner)
    if owner.cls.has_unknown_base and name == SAVE_HYPERPARAMETERS.name:
        return Bound(owner, SAVE_HYPERPARAMETERS)
    note_missing_attribute(call, owner, name)
    return _guess(owner, name)


def _note_gradient(call: LiveCall, owner: Value) -> None:
    if not isinstance(owner, External):
        call.world.emit(GradientAccess(call.record))


def _find(world: World, owner: Value, name: str, call: LiveCall) -> Value:
    if isinstance(owner, Super):
        return _bound(owner.cls.find(name, owner.after), owner.receiver, owner.cls, call)
    if isinstance(owner, Class):
        found = present(world, owner.find(name))
        if found is ABSENT and name == "__name__":
            return Const(owner.name)
        return _bound(found, None, owner, call)
    if isinstance(owner, Function) and name == "__name__":
        return Const(owner.name)
    if isinstance(owner, Descriptor) and name == "setter":
        getter = owner.function
        return world.closures.native(name, lambda it: Descriptor("property", getter, it.args[0]))
    if isinstance(owner, Tuple) and name in owner.fields:
        field = owner.items[owner.fields.index(name)]
        return field if isinstance(field, Value) else ABSENT
    cls = class_of(owner)
    return ABSENT if cls is None else _member(world, owner, cls, name, call)


def _member(world: World, owner: Value, cls: Class, name: str, call: LiveCall) -> Value:
    if (type(owner) is Instance or type(owner) is Tensor) and name in owner.slots:
        if (own := present(world, owner.slots[name])) is not ABSENT:
            return own
    return cls if name == "__class__" else _bound(present(world, cls.find(name)), owner, cls, call)


def _bound(found: Value, receiver: Value | None, cls: Class, call: LiveCall) -> Value:
    if type(found) is Descriptor:
        if found.kind == "property":
            return found if receiver is None else call.run(found.function, receiver)
        return Bound(cls, found.function) if found.kind == "classmethod" else found.function
    is_method = type(found) is Function or (type(found) is Native and found.binds)
    return Bound(receiver, found) if is_method and receiver is not None else found


def _guess(owner: Value, name: str) -> Value:
    """An attribute that was not seen: the same unknown each time, through which `owner` escapes."""
    receiver = owner.receiver if isinstance(owner, Super) else owner
    # Functions that initialise weights try these names on every kind of layer.
    aliases = () if name in ("weight", "bias") and is_instance(receiver, MODULE) else (receiver,)
    guess = Unknown(f"the attribute `{name}` was not seen", aliases=aliases)
    guess.member_of = (receiver, name)
    if isinstance(owner, Instance):
        guess.serial = owner.serial
        return owner.guesses.setdefault(name, guess)
    return guess


def exists(machine: Interpreter, owner: Value, name: str, call: LiveCall) -> Truth:
    world = machine.world
    owner = world.resolve(owner)
    if isinstance(owner, Either):
        arms = (exists(machine, arm, name, call) for arm in (owner.then, owner.otherwise))
        return world.conditions.choose(owner.test, *arms)
    cls = class_of(owner)
    if cls is not None and cls.find(name) is not ABSENT:
        return True
    if isinstance(owner, Instance) and prepared.has_wrappers_module(owner, name):
        return owner.get(prepared.WRAPPED_IN) == TRUE
    if isinstance(owner, External) and not isinstance(lookup(f"{owner.name}.{name}"), External):
        return True
    if isinstance(owner, ModuleScope) and read_global(world, owner, name) is not ABSENT:
        return world.presence(owner.slots.get(name, TRUE), Test(Condition()))
    otherwise: Truth = world.conditions.test(("hasattr", owner, name))
    if isinstance(owner, Config) and owner.cls.find("__getattr__") is not ABSENT:
        return machine.truth(machine.operate("in", Const(name), owner, call), call)
    if not isinstance(owner, Instance):
        return otherwise
    # The library's classes list only the attributes that matter to the analysis.
    is_closed = not owner.is_open and owner.cls.find("__getattr__") is ABSENT
    is_described = name in ("module", "weight", "bias") or not name.startswith(("_", "reset"))
    return world.presence(owner.get(name), False if is_closed and is_described else otherwise)


def write(machine: Interpreter, owner: Value, name: str, value: Value, call: LiveCall) -> None:
    def write_to(one: Value) -> Value:
        _write(machine.world, one, name, value, call)
        return NONE

    if name in _GRADIENT:
        _note_gradient(call, owner)
    if type(owner) is Instance:
        _write(machine.world, owner, name, value, call)
    else:
        machine.world.each_alternative(seen_through(machine.world.resolve(owner)), write_to)


def _write(world: World, owner: Value, name: str, value: Value, call: LiveCall) -> None:
    cls = class_of(owner)
    described = ABSENT if cls is None else cls.find(name)
    check_flag(call, owner, name, value)
    forget_if_empty(world, value)
    if isinstance(value, Stored) and isinstance(owner, Instance) and described is ABSENT:
        note_use(call, StoredAssigned(call.record, value, world.resolve(owner.get(name))))
    if isinstance(owner, Unknown):
        roles.store_in_unknown(call, owner, name, value)
    elif isinstance(described, Descriptor) and described.setter is not None:
        call.run(described.setter, owner, value)
    elif isinstance(owner, Config) and (setter := owner.cls.find("__setattr__")) is not ABSENT:
        if name != "__dict__":
            call.run(setter, owner, Const(name), value)
    elif name == "__dict__" and isinstance(owner, Instance) and value is not ABSENT:
        call.run_method(call.machine.attribute(owner, name, call), "update", value)
    elif _is_stored_elsewhere(owner, name, value, call):
        return
    elif isinstance(owner, (Instance, Tensor, ModuleScope)) or (
        isinstance(owner, Class) and owner.site
    ):
        world.heap.write(owner, name, _as_stored(owner, name, world.picks.stored_in(owner, value)))
    else:
        escape(world, [value])


def _is_stored_elsewhere(owner: Value, name: str, value: Value, call: LiveCall) -> bool:
    """A library class's `<assign>` sees each assignment, and returns True to take it over."""
    hook = owner.cls.find("<assign>") if isinstance(owner, Instance) else ABSENT
    return (
        isinstance(hook, Native)
        and handler_of(hook, call)(call.forwarded(owner, Const(name), value)) == TRUE
    )


def _as_stored(owner: HeapObject, name: str, value: Value) -> Value:
    """A tensor assigned over a module's buffer is the buffer from then on."""
    if isinstance(owner, Instance) and isinstance(owner.cls.find("__setattr__"), Function):
        value = roles.perhaps_converted(value)  # the method is not followed
    old = owner.slots.get(name)
    was_buffer = isinstance(old, Tensor) and old.is_buffer
    if (was_buffer or f"{IS_BUFFER}{name}" in owner.slots) and isinstance(value, Tensor):
        if IS_BUFFER not in value.slots and not value.is_parameter:
            value = Tensor(value.facts, value.base)
            value.slots[IS_BUFFER] = TRUE
    return value
