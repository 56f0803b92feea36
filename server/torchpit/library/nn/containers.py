"""`Sequential`, `ModuleList`, `ModuleDict` and their twins for parameters."""

from __future__ import annotations

from torchpit.domain.calls import Call
from torchpit.domain.heap import HeapObject, Value
from torchpit.domain.objects import Class, Instance
from torchpit.domain.sequences import List
from torchpit.domain.values import NONE, TRUE, Const, Dict, Slice
from torchpit.library.classes import DICT, LIST, MODULE
from torchpit.library.nn.tree import CHILDREN
from torchpit.library.registry import library_class, method
from torchpit.library.unseen import call_unseen

SEQUENTIAL = library_class("nn.Sequential", MODULE)
MODULE_LIST = library_class("nn.ModuleList", MODULE)
PARAMETER_LIST = library_class("nn.ParameterList", MODULE)
MODULE_DICT = library_class("nn.ModuleDict", MODULE)
PARAMETER_DICT = library_class("nn.ParameterDict", MODULE)


def _children(call: Call) -> Value:
    container = call.args[0]
    children = container.get(CHILDREN) if isinstance(container, Instance) else None
    return children if isinstance(children, List | Dict) else call_unseen(call, None)


def _fill(call: Call, children: Value) -> Value:
    container = call.args[0]
    if isinstance(container, Instance):
        call.world.heap.write(container, "training", TRUE)
        call.world.heap.write(container, CHILDREN, children)
    return NONE


def _delegate(cls: Class, names: str) -> None:
    """These methods are those of the list or dict inside."""
    for name in names.split():

        def handle(call: Call, name: str = name) -> Value:
            result = call.run_method(_children(call), name, *call.args[1:], **call.kwargs)
            is_fluent = name in ("append", "extend", "__iadd__")
            return call.args[0] if is_fluent else result

        method(cls, name)(handle)


def _listed(call: Call, empty: Class) -> Value:
    given = [value for value in (*call.args[1:], *call.kwargs.values()) if value != NONE]
    return _fill(call, call.run(empty, *given))


for _cls in (MODULE_LIST, PARAMETER_LIST):
    method(_cls, "__init__")(lambda call: _listed(call, LIST))
for _cls in (MODULE_DICT, PARAMETER_DICT):
    method(_cls, "__init__")(lambda call: _listed(call, DICT))
    _delegate(
        _cls, "__getitem__ __setitem__ __contains__ __iter__ __len__ keys values items update"
    )
for _cls in (SEQUENTIAL, MODULE_LIST, PARAMETER_LIST):
    _delegate(_cls, "__getitem__ __setitem__ __iter__ __len__ __iadd__ append extend insert pop")


@method(SEQUENTIAL, "__init__")
def _init_sequential(call: Call) -> Value:
    container, *layers = call.args
    named = call.world.single(layers[0]) if len(layers) == 1 else None
    if isinstance(named, Dict):
        for key, layer in named.entries().items():
            if isinstance(key, Const) and isinstance(key.value, str):
                call.machine.set_attribute(container, key.value, layer, call)
        return _fill(call, call.run(LIST, call.run_method(named, "values")))
    return _fill(call, List([*layers, *call.rest]))


@method(SEQUENTIAL, "add_module")
def _add_module(call: Call) -> Value:
    call.run(MODULE.find("add_module"), *call.args, **call.kwargs)
    return call.run_method(_children(call), "append", [*call.args, *call.kwargs.values()][-1])


@method(SEQUENTIAL, "__getitem__")
def _sequential_item(call: Call) -> Value:
    item = call.machine.item(_children(call), call.args[1], call)
    if not isinstance(call.args[1], Slice):
        return item
    part = Instance(SEQUENTIAL, call)
    _fill(call.with_args(part), call.run(LIST, item))
    return part


@method(SEQUENTIAL, "forward")
def _forward(call: Call) -> Value:
    if len(call.args) != 2:
        return call_unseen(call, "forward")
    flowing = HeapObject({"value": call.args[1]})

    def apply(layer: Value) -> None:
        call.world.heap.write(flowing, "value", call.run(layer, flowing.slots["value"]))

    call.machine.for_each(_children(call), apply, call)
    result: Value = flowing.slots["value"]
    return result
