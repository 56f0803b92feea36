"""A template that outlives its run: all that belongs to a run is either an input or copied."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from types import CellType, FunctionType
from typing import Any

from torchpit.engine.live_calls import LiveCall
from torchpit.engine.replay.forms import ATOM, ATOMS, FORM_OF, FROZEN
from torchpit.engine.replay.journal import NotRepeatable
from torchpit.engine.replay.templates import WORLD, Start, Template
from torchpit.engine.world import World
from torchpit.facts.conditions import Condition
from torchpit.facts.dims import Poly
from torchpit.facts.events.core import Entry
from torchpit.facts.objects import Class, Native
from torchpit.interpreter.snapshots.inputs import PLAIN, ModuleInputs, field_of, is_plain_function
from torchpit.models.kit.registry import is_in_tables


class ModuleTemplate(Template):
    _atoms = ATOMS - {Entry}

    def __init__(
        self, made: Sequence[object], start: Start, inputs: ModuleInputs, world: World
    ) -> None:
        """Raises `NotRepeatable`."""
        self._handlers = world.closures.handlers
        self._own_conditions: dict[Condition, bool] = {}
        super().__init__(made, start, inputs, {}, 0, (), world)
        del self._handlers, self._own_conditions, self._inputs, self._modes

    def _add_inputs(self) -> None:
        super()._add_inputs()
        for part in self._inputs.parts:
            if FORM_OF[type(part)] in (ATOM, FROZEN) and (new := self._inputs.changed_fields(part)):
                place = self._places[id(part)]
                self._add_fields(slice(place, place + 1), [part], new)

    def _add(self, cls: type, batch: list[Any]) -> None:
        batch = [value for value in batch if id(value) not in self._places]
        if not batch:
            return
        if cls is FunctionType:
            self._add_functions(batch)
        elif cls is CellType:
            # A number in a closure may be a time or a set of nodes.
            if any(type(field_of(cell, "cell_contents")) is int for cell in batch):
                raise NotRepeatable
            self._add_new(CellType, batch, ("cell_contents",))
        elif cls is LiveCall:
            self._add_new(partial(object.__new__, cls), batch, LiveCall.__slots__)
        elif FORM_OF[cls] is ATOM and not issubclass(cls, PLAIN):
            raise NotRepeatable
        elif cls is Native:
            own = [one for one in batch if not is_in_tables(one)]
            if not all(map(self._handlers.__contains__, own)):
                raise NotRepeatable
            self._add_constants([one for one in batch if is_in_tables(one)])
            super()._add(cls, own)
        else:
            super()._add(cls, batch)

    def _add_functions(self, batch: list[FunctionType]) -> None:
        self._add_constants([one for one in batch if is_plain_function(one)])
        for function in batch:
            if id(function) not in self._places:
                parts = function.__defaults__, function.__closure__, function.__kwdefaults__
                build = partial(_functions, function.__code__, function.__globals__)
                self._add_rows([function], [self._places_of(parts)], build)

    def _are_new(self, cls: type, batch: list[Any]) -> list[bool]:
        if cls is Class:  # without a site, a named tuple is the only kind that a run makes itself
            return [
                one.serial > self._start.serial
                and (one.site is not None or one.slots.get("__new__") in self._handlers)
                for one in batch
            ]
        return super()._are_new(cls, batch)

    def _is_shared(self, entity: object) -> bool:
        return getattr(entity, "serial", self._run_began) < self._run_began

    def _add_conditions(self, batch: list[Condition]) -> None:
        """Another run may have tested the same values before, unless the import made one."""
        self._add_entities(type(batch[0]), list(filter(self._is_own, batch)))
        for condition in batch:
            if id(condition) in self._places:
                continue
            if self._is_shared(condition):
                self._add_constants([condition])
            elif condition.key is None:
                raise NotRepeatable
            else:
                parts = self._places_of((condition.key, condition.parts, condition.equality))
                model = Condition(condition.usually, condition.assumptions)
                self._add_rows([condition], [(WORLD, *parts)], partial(_conditions, model))

    def _is_own(self, part: Any) -> bool:
        """Whether it is, or holds, something that is new in each copy."""
        if isinstance(part, (tuple, frozenset, Poly)):
            return any(map(self._is_own, part.symbols if isinstance(part, Poly) else part))
        if getattr(part, "serial", 0) < self._start.serial:
            return False
        if isinstance(part, Condition) and part.key is not None:
            if part not in self._own_conditions:
                self._own_conditions[part] = self._is_own(part.key)
            return self._own_conditions[part]
        return True


def _functions(code: Any, names: dict[str, Any], rows: Iterable[Any]) -> Iterator[object]:
    for defaults, closure, keywords in rows:
        function = FunctionType(code, names, None, defaults, closure)
        function.__kwdefaults__ = keywords
        yield function


def _conditions(model: Condition, rows: Iterable[Any]) -> Iterable[object]:
    return [world.conditions.like(model, *parts) for world, *parts in rows]
