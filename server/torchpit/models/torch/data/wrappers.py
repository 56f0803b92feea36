"""Library classes that do little more than keep their constructor's arguments."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import Dim, unknown_size
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.values import NONE, Either, Unknown, alternatives
from torchpit.models.kit.arguments import parse_signature
from torchpit.models.kit.classes import class_of
from torchpit.models.kit.conversions import as_dim
from torchpit.models.kit.registry import method


def bound_loosely(call: LiveCall, signature: str) -> dict[str, Value]:
    """The arguments after `self`, by name. One that is missing or out of sight is unknown."""
    parameters = parse_signature(signature)
    positional = [p.name for p in parameters if p.kind == "positional"]
    passed = {**dict(zip(positional, call.args[1:], strict=False)), **call.kwargs}

    def value_of(name: str, default: Value | None) -> Value:
        if default is None or call.has_unknown_args:
            default = Unknown("an argument out of sight")
        value = passed.get(name, ABSENT)
        # `**options` hands over a key that it has on only some paths in this form.
        held = value.aliases if isinstance(value, Unknown) and len(value.aliases) == 1 else (NONE,)
        return _or_default(held[0] if ABSENT in alternatives(held[0]) else value, default)

    return {p.name: value_of(p.name, p.default) for p in parameters}


def _or_default(value: Value, default: Value) -> Value:
    if isinstance(value, Either) and ABSENT in alternatives(value):
        then, otherwise = _or_default(value.then, default), _or_default(value.otherwise, default)
        return Either(value.test, then, otherwise)
    return default if value is ABSENT else value


def keeps_arguments(
    cls: Class, signature: str, then: Callable[[LiveCall, Instance], None] | None = None
) -> None:
    """Gives `cls` a constructor that makes an attribute of each argument."""

    @method(cls, "__init__")
    def initialise(call: LiveCall) -> Value:
        instance = call.argument(0)
        if isinstance(instance, Instance):
            for name, value in bound_loosely(call, signature).items():
                call.world.heap.write(instance, name, value)
            if then is not None:
                then(call, instance)
        return NONE


def own(call: LiveCall, name: str) -> Value:
    """An attribute of the call's receiver."""
    receiver = call.argument(0)
    value = receiver.get(name) if isinstance(receiver, Instance) else ABSENT
    return Unknown("an attribute that was never set") if value is ABSENT else value


def argument(call: LiveCall, position: int) -> Value:
    return call.args[position] if position < len(call.args) else Unknown("a missing argument")


def length_of(call: LiveCall, sized: Value) -> Dim:
    def measure(value: Value) -> Value:
        cls = class_of(value)
        if cls is None or cls.find("__len__") is ABSENT:
            return Unknown("a length", int, dim=unknown_size())
        return call.run_method(value, "__len__")

    return as_dim(call.world, call.world.each_alternative(sized, measure))
