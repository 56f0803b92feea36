"""Reads and binds variables, and unpacks assignments."""

from __future__ import annotations

import ast
import builtins

from torchpit.engine.live_calls import LiveCall
from torchpit.engine.world import World
from torchpit.facts.dims import PRIME, as_symbol
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import (
    Class,
    Deferred,
    Descriptor,
    Function,
    Instance,
    ModuleScope,
    Native,
    Scope,
)
from torchpit.facts.sequences import Items, List, Tuple, exact
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import Const, Dict, Either, External, Integer, Unknown
from torchpit.interpreter.frames import Frame
from torchpit.interpreter.operators import set_item
from torchpit.interpreter.recorded import fill_in
from torchpit.models.kit.registry import lookup
from torchpit.models.kit.roles import make_part
from torchpit.models.python.lists import element_at, slice_items

_CODE = Function, Native, Class, Descriptor
# The commonest values that are the same on every path.
_PLAIN = frozenset({Tensor, Instance, Const, Integer, External, Tuple, List, Dict, *_CODE})


def present(world: World, value: Value) -> Value:
    """`value` on the paths where it exists, with a deferred import followed."""
    if type(value) in _PLAIN or value is ABSENT:
        return value
    value = world.resolve(value)
    if type(value) is Deferred:
        return world.resolve(value.value or world.closures.follow_import(value))
    if type(value) is Either:
        then, otherwise = present(world, value.then), present(world, value.otherwise)
        if then is ABSENT or otherwise is ABSENT:
            return otherwise if then is ABSENT else then
        if then is not value.then or otherwise is not value.otherwise:
            return world.join.values(value.test, then, otherwise)
    return value


def read_global(
    world: World, module: ModuleScope, name: str, seen: set[Value] | None = None
) -> Value:
    value = present(world, world.variable(module, name))
    if value is not ABSENT or not module.star_imports:
        return value
    seen = {module} if seen is None else seen
    for source in reversed(module.star_imports):
        source = present(world, source)
        if isinstance(source, ModuleScope) and source not in seen:
            seen.add(source)
            value = read_global(world, source, name, seen)
        elif isinstance(source, External):
            described = lookup(f"{source.name}.{name}")
            value = ABSENT if isinstance(described, External) else described
        if value is not ABSENT:
            break
    return value


def read(frame: Frame, name: str) -> Value:
    scope: Scope = frame.outer_names.get(name, frame.scope) if frame.outer_names else frame.scope
    while True:
        if name in scope.slots:
            value: Value = scope.slots[name]
            if type(value) in _PLAIN and (scope.parent or not frame.world.import_journal):
                return value
            if scope.parent is not None and (value := present(frame.world, value)) is not ABSENT:
                return value
        if scope.parent is None:
            break
        scope = scope.parent
        if frame.world.journal:
            frame.world.journal.variables.add((scope, name))
    assert isinstance(scope, ModuleScope)
    value = read_global(frame.world, scope, name)
    if value is not ABSENT:
        return value
    return lookup(f"builtins.{name}") if hasattr(builtins, name) else Unknown("an undefined name")


def bind(frame: Frame, name: str, value: Value) -> None:
    frame.world.heap.write(frame.outer_names.get(name, frame.scope), name, value)


def give_name(value: Value, name: str) -> None:
    """Messages call a value, and hovers a size, by the first name that the program gave it."""
    if type(value) is Tensor or type(value) is Instance:
        value.name = value.name or (None if name == "self" else name)
    elif isinstance(value, Unknown) and not value.has_dim:
        value.size_name = value.size_name or (None if name == "_" else name)
    elif isinstance(value, (Integer, Unknown)) and name != "_":
        if (symbol := as_symbol(value.dim)) is not None:
            symbol.name = symbol.name or name


def _is_unnamed(size: Integer) -> bool:
    symbol = as_symbol(size.dim)
    return symbol is not None and symbol.name is None


def _size_name(frame: Frame, target: ast.Name) -> str:
    """`n` at the first place where its function binds it to a size, then `n′`."""
    function = frame.function.node if frame.function else None
    places = frame.machine.size_bindings.setdefault((function, target.id), [])
    if target not in places:
        places.append(target)
    return target.id + PRIME * places.index(target) if target.id != "_" else "_"


def assign(frame: Frame, target: ast.expr, value: Value) -> None:
    machine = frame.machine
    if isinstance(target, ast.Name):
        if not frame.is_program:
            is_size = type(value) is Integer and _is_unnamed(value)
            give_name(value, _size_name(frame, target) if is_size else target.id)
        if machine.recorded:
            fill_in(frame, target, target.id, value)
        bind(frame, target.id, value)
    elif isinstance(target, ast.Attribute):
        if not frame.is_program:
            give_name(value, target.attr)
        machine.set_attribute(
            frame.evaluate(target.value), target.attr, value, frame.call_at(target)
        )
    elif isinstance(target, ast.Subscript):
        owner, index = frame.evaluate(target.value), frame.evaluate(target.slice)
        set_item(owner, index, value, frame.call_at(target))
        return
    elif isinstance(target, (ast.Tuple, ast.List)):
        _unpack(frame, target, value)
        return
    frame.observe(target, value if type(value) in _PLAIN else frame.world.resolve(value))


def _unpack(frame: Frame, target: ast.Tuple | ast.List, value: Value) -> None:
    value = frame.world.resolve(value)
    if isinstance(value, Either):
        frame.world.each_alternative(value, lambda one: _unpack_one(frame, target, one))
    else:
        _unpack_one(frame, target, value)


def _unpack_one(frame: Frame, target: ast.Tuple | ast.List, value: Value) -> Value:
    call, count = frame.call_at(target), len(target.elts)
    star = next((i for i, part in enumerate(target.elts) if isinstance(part, ast.Starred)), None)
    items = _items_to_unpack(call, value, count if star is None else None)
    elements = exact(items)
    if elements is not None and (
        len(elements) != count if star is None else len(elements) < count - 1
    ):
        items = tuple(Unknown("an unpacking that fails") for _ in range(count))
    for index, part in enumerate(target.elts):
        if isinstance(part, ast.Starred):
            assign(frame, part.value, List(slice_items(items, index, index + 1 - count or None)))
        else:
            position = index if star is None or index < star else index - count
            assign(frame, part, element_at(call, items, position, is_sampled=False))
    return value


def _items_to_unpack(call: LiveCall, value: Value, count: int | None) -> Items:
    if count is not None and isinstance(value, Unknown):
        for index in range(count):
            make_part(call, value, Const(index), has_batch=True)
        return tuple(call.machine.item(value, Const(index), call) for index in range(count))
    if (
        count is not None
        and isinstance(value, Instance)
        and value.cls.find("<unpack>") is not ABSENT
    ):
        value = call.run_method(value, "<unpack>", Const(count))
    return call.machine.items(value, call)
