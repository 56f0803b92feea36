"""Copies all that a call made, with other inputs in place of those that it had.

A template is a table with a place for each object. A place holds one of:

- a constant, such as a site, a weight, or a tuple of constants;
- an input, which each copy is given;
- a new entity. These may refer to each other, so all are made empty and are filled last;
- what a step builds from earlier places: a tuple, a dict, a polynomial, a number.

Times, serial numbers and the bits of graph nodes are kept relative to the start of the call. A call
makes some forty objects for each op, so both recording and copying work on all objects of one class
at once, and leave the loops to `map` and `zip`.

An older entity that is neither an input nor in the environment shows that the call read something
which no summary would check. Such a call gets no template.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain, compress, count, filterfalse, repeat, starmap
from operator import attrgetter, is_, not_, or_
from typing import Any, NamedTuple, Protocol, TypeAlias

from torchpit.engine.replay.forms import (
    ATOM,
    ATOMS,
    DICT,
    ENTITY,
    FORM_OF,
    FROZEN,
    TUPLE,
    fields_of,
)
from torchpit.engine.replay.journal import NotRepeatable
from torchpit.engine.world import World
from torchpit.facts.autograd_graph import Reversal, Saved, Storage
from torchpit.facts.calls import Call
from torchpit.facts.conditions import Condition, Guard
from torchpit.facts.dims import Poly
from torchpit.facts.events.core import Event, Moment, Pass
from torchpit.facts.heap import next_serial
from torchpit.facts.objects import Class, Function, Scope
from torchpit.facts.runs import Observation
from torchpit.facts.tensors import Seal, Tensor
from torchpit.facts.values import Const, Integer

_Rows: TypeAlias = Iterator[tuple[Any, ...]]
_Build: TypeAlias = Callable[[_Rows], Iterable[object]]  # an object from each row of parts

# The first places of each table. The inputs follow them.
_SERIAL, _TIME, _NODES, _OPS, _GUARD, _PASSES, WORLD, _MASKS, _FIRST_INPUT = range(9)
_COUNTS = {"time": _TIME, "began": _TIME, "nodes_before": _NODES, "ops_before": _OPS}
_SETS_OF_NODES = frozenset({"bit", "must", "may", "depends", "held"})
_run_out: Callable[[Iterable[object]], object] = partial(deque, maxlen=0)


class Start(NamedTuple):
    """Where a run stands as a call begins."""

    serial: int
    time: int
    nodes: int
    ops: int
    guard: Guard  # as events have it
    passes: tuple[Pass, ...]

    @staticmethod
    def of(world: World) -> Start:
        counts = len(world.events), len(world.graph.nodes), len(world.ops)
        return Start(next_serial(), *counts, world.open_guard(), world.passes)


class Escape(NamedTuple):
    value: object
    time: int


class Inputs(Protocol):
    """The objects that each copy is given, and the sets of graph nodes among them."""

    parts: list[Any]
    masks: list[int]

    def changed_fields(self, part: object) -> list[str]: ...


class Template:
    _atoms = ATOMS

    def __init__(
        self,
        made: Sequence[object],
        start: Start,
        inputs: Inputs,
        lasting: dict[int, Any],
        lasting_mask: int,
        left_out: Sequence[int],
        world: World,
    ) -> None:
        """`left_out` has the times of the events that no copy has. Raises `NotRepeatable`."""
        self._start, self._inputs, self._left_out = start, inputs, left_out
        self._lasting, self._lasting_mask = lasting, lasting_mask
        self._run_began, self._modes = world.began, world.modes
        self._table: list[Any] = [None] * (_FIRST_INPUT + len(inputs.parts))
        self._varying = set(range(len(self._table)))
        self._places: dict[int, int] = {}  # by id
        self._steps: list[tuple[slice, Callable[[list[Any]], Iterable[object]]]] = []
        self._fields: list[tuple[slice, str, Sequence[int]]] = []
        self._unfilled: list[tuple[slice, list[Any], Sequence[str]]] = []
        # What is made on first use counts as being as old as the input that it belongs to.
        self._inputs_by_serial: dict[int, int] = {}
        self._add_inputs()
        self._made = self._places_of(made)
        for unfilled in self._unfilled:
            self._add_fields(*unfilled)
        del self._places, self._varying, self._unfilled, self._lasting

    @property
    def size(self) -> int:
        return len(self._table)

    def copy(self, start: Start, inputs: Inputs, world: World) -> list[Any]:
        """Of `made`. It changes the inputs as the call did, except for their slots."""
        table = self._table.copy()
        table[: _FIRST_INPUT + len(inputs.parts)] = *start, world, inputs.masks, *inputs.parts
        for places, step in self._steps:
            table[places] = step(table)
        for owners, name, contents in self._fields:
            _run_out(map(setattr, table[owners], repeat(name), _at(table, contents)))
        return list(_at(table, self._made))

    def _add_inputs(self) -> None:
        own = [
            (place, part)
            for place, part in enumerate(self._inputs.parts, _FIRST_INPUT)
            if id(part) not in self._lasting
        ]
        for place, part in own:
            self._places[id(part)] = place
            if hasattr(part, "serial"):
                self._inputs_by_serial.setdefault(part.serial, place)
        for place, part in own:
            if FORM_OF[type(part)] is ENTITY:
                self._add_fields(slice(place, place + 1), [part], self._inputs.changed_fields(part))

    def _add_fields(self, places: slice, entities: list[Any], names: Iterable[str]) -> None:
        self._fields += ((places, name, self._column(name, entities)) for name in names)

    def _column(self, name: str, owners: Sequence[Any]) -> Sequence[int]:
        """The places of what one field holds."""
        values = list(map(attrgetter(name), owners))
        if name in _COUNTS:
            return self._counts(_COUNTS[name], values)
        if name in _SETS_OF_NODES and any(values):
            return self._sets_of_nodes(values)
        if name == "serial":
            return self._serials(values)
        if name == "version":
            return self._versions([owner.storage for owner in owners], values)
        if name == "guard":
            return self._guards(values)
        if name == "seal" and any(values):
            self._add_seals(owners)
        kinds = set(map(type, values))
        if self._atoms.issuperset(kinds):
            self._table += values
            return range(len(self._table) - len(values), len(self._table))
        if kinds in ({list}, {dict}) and not any(values):
            return self._add_step(len(values), partial(_blank, kinds.pop(), len(values)))
        return self._places_of(values)

    def _places_of(self, values: Sequence[Any]) -> list[int]:
        ids = list(map(id, values))
        if not all(map(self._places.__contains__, ids)):
            by_id = dict(zip(ids, values, strict=True))
            new = list(filterfalse(self._places.__contains__, by_id))
            if not self._lasting.keys().isdisjoint(new):
                self._add_constants([by_id[one] for one in new if one in self._lasting])
                new = list(filterfalse(self._lasting.__contains__, new))
            unplaced = list(map(by_id.__getitem__, new))
            kinds = list(map(type, unplaced))
            for cls in dict.fromkeys(kinds):
                self._add(cls, list(compress(unplaced, map(is_, kinds, repeat(cls)))))
        return list(map(self._places.__getitem__, ids))

    def _add(self, cls: type, batch: list[Any]) -> None:
        form = FORM_OF[cls]
        if form is ATOM:
            return self._add_constants(batch)
        if not self._places.keys().isdisjoint(map(id, batch)):  # as a part of another value
            batch = [value for value in batch if id(value) not in self._places]
        if not batch:
            return None
        if cls is Reversal:  # it has a whole guard
            raise NotRepeatable
        if cls in (Moment, Observation, Saved, Escape):
            columns = [self._column(name, batch) for name in batch[0]._fields]
            return self._add_rows(batch, zip(*columns, strict=True), partial(_named_tuples, cls))
        if issubclass(cls, Condition):
            return self._add_conditions(batch)
        if form is ENTITY:
            return self._add_entities(cls, batch)
        if form is FROZEN and cls is not Poly:
            return self._add_frozen(cls, batch)
        by_length = defaultdict(list)
        for value in batch:
            if cls is tuple and value and type(value[0]) is Pass:
                self._add_passes(value)
            else:
                by_length[len(value.terms if cls is Poly else value)].append(value)
        for length, alike in by_length.items():
            self._add_containers(cls, length, alike)
        return None

    def _add_constants(self, values: Sequence[object]) -> None:
        self._places.update(zip(map(id, values), count(len(self._table))))
        self._table += values

    def _add_step(self, size: int, step: Callable[[list[Any]], Iterable[object]]) -> range:
        places = range(len(self._table), len(self._table) + size)
        self._table += repeat(None, size)
        self._varying.update(places)
        self._steps.append((slice(places.start, places.stop), step))
        return places

    def _built(self, rows: Iterable[Sequence[int]], build: _Build) -> range:
        """The rows are equally long."""
        rows = list(rows)
        parts, width = list(chain.from_iterable(rows)), len(rows[0])
        if not width:
            return self._add_step(len(rows), partial(_from_nothing, build, len(rows)))
        return self._add_step(len(rows), partial(_from_parts, build, parts, width))

    def _add_rows(
        self, values: Sequence[Any], rows: Iterable[Sequence[int]], build: _Build
    ) -> None:
        self._places.update(zip(map(id, values), self._built(rows, build), strict=True))

    def _add_unless_constant(self, values: list[Any], rows: list[Any], build: _Build) -> None:
        are_constant = list(map(self._varying.isdisjoint, rows))
        if any(are_constant):
            self._add_constants(list(compress(values, are_constant)))
            vary = list(map(not_, are_constant))
            values, rows = list(compress(values, vary)), list(compress(rows, vary))
        if values:
            self._add_rows(values, rows, build)

    def _add_containers(self, cls: type, length: int, batch: list[Any]) -> None:
        parts: Iterable[Any] = batch
        if cls is Poly or FORM_OF[cls] is DICT:
            mappings = [poly.terms for poly in batch] if cls is Poly else batch
            parts, length = chain.from_iterable(map(dict.items, mappings)), 2 * length
        places = self._places_of(list(chain.from_iterable(parts)))
        rows = list(_in_rows(places, length)) if length else [()] * len(batch)
        build = _BUILDERS.get(cls) or partial(_named_tuples, cls)
        if cls is Poly or FORM_OF[cls] is TUPLE:
            self._add_unless_constant(batch, rows, build)
        else:
            self._add_rows(batch, rows, build)

    def _add_frozen(self, cls: type, batch: list[Any]) -> None:
        names = fields_of(batch[0])
        build: _Build = partial(_with_fields, cls, names)
        if cls is Const:  # whose value may be any object at all
            self._add_constants([c.value for c in batch if id(c.value) not in self._places])
            names, build = ("value", "origin"), partial(_called, Const)
        elif cls is Integer:
            names, build = ("dim", "origin"), partial(_called, Integer)
        columns = [self._places_of(list(map(attrgetter(name), batch))) for name in names]
        rows = list(zip(*columns, strict=True)) if names else [()] * len(batch)
        self._add_unless_constant(batch, rows, build)

    def _add_entities(self, cls: type, batch: list[Any]) -> None:
        are_new = self._are_new(cls, batch)
        if not all(are_new):
            old = list(compress(batch, map(not_, are_new)))
            if not all(map(self._is_shared, old)):
                raise NotRepeatable
            self._add_constants(old)
            batch = list(compress(batch, are_new))
        if batch:
            self._add_new(partial(object.__new__, cls), batch, fields_of(batch[0]))

    def _add_new(self, make: Callable[[], object], batch: list[Any], fields: Sequence[str]) -> None:
        places = self._add_step(len(batch), partial(_empty, make, len(batch)))
        self._places.update(zip(map(id, batch), places, strict=True))
        self._unfilled.append((slice(places.start, places.stop), batch, fields))

    def _are_new(self, cls: type, batch: list[Any]) -> list[bool]:
        start = self._start
        if cls is Call:
            return [call.scope.serial > start.serial for call in batch]
        if cls is Function:
            return [function.closure.serial > start.serial for function in batch]
        if issubclass(cls, Event):
            return [event.at.time >= start.time for event in batch]
        if cls is Pass:
            return [one not in start.passes for one in batch]
        if cls is Class:  # the library's may have been loaded in this call
            return [one.site is not None and one.serial > start.serial for one in batch]
        return [one.serial > start.serial or one.serial in self._inputs_by_serial for one in batch]

    def _is_shared(self, entity: object) -> bool:
        """Whether it is code, or belongs to all runs."""
        if isinstance(entity, Class):
            return entity.serial < self._start.serial
        is_older = getattr(entity, "serial", self._run_began) < self._run_began
        return is_older or entity is self._modes or isinstance(entity, (Scope, Function))

    def _add_conditions(self, batch: list[Condition]) -> None:
        """One with a key is the same for all who test the same values."""
        for condition in batch:
            parts = self._places_of((condition.key, condition.parts, condition.equality))
            is_old = condition.key is None and condition.serial < self._start.serial
            if id(condition) in self._places:
                continue
            if is_old and not self._is_shared(condition):
                raise NotRepeatable
            if is_old or (condition.key is not None and self._varying.isdisjoint(parts)):
                self._add_constants([condition])
            else:
                self._add_rows([condition], [(WORLD, *parts)], partial(_conditions, condition))

    def _add_passes(self, passes: tuple[Pass, ...]) -> None:
        own = self._places_of(passes[len(self._start.passes) :])
        self._add_rows([passes], [(_PASSES, *own)], _extended)

    def _guards(self, guards: list[Guard]) -> list[int]:
        places = {}
        for guard in dict.fromkeys(guards):
            own = self._places_of([*guard - self._start.guard])
            places[guard] = self._built([(_GUARD, *own)], _stronger)[0] if own else _GUARD
        return list(map(places.__getitem__, guards))

    def _counts(self, counter: int, numbers: list[int]) -> range:
        first: int = self._start[counter]  # type: ignore[assignment]
        if counter == _TIME and self._left_out:
            numbers = [number - bisect_left(self._left_out, number) for number in numbers]
        return self._add_step(len(numbers), partial(_shifted, counter, first, numbers))

    def _serials(self, serials: list[int]) -> Sequence[int]:
        places: list[int] = [*self._counts(_SERIAL, serials)]
        for index, serial in enumerate(serials if min(serials) < self._start.serial else ()):
            if serial < self._start.serial:
                places[index] = self._built([(self._inputs_by_serial[serial],)], _serials_of)[0]
        return places

    def _sets_of_nodes(self, masks: list[int]) -> range:
        """Each is split into the call's own nodes, the environment's, and some inputs' masks."""
        first, given = self._start.nodes, self._inputs.masks
        own = [mask >> first for mask in masks]
        older = list(map(((1 << first) - 1).__and__, masks))
        distinct = dict(zip(dict.fromkeys(older), count()))
        splits = []
        for mask in distinct:
            included = [index for index, one in enumerate(given) if one & mask == one]
            rest = mask ^ reduce(or_, map(given.__getitem__, included), 0)
            if rest & self._lasting_mask != rest:
                raise NotRepeatable
            splits.append((rest, included))
        chosen = list(map(distinct.__getitem__, older))
        return self._add_step(len(masks), partial(_joined_masks, own, splits, chosen))

    def _versions(self, storages: list[Storage], versions: list[int]) -> list[int]:
        """An optimizer may have written to a weight since."""
        places = self._places_of(versions)
        weights = [index for index, one in enumerate(storages) if id(one) in self._lasting]
        if weights:
            rows = zip(self._places_of([storages[index] for index in weights]))
            for index, place in zip(weights, self._built(rows, _latest_versions), strict=True):
                places[index] = place
        return places

    def _add_seals(self, tensors: Sequence[Tensor]) -> None:
        storages = {t.seal: t.facts.storage for t in tensors if t.seal}
        seals = [t.seal for t in tensors if t.seal and id(t.seal) not in self._lasting]
        if seals:
            calls, flags, versions = map(list, zip(*seals, strict=True))
            columns = self._places_of(calls), self._places_of(flags)
            latest = self._versions([storages[seal] for seal in seals], versions)
            self._add_rows(seals, zip(*columns, latest, strict=True), partial(_named_tuples, Seal))


def _at(table: list[Any], places: Sequence[int]) -> Iterable[Any]:
    if isinstance(places, range):
        return table[places.start : places.stop]
    return map(table.__getitem__, places)


def _in_rows(parts: Iterable[Any], width: int) -> _Rows:
    return zip(*[iter(parts)] * width, strict=False)


# The steps. Each takes the table last.


def _from_parts(build: _Build, parts: list[int], width: int, table: list[Any]) -> Iterable[object]:
    return build(_in_rows(map(table.__getitem__, parts), width))


def _from_nothing(build: _Build, size: int, _: list[Any]) -> Iterable[object]:
    return build(repeat((), size))


def _blank(cls: type, size: int, _: list[Any]) -> Iterable[object]:
    return map(cls, repeat((), size))


def _empty(make: Callable[[], object], size: int, _: list[Any]) -> Iterable[object]:
    return starmap(make, repeat((), size))


def _shifted(counter: int, first: int, numbers: list[int], table: list[Any]) -> Iterable[object]:
    return map((table[counter] - first).__add__, numbers)


def _joined_masks(
    own: list[int], splits: list[tuple[int, list[int]]], chosen: list[int], table: list[Any]
) -> Iterable[object]:
    given, first = table[_MASKS].__getitem__, table[_NODES]
    older = [reduce(or_, map(given, included), rest) for rest, included in splits]
    return map(or_, map(first.__rlshift__, own), map(older.__getitem__, chosen))


# The builders.


def _named_tuples(cls: type, rows: _Rows) -> Iterable[object]:
    return map(tuple.__new__, repeat(cls), rows)


def _dicts(rows: _Rows) -> list[dict[Any, Any]]:
    return [dict(zip(row[::2], row[1::2], strict=True)) if row else {} for row in rows]


def _called(cls: type, rows: _Rows) -> Iterable[object]:
    return [cls(*row) for row in rows]


def _with_fields(cls: type, names: tuple[str, ...], rows: _Rows) -> Iterator[object]:
    for row in rows:
        value: object = object.__new__(cls)
        _run_out(map(setattr, repeat(value), names, row))
        yield value


def _conditions(model: Condition, rows: _Rows) -> Iterable[object]:
    return [world.conditions.like(model, *parts) for world, *parts in rows]


def _extended(rows: _Rows) -> Iterable[object]:
    return [(*outer, *own) for outer, *own in rows]


def _stronger(rows: _Rows) -> Iterable[object]:
    return [outer.union(own) for outer, *own in rows]


def _serials_of(rows: _Rows) -> Iterable[object]:
    return [entity.serial for (entity,) in rows]


def _latest_versions(rows: _Rows) -> Iterable[object]:
    return [len(storage.writes) for (storage,) in rows]


_BUILDERS: dict[type, _Build] = {
    tuple: iter,
    frozenset: partial(map, frozenset),
    list: partial(map, list),
    set: partial(map, set),
    dict: _dicts,
    Poly: lambda rows: map(Poly, _dicts(rows)),
}
