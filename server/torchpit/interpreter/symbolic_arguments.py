"""What a function gets when no caller is known: its arguments, and the object of a method."""

from __future__ import annotations

import ast
from contextlib import suppress

from torchpit.engine.live_calls import LiveCall
from torchpit.engine.world import PathEnds
from torchpit.facts.assumptions import guess
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Function, Instance, Native
from torchpit.facts.sequences import unknown_items
from torchpit.facts.values import NONE, TRUE, Const, Integer, Unknown, is_number, setting
from torchpit.models.torch.nn.building import note_built
from torchpit.models.torch.nn.module import move
from torchpit.models.torch.nn.tree import is_module
from torchpit.models.torch.ops.casts import Destination
from torchpit.source import symbols
from torchpit.source.syntax import argument_of
from torchpit.source.walking import walk

_LEFT_OUT = guess("a caller out of sight leaves out what all those in sight pass")


def build_symbolic_instance(
    instance: Instance, initialiser: Value, call: LiveCall, are_inputs: bool
) -> None:
    with suppress(PathEnds):
        if isinstance(initialiser, Function):
            inner = with_unknown_arguments(call, initialiser, [instance], are_inputs)
            call.machine.invoke(initialiser, inner)
        elif initialiser is not ABSENT:
            inner = call.forwarded(instance)
            inner.has_unknown_args = True
            call.machine.invoke(initialiser, inner)
    note_built(call, instance, is_symbolic=True)
    # Its other methods, and its users, may have run in any order.
    for name, value in instance.attributes():
        if name == "training" or value == NONE:
            call.world.heap.write(instance, name, Unknown("state that other methods set"))
    call.world.heap.write(instance, Instance.IS_OPEN, TRUE)
    forget_placement(instance, call)


def forget_placement(instance: Instance, call: LiveCall) -> None:
    """A caller or a framework that is out of sight may have moved the module."""
    if is_module(instance):
        move(call, instance, Destination(changes_device=True))


def with_unknown_arguments(
    call: LiveCall, function: Function, receiver: list[Value], are_inputs: bool
) -> LiveCall:
    """A parameter's default is what usually comes, and never switches a branch off."""

    def argument(parameter: ast.arg) -> Value:
        name = parameter.arg
        default = function.defaults.get(name)
        if isinstance(default, Const) and not (is_number(default) and _may_be_several(parameter)):
            value = setting(f"{name}=", default)
            if isinstance(value, Unknown):
                value.is_input = are_inputs and default == NONE
            elif isinstance(value, Integer) and _is_always_passed(function, parameter):
                for symbol in value.dim.symbols:
                    symbol.assumptions += (_LEFT_OUT,)
            return value
        if isinstance(default, (Class, Function, Native)):
            return default
        return Unknown("a parameter whose caller is not known", is_input=are_inputs)

    signature = function.node.args
    positional = [*signature.posonlyargs, *signature.args][len(receiver) :]
    inner = call.forwarded(*receiver, *(argument(parameter) for parameter in positional))
    inner.kwargs = {parameter.arg: argument(parameter) for parameter in signature.kwonlyargs}
    inner.has_unknown_args = bool(signature.vararg or signature.kwarg)
    inner.rest = unknown_items("an argument out of sight") if signature.vararg else ()
    return inner


def _is_always_passed(function: Function, parameter: ast.arg) -> bool:
    """Whether its file calls it, and never leaves this parameter to its default."""
    owner, signature = function.owner, function.node.args
    if owner is not None and function.name != "__init__":
        return False
    listed = [*signature.posonlyargs, *signature.args][owner is not None :]
    position = listed.index(parameter) if parameter in listed else None
    calls = symbols.calls(function.site.file, owner.name if owner else function.name)
    return bool(calls) and all(argument_of(call, parameter.arg, position) for call in calls)


def _may_be_several(parameter: ast.arg) -> bool:
    """The default of `size: int | tuple[int, int] = 0` does not tell the type that comes."""
    parts = walk(parameter.annotation) if parameter.annotation else ()
    names = (getattr(part, "id", None) or getattr(part, "attr", "") for part in parts)
    return any(name.lower() in ("sequence", "tuple", "list", "iterable") for name in names)
