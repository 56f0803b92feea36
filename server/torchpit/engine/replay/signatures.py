"""Describes a call's inputs apart from their identity, so that two calls can be told alike.

Two batches have equal keys if their facts agree and their parts are shared in the same way. `parts`
then lists their tensors, symbols and so on in the same order, which maps one onto the other.

Three things are not taken apart. What is older than the running loop, or is code or a model, is an
*anchor*: it stands in the key as itself. A node, a call or an event is a part whose past is not
followed. A set of graph nodes is a *mask*, of which the key has only how it overlaps the others.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import inf
from typing import Any

from torchpit.engine.replay.forms import (
    ATOM,
    COMPARED_BY_IDENTITY,
    DICT,
    ENTITY,
    FORM_OF,
    FROZEN,
    fields_of,
    traits_of,
)
from torchpit.engine.replay.journal import NotRepeatable
from torchpit.engine.world import World
from torchpit.facts.autograd_graph import Node, Storage
from torchpit.facts.calls import Call
from torchpit.facts.conditions import Condition
from torchpit.facts.dims import Poly
from torchpit.facts.events.core import Event
from torchpit.facts.heap import ABSENT, HeapObject, Location
from torchpit.facts.objects import Class, Function, Instance, Native, Scope
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import FALSE, NONE, TRUE, Const, Lazy, Unknown

SHARERS = ("views", "perhaps_shared")  # the lists of a storage that only a write reads
_MOST_PARTS = 600
_ALWAYS_ANCHORS = (Function, Native, Lazy, Class, Scope, Condition)


class Signature:
    def __init__(
        self,
        world: World,
        *values: object,
        changing: Sequence[Location] = (),
        since: float = inf,
        most_parts: int = _MOST_PARTS,
    ) -> None:
        """Raises `NotRepeatable` if there is too much to compare.

        `changing` has the slots of lasting objects that each call writes, as `self.attention`.
        The other views of a tensor are parts if their serial number is above `since`.
        """
        self._world, self.changing, self._since = world, changing, since
        self._most_parts = most_parts
        self.key: list[object] = []
        self.parts: list[Any] = []
        self.anchors: list[object] = []
        self.masks: list[int] = []
        self._fields: dict[int, dict[str, object]] = {}  # of each part by its id, before the call
        self._places: dict[int, int] = {}
        for value in values:
            self._add(value)
        self.key += changing
        self._add([owner.slots.get(key, ABSENT) for owner, key in changing])
        self.anchors += (owner for owner, _ in changing)

    def changed_fields(self, part: object) -> list[str]:
        """Since the signature was taken. Slots and a storage's sharers are left out."""
        before = self._fields.get(id(part), {}).items()
        changed = (name for name, old in before if getattr(part, name) != old)
        return [name for name in changed if name not in ("slots", *SHARERS)]

    @contextmanager
    def as_it_was(self) -> Iterator[None]:
        """Inside, the parts have the fields that they had when the signature was taken."""
        fields = [(p, *field) for p in self.parts for field in self._fields.get(id(p), {}).items()]
        present = [(part, name, getattr(part, name)) for part, name, _ in fields]
        try:
            for part, name, held in fields:
                setattr(part, name, held)
            yield
        finally:
            for part, name, held in present:
                setattr(part, name, held)

    def _add(self, value: Any) -> None:
        cls, key = type(value), self.key
        form = FORM_OF[cls]
        if form is ATOM or value is NONE or value is TRUE or value is FALSE:
            key.append(value)
        elif cls is Poly:
            self._add_polynomial(value)
        elif form is ENTITY or form is FROZEN or cls in COMPARED_BY_IDENTITY:
            if id(value) in self._places:
                key.append((self._places[id(value)],))
            elif self._is_anchor(value):
                key.append(value)
                self.anchors.append(value)
            else:
                self._add_part(value)
        else:
            key += cls, len(value)
            for item in (*value, *value.values()) if form is DICT else value:
                if FORM_OF[type(item)] is ATOM:
                    key.append(item)
                else:
                    self._add(item)

    def _add_polynomial(self, poly: Poly) -> None:
        self.key += Poly, len(poly.terms)
        for monomial, coefficient in poly.terms.items():
            self.key += coefficient, len(monomial)
            for factor in sorted(monomial, key=lambda one: getattr(one[0], "serial", 0)):
                self._add(factor)

    def _is_anchor(self, value: object) -> bool:
        if isinstance(value, _ALWAYS_ANCHORS):
            return True
        if isinstance(value, Instance) and "training" in value.slots:
            return True
        if isinstance(value, Tensor) and value.is_parameter:
            return True
        began = self._world.loop_began
        return getattr(value, "serial", began) < began

    def _add_part(self, value: Any) -> None:
        if len(self.parts) == self._most_parts:
            raise NotRepeatable
        self._places[id(value)] = len(self.parts)
        self.parts.append(value)
        key, world = self.key, self._world
        key.append(type(value))
        if isinstance(value, (Call, Event)):
            return
        if isinstance(value, Node):
            self._add_node(value)
        elif isinstance(value, Const):
            key += type(value.value), value.value
            self._add(value.origin)
        elif isinstance(value, COMPARED_BY_IDENTITY):
            self._add(tuple(value))
        else:
            fields = {name: getattr(value, name) for name in fields_of(value) if name != "serial"}
            self._fields[id(value)] = {
                name: held.copy() if type(held) in (list, dict) else held
                for name, held in fields.items()
            }
            fields.pop("depends", None)
            if isinstance(value, Tensor):  # a call only asks whether it still lacks one
                fields["name"] = value.name is None
            for name in SHARERS if isinstance(value, Storage) else ():
                fields[name] = not fields[name], [t for t in fields[name] if t.serial > self._since]
            self._add([*fields.values()])
        if isinstance(value, HeapObject):
            key += world.picks.behind([value], 0), value in world.escapes
        if isinstance(value, Unknown):
            key.append(value in world.closures.make_part)
            self._add_mask(value.depends)
            if 0 < value.depends.bit_length() <= len(world.graph.nodes):
                self._add(world.graph.nodes[value.depends.bit_length() - 1])

    def _add_node(self, node: Node) -> None:
        """With all that a model asks of an operand's node."""
        if type(node) is not Node:
            raise NotRepeatable
        self.key += traits_of(node)
        self._add((node.call, node.devices))
        for mask in (node.bit, node.must, node.may):
            self._add_mask(mask)

    def _add_mask(self, mask: int) -> None:
        world, masks = self._world, self.masks
        if not mask or mask in masks:
            self.key.append(masks.index(mask) if mask else None)
            return
        overlaps = [(i, both == mask, both == m) for i, m in enumerate(masks) if (both := mask & m)]
        is_carried = not mask >> world.passes[-1].nodes_before
        self.key += overlaps, is_carried, not mask & world.graph.holders
        masks.append(mask)
