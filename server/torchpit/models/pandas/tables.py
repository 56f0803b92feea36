"""What is known of a `DataFrame` or a `Series`: its width, and what its cells can be."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

from torchpit.engine.escapes import STATE
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import Dim, unknown_size
from torchpit.facts.dtypes import DType
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.shapes import OpenShape
from torchpit.facts.tensors import Array
from torchpit.facts.values import Const, Integer, alternatives
from torchpit.models.kit.registry import library_class
from torchpit.models.numpy.converting import new_array

TABLE = Class("NDFrame", has_unknown_base=True)
FRAME, SERIES = library_class("pandas.DataFrame", TABLE), library_class("pandas.Series", TABLE)

# "wide": as pandas parses text. Each cell is one value, and no float has fewer than 64 bits.
# None: a cell may even hold an array.
Cells: TypeAlias = DType | Literal["wide"] | None


class Table(NamedTuple):
    rank: int
    cells: Cells = None
    width: Dim | None = None  # of a frame, or of a series that is one of its rows
    assigned: tuple[tuple[object, Cells], ...] = ()  # the columns that differ from `cells`

    def cells_in(self, names: Iterable[object] | None = None) -> Cells:
        """What holds for these columns, or for any."""
        own = dict(self.assigned)
        if names is None:
            return common(self.cells, *own.values())
        return common(*(own.get(name, self.cells) for name in names))


def common(*kinds: Cells) -> Cells:
    if len(set(kinds)) == 1:
        return kinds[0]
    return "wide" if kinds and all(map(widened, kinds)) else None


def widened(cells: Cells) -> Cells:
    """After a step that may turn integers into floats."""
    return "wide" if cells in ("wide", DType.float64, DType.int64, DType.bool) else None


def new_table(call: LiveCall, table: Table) -> Instance:
    made = Instance(FRAME if table.rank == 2 else SERIES, call.record)
    made.slots[STATE] = Const(table)  # which a method that is not described loses
    return made


def table_of(call: LiveCall, value: Value) -> Table | None:
    """What holds of each of its alternatives."""
    found = []
    for one in alternatives(call.world.resolve(value)):
        if not isinstance(one, Instance) or one.cls not in (FRAME, SERIES):
            return None
        for state in alternatives(call.world.resolve(one.get(STATE))):
            lost = Table(2 if one.cls is FRAME else 1)
            found.append(state.value if isinstance(state, Const) else lost)
    first: Table = found[0]
    if len(set(found)) == 1 or any(one.rank != first.rank for one in found):
        return first if len(set(found)) == 1 else None
    return Table(first.rank, common(*(one.cells_in() for one in found)))


def cells_of(call: LiveCall, value: Value) -> Cells:
    """Of a column that is made of `value`."""
    if (table := table_of(call, value)) is not None:
        return table.cells_in()
    value = call.world.single(value)
    if isinstance(value, Array):
        return "wide" if value.is_wide else value.tensor.facts.dtype
    is_plain = isinstance(value, Const) and isinstance(value.value, (int, float, str))
    return "wide" if is_plain or isinstance(value, Integer) else None


def array_of(call: LiveCall, table: Table) -> Array:
    cells, rows = table.cells_in(), unknown_size()
    last = unknown_size() if table.width is None else table.width
    if table.rank == 1 and cells is None:  # it may hold arrays, which `np.stack` would join
        return new_array(call, OpenShape(first=last), None, None)
    dims = (rows, last)[-table.rank :]
    array = new_array(call, dims, cells if isinstance(cells, DType) else None, None)
    array.is_wide = cells == "wide"
    return array
