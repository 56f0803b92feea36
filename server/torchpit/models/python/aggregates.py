"""The built-ins that make one value of an iterable."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import unknown_size
from torchpit.facts.heap import ABSENT, HeapObject, Value
from torchpit.facts.sequences import Many, exact
from torchpit.facts.values import Const, Unknown, boolean
from torchpit.models.kit.classes import class_of
from torchpit.models.kit.conversions import shadow_of
from torchpit.models.kit.registry import function
from torchpit.models.python.iterators import iterable_in


@function("sum")
def _sum(call: LiveCall) -> Value:
    total = HeapObject({"value": call.args[1] if len(call.args) > 1 else Const(0)})

    def add(value: Value) -> None:
        call.world.heap.write(
            total, "value", call.machine.operate("add", total.slots["value"], value, call)
        )

    call.machine.for_each(iterable_in(call), add, call)
    result: Value = total.slots["value"]
    return result


def _quantifier(is_all: bool) -> Callable[[LiveCall], Value]:
    def handle(call: LiveCall) -> Value:
        items = call.machine.items(iterable_in(call), call)
        if (elements := exact(items)) is None:
            # As a loop is taken to run at least once, one first element can settle it.
            firsts = (one for item in items if isinstance(item, Many) for one in item.first)
            if (settled := Const(not is_all)) in firsts:
                return settled
            return Unknown("a test of many elements", bool)
        conditions = call.world.conditions
        combine = conditions.all_of if is_all else conditions.any_of
        return boolean(combine([call.machine.truth(element, call) for element in elements]))

    return handle


function("all")(_quantifier(True))
function("any")(_quantifier(False))


@function("len")
def _length(call: LiveCall) -> Value:
    def measure(value: Value) -> Value:
        cls = class_of(value)
        if cls is not None and cls.find("__len__") is not ABSENT:
            return call.run_method(value, "__len__")
        if isinstance(value, Unknown) and value.shadow is not None:
            return call.run_method(shadow_of(call, value), "__len__")
        size = Unknown("a length", int, dim=unknown_size(minimum=0))
        return value.members.setdefault("<len>", size) if isinstance(value, Unknown) else size

    return call.world.each_alternative(iterable_in(call), measure)
