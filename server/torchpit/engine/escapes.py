"""Forgets what code out of sight could change in the values that it can reach."""

from __future__ import annotations

from collections.abc import Iterable

from torchpit.engine.joins import one_of
from torchpit.engine.world import World
from torchpit.facts.autograd_graph import Node
from torchpit.facts.conditions import is_unusual
from torchpit.facts.configs import Config, doubted, holds_settings
from torchpit.facts.heap import ABSENT, HeapObject, Value
from torchpit.facts.objects import Bound, Function, Instance, Native
from torchpit.facts.sequences import List, Many, Tuple, samples, unknown_items
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import (
    NONE,
    ROLE,
    TRUE,
    Const,
    Dict,
    Either,
    External,
    Integer,
    Lazy,
    Unknown,
)
from torchpit.source.changes import changes_by, changes_on_self, methods_in
from torchpit.source.symbols import name_of
from torchpit.source.syntax import outer_names

STATE = "<state>"  # the slot of a library object whose facts are lost when it escapes
IS_BUFFER = Tensor.IS_BUFFER
_IMMUTABLE = frozenset({Const, Integer, External, type(ABSENT)})
_REPLACEABLE = frozenset({Const, Tensor, Either})
_ANOTHER = Unknown("escaped")  # only ever an operand of `one_of`, which keeps nothing of it


def escape(world: World, values: Iterable[Value]) -> None:
    """Sizes, settings and layers are kept: programs do not hand them out to be replaced."""
    values = tuple(values)
    doubt_configs(world, values)
    seen: set[Value] = set()
    entry, time, escapes = world.entry, len(world.events), world.escapes
    pending: list[tuple[Iterable[Value], bool]] = [(values, False)]
    while pending:
        parts, is_owned = pending.pop()
        for value in parts:
            if type(value) in _IMMUTABLE or value in seen:
                continue
            seen.add(value)
            if isinstance(value, HeapObject):
                if (times := escapes.get(value)) is None:
                    escapes[value] = {entry: time}
                elif entry not in times:
                    times[entry] = time
            if type(value) is Tensor:
                _forget_tensor(world, value, is_owned)
            elif type(value) is Instance:
                pending.append((_forget_instance(world, value), True))
            elif type(value) is Either:
                pending.append((value.leaves, is_owned))
            elif isinstance(value, Unknown):
                if value.aliases or value.slots:
                    pending.append(((*value.aliases, value.slots.get(ROLE, ABSENT)), is_owned))
            elif type(value) is Array:
                value.forget_elements()
            elif type(value) is Function:
                pending.append((_forget_outer_variables(world, value), True))
            else:
                pending.append((_forget_container(world, value, is_owned), is_owned))
    world.spend(len(seen) // 4)


def doubt_configs(world: World, values: Iterable[Value]) -> None:
    """Programs do hand configs out to be changed, but not the copies that a module keeps."""
    if not world.has_configs or is_unusual(world.guard):  # where their values say nothing
        return
    pending, seen = list(values), set()
    for value in pending:
        if type(value) in _IMMUTABLE or type(value) is Tensor:
            continue
        if type(value) is Either:
            pending += value.leaves
        elif type(value) is Tuple:
            pending += samples(value.items)
        elif isinstance(value, Unknown):
            if value.aliases:
                pending += [alias for alias in value.aliases if isinstance(alias, Dict)]
        elif isinstance(value, (Dict, List, Instance)) and value not in seen:
            seen.add(value)
            if "training" not in value.slots:
                pending += _doubt_parts(world, value)
    world.spend(len(seen) // 4)


def _doubt_parts(world: World, owner: Dict | List | Instance) -> list[Value]:
    if isinstance(owner, List):
        items = tuple(doubted(one) if isinstance(one, Value) else one for one in owner.items)
        if any(new is not old for new, old in zip(items, owner.items, strict=True)):
            world.heap.write(owner, List.ITEMS, items)
        return list(samples(items))
    parts = owner.entries() if isinstance(owner, Dict) else dict(owner.attributes())
    for key, old in parts.items():
        if type(old) is not Const:
            new = doubted(old)
        else:
            new = one_of([old], "perhaps replaced") if type(owner) is Config else old
        if new is not old:
            world.heap.write(owner, key, new)
    return list(parts.values())


def _forget_tensor(world: World, tensor: Tensor, is_owned: bool) -> None:
    facts = before = tensor.facts
    facts.storage.is_exposed = True
    is_module_state = tensor.is_parameter or (is_owned and tensor.is_buffer)
    if is_module_state and (facts.device is not None or facts.dtype is not None):
        facts = facts._replace(device=None, dtype=None)
    if facts.is_leaf and facts.requires_grad is not None and (tensor.is_parameter or not is_owned):
        node = world.note_op(Node("leaf", facts.node.call, (facts.node,)))
        node.leaf = tensor
        world.graph.add(node, None, is_source=True)
        facts = facts._replace(requires_grad=None, node=node)
    if facts is not before:
        world.heap.write(tensor, Tensor.FACTS, facts)


def _forget_instance(world: World, instance: Instance) -> list[Value]:
    slots = instance.slots.items()
    parts = [v for name, v in slots if type(v) not in _IMMUTABLE and name != Instance.IS_OPEN]
    for name, value in list(slots) if instance.cls.site else ():
        if type(value) in _REPLACEABLE and name[:1] != "<":
            if _is_replaceable(value) or _is_counter(instance, name, value):
                world.heap.write(instance, name, or_another(value))
    for name in ("training", STATE):
        value = instance.slots.get(name, ABSENT)
        if value is not ABSENT and not isinstance(value, Unknown):
            world.heap.write(instance, name, or_another(value))
    if not instance.is_open:
        world.heap.write(instance, Instance.IS_OPEN, TRUE)
    return parts


def or_another(value: Value) -> Unknown:
    return one_of([value, _ANOTHER], "escaped")


def _forget_outer_variables(world: World, callback: Function) -> list[Value]:
    """Its holder may call it at any time, as a layer does its hooks. Gives what it fills."""
    for name, is_global in outer_names(callback.site).items():
        scope = callback.closure.holder_of(name, is_global=is_global)
        world.heap.write(scope, name, Unknown("what a callback assigns"))
    filled: list[Value] = []
    for change in changes_by(callback.site):
        if change.is_outer and change.is_filled:
            scope = callback.closure.holder_of(change.variable, is_global=False)
            value = world.variable(scope, change.variable)
            for name in change.attributes:
                value = value.get(name) if isinstance(value, Instance) else ABSENT
            filled += [value] if isinstance(value, (List, Dict)) else []
    return filled


def _is_replaceable(value: Value) -> bool:
    """State that methods set and reset: None, or a result kept from an earlier call."""
    if type(value) is Either:
        return any(map(_is_replaceable, value.leaves))
    if type(value) is Const:
        return value.value is None
    return isinstance(value, Tensor) and value.facts.is_leaf is not True


def _is_counter(instance: Instance, name: str, value: Value) -> bool:
    """A count or a sum that is still 0, and that a method assigns."""
    if not isinstance(value, Const) or type(value.value) not in (int, float) or value.value:
        return False
    methods = (method for base in instance.cls.mro for method in methods_in(base.site))
    later = (method for method in methods if name_of(method) != "__init__")
    return any(one.attributes == (name,) for method in later for one in changes_on_self(method))


def _forget_container(world: World, value: Value, is_owned: bool) -> Iterable[Value]:
    if isinstance(value, List):
        parts = list(samples(value.items))
        is_fixed = parts and all(
            isinstance(p, (Instance, Const)) or holds_settings(p) for p in parts
        )
        if not is_fixed:
            forget_items(world, value)
        return parts
    if isinstance(value, Dict):
        entries = value.entries()
        for key, entry in entries.items():
            if not is_owned and (type(entry) is Tensor or entry == NONE):
                world.heap.write(value, key, or_another(entry))
        if not value.is_open:
            world.heap.write(value, Dict.IS_OPEN, TRUE)
        return entries.values()
    if isinstance(value, Tuple):
        return samples(value.items)
    if isinstance(value, Bound):
        return [value.receiver]
    return value.holds if isinstance(value, (Native, Lazy)) else ()


def forget_items(world: World, value: List) -> None:
    if not _is_forgotten(value):
        like = one_of([*samples(value.items), _ANOTHER], "escaped")
        world.heap.write(value, List.ITEMS, unknown_items("escaped", like=like))


def forget_entries(world: World, value: Dict) -> None:
    """Any of them may be gone, or elsewhere."""
    escape(world, [value])
    for key in value.entries():
        world.heap.write(value, key, ABSENT)


def _is_forgotten(value: List) -> bool:
    only = value.items[0] if len(value.items) == 1 else None
    return isinstance(only, Many) and all(isinstance(v, Unknown) for v in samples(value.items))
