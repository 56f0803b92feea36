"""Describes all that an import can reach in a run, apart from its identity.

It starts from the variables and the helpers that the import needs. Two runs give equal keys if
these hold the same things, shared in the same way, and `parts` then maps the objects of one run
onto those of the other. Only the library's own objects stand in a key as themselves.

A module counts for its needed variables alone. The past of a call, an event or a graph node is not
followed. The code behind a value, such as a `partial`, is followed into its closure.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from enum import Enum
from operator import is_
from pathlib import PurePath
from types import BuiltinFunctionType, CellType, EllipsisType, FunctionType, NoneType
from typing import TYPE_CHECKING, Any

from torchpit.engine.import_journal import ALL_VARIABLES
from torchpit.engine.live_calls import LiveCall
from torchpit.engine.replay.forms import (
    ATOM,
    COMPARED_BY_IDENTITY,
    DICT,
    FORM_OF,
    FROZEN,
    LIST,
    TUPLE,
    fields_of,
    traits_of,
)
from torchpit.engine.replay.journal import NotRepeatable
from torchpit.facts.assumptions import Assumption
from torchpit.facts.autograd_graph import Node
from torchpit.facts.calls import Call
from torchpit.facts.conditions import Condition
from torchpit.facts.devices import Device
from torchpit.facts.dims import Poly
from torchpit.facts.events.core import Entry, Event
from torchpit.facts.heap import ABSENT, HeapObject, Location, Value
from torchpit.facts.objects import ModuleScope, Native
from torchpit.facts.values import FALSE, NONE, TRUE, Const, External, Unknown
from torchpit.interpreter.snapshots.needs import Needs
from torchpit.models.kit.registry import is_in_tables
from torchpit.source.files import Site, SourceFile

if TYPE_CHECKING:
    from torchpit.interpreter.machine import Interpreter

# What belongs to no run.
PLAIN = (
    *(NoneType, bool, int, float, str, bytes, EllipsisType, type, BuiltinFunctionType, Enum),
    *(PurePath, ast.AST, SourceFile, Site, Assumption, Device, type(ABSENT), External),
)
_UNREAD_OF_A_CONDITION = ("tests", "written")
_STEPS_FOR_A_PART = 4  # with more parts, comparing them would cost as much as the import


def is_plain_function(function: FunctionType) -> bool:
    return not (function.__closure__ or function.__defaults__ or function.__kwdefaults__)


class ModuleInputs:
    def __init__(self, machine: Interpreter, needs: Needs) -> None:
        """Raises `NotRepeatable`."""
        world = self._world = machine.world
        self._entry_file = machine.entry_file
        self._stems = {module: stem for stem, module in machine.importer.modules.items()}
        self.parts: list[Any] = [machine, world, world.entry]
        opaque = len(self.parts)
        self.masks: list[int] = []
        self._places = {id(part): place for place, part in enumerate(self.parts)}
        self._fields: dict[int, dict[str, object]] = {}  # of each part by its id, as they were
        self._slots: dict[HeapObject, dict[Any, object]] = {}
        self._key: list[object] = [
            *(world.entry.function is None, world.is_timed, world.has_configs),
            *(world.picks.takes_defaults, machine.shortcuts.stage),
        ]
        self._add(world.modes)
        modules = machine.importer.modules
        self._add([modules[stem] for stem, had_run in needs.modules.items() if had_run])
        for stem, name in needs.variables:
            self._add(modules[stem])
            self._add_variable(modules[stem], name)
        for site in needs.functions:
            self._add(machine.shortcuts.lessons_of(site.node))
            if site.node in needs.skipped:
                self._key.append(frozenset(machine.coverage.arms_of(site.node).items()))
        for place, part in enumerate(self.parts):  # which grow
            if place > needs.steps // _STEPS_FOR_A_PART:
                raise NotRepeatable
            if place >= opaque:
                self._take_apart(part)
        self.key = tuple(self._key)

    def changed_fields(self, part: object) -> list[str]:
        """Since the key was taken. Slots are left out."""
        before = self._fields.get(id(part), {}).items()
        return [name for name, old in before if not _is_same(getattr(part, name), old)]

    def changed_slots(self) -> Iterator[Location]:
        for owner, before in self._slots.items():
            if owner in self._stems:
                keys = (k for k, old in before.items() if owner.slots.get(k, ABSENT) is not old)
            else:
                keys = (k for k, new in owner.slots.items() if before.get(k) is not new)
            yield from ((owner, key) for key in keys)

    def _add_variable(self, module: ModuleScope, name: str) -> None:
        names = [*module.slots] if name == ALL_VARIABLES else [name]
        held = {one: module.slots.get(one, ABSENT) for one in names}
        self._slots.setdefault(module, {}).update(held)
        self._add(held)

    def _add(self, value: Any) -> None:
        cls, key = type(value), self._key
        if cls is Const and not (value.origin and value.origin.operands):
            is_shared = value is NONE or value is TRUE or value is FALSE
            key += type(value.value), value.value, value.origin, is_shared
        elif isinstance(value, PLAIN):
            if type(value) is Site and value.file is self._entry_file:  # whose imports do not wait
                raise NotRepeatable
            key += cls, value
        elif id(value) in self._places:
            key.append((self._places[id(value)],))
        elif self._belongs_to_library(value):
            key.append(value)
        elif cls is Poly:
            self._add(value.terms)
        elif FORM_OF[cls] in (TUPLE, LIST, DICT) and cls not in COMPARED_BY_IDENTITY:
            key += cls, len(value)
            for item in _in_order(value):
                self._add(item)
        else:
            key.append(cls)
            self._places[id(value)] = len(self.parts)
            self.parts.append(value)

    def _belongs_to_library(self, value: object) -> bool:
        if type(value) is Native:
            return is_in_tables(value)
        if type(value) is FunctionType:
            return is_plain_function(value)
        return getattr(value, "serial", self._world.began) < self._world.began

    def _take_apart(self, part: Any) -> None:
        key = self._key
        if isinstance(part, (Call, Event)):
            key.append(part.site)
        elif type(part) is Node:
            key += traits_of(part)
            self._add((part.call, part.devices))
            self._add_masks(part.bit, part.must, part.may)
        elif isinstance(part, COMPARED_BY_IDENTITY):
            self._add(tuple(part))
        elif type(part) is FunctionType:
            key.append(part.__code__)
            self._add((part.__closure__, part.__defaults__, part.__kwdefaults__))
        elif type(part) is CellType:
            self._add_fields(part, ["cell_contents"])
        elif type(part) is Const:
            key += type(part.value), part.value
            self._add(part.origin)
        elif FORM_OF[type(part)] is not ATOM or type(part) is LiveCall:
            self._add_object(part)
        elif type(part) is not Entry:
            raise NotRepeatable

    def _add_object(self, part: Any) -> None:
        world, names = self._world, fields_of(part)
        if isinstance(part, Condition):
            names = tuple(name for name in names if name not in _UNREAD_OF_A_CONDITION)
        self._add_fields(part, (name for name in names if name not in ("serial", "slots")))
        if type(part) is ModuleScope and part in self._stems:
            self._key.append(self._stems[part])
        elif isinstance(part, HeapObject):
            self._slots[part] = part.slots.copy()
            self._add(part.slots)
        if isinstance(part, HeapObject):
            times = world.escapes.get(part, ())
            self._key += bool(times), world.entry in times, world.heap.is_permanent(part)
            self._key.append(world.picks.behind([part], 0))
        if isinstance(part, Unknown):
            self._add_masks(part.depends)
            if part.depends:
                self._add(world.graph.nodes[part.depends.bit_length() - 1])
        if isinstance(part, Unknown) or FORM_OF[type(part)] is FROZEN:
            self._add_code_of(part)

    def _add_code_of(self, value: Value) -> None:
        for table in self._world.closures.tables():
            self._add(table.get(value))

    def _add_fields(self, part: object, names: Iterable[str]) -> None:
        before = self._fields[id(part)] = {}
        for name in names:
            held = field_of(part, name)
            before[name] = held.copy() if type(held) in (list, dict, set) else held
            if name != "depends":
                self._add(held)

    def _add_masks(self, *masks: int) -> None:
        """Of a set of graph nodes, the key has only how it overlaps the others."""
        known, graph = self.masks, self._world.graph
        for mask in masks:
            if mask >> len(graph.nodes):  # of another entry's graph
                raise NotRepeatable
            if not mask or mask in known:
                self._key.append(known.index(mask) if mask else None)
            else:
                both = ((index, mask & other, other) for index, other in enumerate(known))
                self._key.append(tuple((i, c == mask, c == other) for i, c, other in both if c))
                self._key.append(not mask & graph.holders)
                known.append(mask)


def field_of(part: object, name: str) -> Any:
    try:
        return getattr(part, name)
    except ValueError as error:  # a closure's variable that was never set
        raise NotRepeatable from error


def _in_order(container: Any) -> Iterable[object]:
    if isinstance(container, dict):
        return *container, *container.values()
    if isinstance(container, (set, frozenset)):
        return sorted(container, key=_age)
    return container  # type: ignore[no-any-return]


def _age(member: Any) -> int:
    """Of a test, or of a polynomial's factor."""
    return getattr(member[0] if isinstance(member, tuple) and member else member, "serial", 0)


def _is_same(new: Any, old: Any) -> bool:
    if type(new) is not type(old):
        return False
    if type(new) in (list, dict, set):
        return len(new) == len(old) and all(map(is_, _in_order(new), _in_order(old)))
    return new is old or (type(new) in (int, str) and new == old)
