"""Subscripts, `loc` and `iloc`, and assignments through them."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.engine.escapes import STATE
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import Dim
from torchpit.facts.dtypes import DType
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.sequences import List, Tuple, exact
from torchpit.facts.tensors import Array
from torchpit.facts.values import NONE, TRUE, Const, Integer, Slice, Unknown, alternatives
from torchpit.models.kit.classes import STR, class_of
from torchpit.models.kit.conversions import as_text
from torchpit.models.kit.registry import getter, method
from torchpit.models.pandas.tables import (
    TABLE,
    Table,
    cells_of,
    common,
    new_table,
    table_of,
    widened,
)

_LOC, _ILOC = (Class(name, has_unknown_base=True) for name in ("loc", "iloc"))
_OWNER = "<table>"


class _Selection(NamedTuple):
    """Along one axis."""

    keeps_axis: bool
    size: Dim | None = None
    labels: list[object] | None = None
    is_whole: bool = False


_ALL = _Selection(True, is_whole=True)


def _is_mask(call: LiveCall, key: Value) -> bool:
    table = table_of(call, key)
    is_series = table is None or table.rank == 1
    return not isinstance(key, Const) and is_series and cells_of(call, key) is DType.bool


def _selection(call: LiveCall, key: Value, *, by_place: bool) -> _Selection | None:
    if (table := table_of(call, key)) is not None:
        return _Selection(True) if table.rank == 1 else None
    key = call.world.single(key)
    if isinstance(key, Slice):
        start, stop = (getattr(end, "value", "") for end in (key.start, key.stop))
        if key.step == NONE and start is None and stop is None:
            return _ALL
        # A longer range may pass the table's edge.
        is_one = isinstance(start, int) and stop == (start + 1 or None) and key.step == NONE
        return _Selection(True, 1 if by_place and is_one else None)
    if isinstance(key, List):
        listed = exact(key.items) or ()
        names = [
            one.value for one in listed if isinstance(one, Const) and type(one.value) is not bool
        ]
        is_counted = listed and all(class_of(one) is STR for one in listed)
        if listed and len(names) == len(listed):
            return _Selection(True, len(names), None if by_place else names)
        return _Selection(True, len(listed) if is_counted else None)
    if isinstance(key, Array):
        return _Selection(True) if len(key.tensor.dims or ()) == 1 else None
    if isinstance(key, Const) and type(key.value) in (int, str):
        return _Selection(False, labels=None if by_place else [key.value])
    is_single = isinstance(key, Unknown) and key.python_type in (int, str)
    return _Selection(False) if is_single or isinstance(key, Integer) else None


def _selected(
    call: LiveCall, table: Table, rows: _Selection | None, columns: _Selection | None
) -> Value:
    if rows is None or columns is None:
        return Unknown("a part of a table")
    rank = rows.keeps_axis + (table.rank == 2 and columns.keeps_axis)
    if not rank:
        return Unknown("a cell")
    if rank == 2 and columns.is_whole:
        return new_table(call, table)
    width = table.width if columns.is_whole and table.rank == 2 else columns.size
    return new_table(call, Table(rank, table.cells_in(columns.labels), width))


@method(TABLE, "__getitem__")
def _subscript(call: LiveCall) -> Value:
    table, key = table_of(call, call.args[0]), call.world.resolve(call.args[1])
    if table is None:
        return Unknown("a part of a table")
    if isinstance(key, Slice) or _is_mask(call, key):
        return _selected(call, table, _ALL, _ALL)
    chosen = _selection(call, key, by_place=False)
    if table.rank == 1:
        return _selected(call, table, chosen, _ALL)
    return _selected(call, table, _ALL, chosen)


def _indexer(cls: Class) -> None:
    @getter(TABLE, cls.name)
    def make(call: LiveCall) -> Value:
        indexer = Instance(cls, call.record)
        indexer.slots[_OWNER] = call.args[0]
        return indexer

    @method(cls, "__getitem__")
    def read(call: LiveCall) -> Value:
        table, key = table_of(call, _owner(call)), call.world.resolve(call.args[1])
        parts = exact(key.items) if isinstance(key, Tuple) else (key,)
        if table is None or not parts or len(parts) > table.rank:
            return Unknown("a part of a table")
        rows, columns = [*(_selection(call, one, by_place=cls is _ILOC) for one in parts), _ALL][:2]
        if cls is _LOC and rows and not rows.keeps_axis:
            rows = None  # several rows may have that label
        return _selected(call, table, rows, columns)

    method(cls, "__setitem__")(lambda call: _store(call, _owner(call), None, call.args[2]))


def _owner(call: LiveCall) -> Value:
    return call.args[0].get(_OWNER) if isinstance(call.args[0], Instance) else NONE


def _store(call: LiveCall, owner: Value, name: object, value: Value) -> Value:
    """It may add a column. Without a name, it may write to any of them."""
    for one in alternatives(owner):
        if isinstance(one, Instance) and (table := table_of(call, one)) is not None:
            cells = cells_of(call, value)
            if name is None or table.rank == 1:
                table = Table(table.rank, widened(common(table.cells_in(), cells)))
            else:
                assigned = {**dict(table.assigned), name: cells}
                table = Table(2, table.cells, None, tuple(assigned.items()))
            call.world.heap.write(one, STATE, Const(table))
    return NONE


@method(TABLE, "__setitem__")
def _set_item(call: LiveCall) -> Value:
    return _store(call, call.args[0], as_text(call.world.resolve(call.args[1])), call.args[2])


@method(TABLE, "<assign>")
def _set_attribute(call: LiveCall) -> Value:
    """`table.price = …` replaces a column, if there is one of that name."""
    owner, name, value = call.args
    if as_text(name) not in ("columns", "index", "name"):
        _store(call, owner, None, value)
    elif as_text(name) == "columns" and (table := table_of(call, owner)) and table.assigned:
        _store(call, owner, None, owner)
    return TRUE


_indexer(_LOC)
_indexer(_ILOC)
