"""The lasting state that a call may have read: its model, its globals, and all that they hold.

It is taken once the call has returned, so it includes what the call filled in on first use, such
as an unknown attribute. All calls that are replayed share these objects.
"""

from __future__ import annotations

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from torchpit.engine.replay.forms import ATOM, ENTITY, FORM_OF
from torchpit.engine.replay.journal import Journal, NotRepeatable
from torchpit.engine.replay.signatures import Signature
from torchpit.engine.world import World
from torchpit.facts.autograd_graph import Node, Storage
from torchpit.facts.calls import Call
from torchpit.facts.conditions import Condition, Guard
from torchpit.facts.dims import Poly, Symbol, symbols_in
from torchpit.facts.events.core import Event
from torchpit.facts.heap import ABSENT, HeapObject, Location
from torchpit.facts.objects import Class, Instance, Scope
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import Unknown

_MOST_OBJECTS = 30_000
_NOT_ENTERED = (Scope, Call, Event, Condition)  # a scope counts only for the names that were read


class Environment:
    def __init__(self, world: World, inputs: Signature, journal: Journal, began: int) -> None:
        """`began` is the serial number at which the call did. Raises `NotRepeatable`."""
        self._began, self._graph = began, world.graph
        self.objects: dict[int, Any] = {}  # by id
        self.mask = 0  # the graph nodes among them, and all that those reach
        self.storages: list[Storage] = []
        self._instances: set[Instance] = set()
        self._slots: list[dict[Any, Any]] = []
        self._weights: set[Storage] = set()
        self.variables = [(s, name) for s, name in journal.variables if s.serial <= began]
        with _hidden(inputs.changing):
            self._values = [scope.slots.get(name) for scope, name in self.variables]
            self._gather([*inputs.anchors, *self._values, *world.picks.lasting()])
            self._guard = self._bearing(world.guard, inputs, world)
            self._gather([test.condition.key for test in self._guard])
            self._copies = list(map(dict, self._slots))
        self._state = self._other_state(world)

    def _gather(self, level: list[Any]) -> None:
        objects = self.objects
        while level:
            found = {id(one): one for one in level if FORM_OF[type(one)] is not ATOM}
            new = [one for place, one in found.items() if place not in objects]
            objects.update(found)
            if len(objects) > _MOST_OBJECTS:
                raise NotRepeatable
            level = []
            entered = [o for o in new if FORM_OF[type(o)] is not ENTITY or self._note(o, level)]
            level += gc.get_referents(*entered)

    def _note(self, entity: object, more: list[Any]) -> bool:
        """Whether all its fields are part of the environment."""
        if isinstance(entity, _NOT_ENTERED) or (isinstance(entity, Class) and not entity.site):
            return False
        if isinstance(entity, Node):
            self._check_age(entity)
            self.mask |= entity.may
            more.append(entity.call)
            return False
        if isinstance(entity, Storage):
            self.storages.append(entity)
            more.append(entity.inference)
            return False
        if isinstance(entity, HeapObject):
            self._slots.append(entity.slots)
        if isinstance(entity, Instance):
            self._instances.add(entity)
        elif isinstance(entity, Unknown):
            self._check_age(*symbols_in(entity.dim) if entity.has_dim else ())
            self.mask |= entity.depends
            more += islice(self._graph.members(entity.depends), 1)
        elif isinstance(entity, Tensor) and entity.is_parameter:
            self._weights.add(entity.facts.storage)
        return True

    def _check_age(self, *filled_in: Node | Symbol) -> None:
        """The first use of an unknown as a tensor or a size differs from the later ones."""
        if any(one.serial > self._began for one in filled_in):
            raise NotRepeatable

    def watch_versions(self, storages: Iterable[Storage], world: World) -> None:
        """An optimizer's step leaves a summary good, unless it wrote to one of these."""
        self._weights.difference_update(storages)
        self._state = self._other_state(world)

    def _other_state(self, world: World) -> object:
        return (
            [(s.is_exposed, s in self._weights or len(s.writes)) for s in self.storages],
            self._instances & world.escapes.keys(),
            self.mask >> world.passes[-1].nodes_before,
        )

    def _bearing(self, guard: Guard, inputs: Signature, world: World) -> Guard:
        """The tests that the call could repeat, as it can reach all that they are about."""
        given, began = set(map(id, inputs.parts)), world.began
        return frozenset(test for test in guard if self._is_in_reach(test.condition, given, began))

    def _is_in_reach(self, part: object, given: set[int], began: int) -> bool:
        if id(part) in self.objects or id(part) in given:
            return True
        if isinstance(part, Condition) and part.key is not None:
            return self._is_in_reach(part.key, given, began)
        if isinstance(part, (tuple, frozenset, Poly)) and FORM_OF[type(part)] is not ATOM:
            inner = part.symbols if isinstance(part, Poly) else part
            return all(self._is_in_reach(one, given, began) for one in inner)
        return isinstance(part, Class) or getattr(part, "serial", 0) <= began

    def is_unchanged(self, world: World, old: Signature, new: Signature) -> bool:
        """For a call with the inputs `new`, whose key is that of the recorded `old`."""
        objects = self.objects
        with _hidden(new.changing):
            values = [scope.slots.get(name) for scope, name in self.variables]
            is_as_it_was = self._slots == self._copies and self._values == values
        return (
            is_as_it_was
            and not any(
                a is not b and (id(a) in objects or id(b) in objects)
                for a, b in zip(old.parts, new.parts, strict=True)
            )
            and all(
                a & self.mask == b & self.mask and (a & ~self.mask == 0) is (b & ~self.mask == 0)
                for a, b in zip(old.masks, new.masks, strict=True)
            )
            and self._guard == self._bearing(world.guard, new, world)
            and self._state == self._other_state(world)
        )


@contextmanager
def _hidden(locations: Iterable[Location]) -> Iterator[None]:
    """What these slots hold is part of the signature."""
    held = [(owner, key, owner.slots[key]) for owner, key in locations if key in owner.slots]
    for owner, key, _ in held:
        owner.slots[key] = ABSENT
    try:
        yield
    finally:
        for owner, key, content in held:
            owner.slots[key] = content
