"""Making tables, their common methods, and the arrays that they give."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.engine.escapes import STATE
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import unknown_size
from torchpit.facts.dtypes import DType
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance
from torchpit.facts.sequences import Tuple
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import FALSE, NONE, Const, Unknown, integer, is_number
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.registry import function, getter, method
from torchpit.models.kit.rows import takes
from torchpit.models.kit.unseen import call_unseen, opaque_result
from torchpit.models.numpy.converting import check_tensors_in
from torchpit.models.numpy.dtypes import as_numpy_dtype
from torchpit.models.pandas.tables import (
    FRAME,
    SERIES,
    TABLE,
    Cells,
    Table,
    array_of,
    cells_of,
    common,
    new_table,
    table_of,
    widened,
)

# With these a reader gives something else than a frame with one column for each name.
_OTHER_RESULTS = {"chunksize", "iterator", "squeeze"}
_OTHER_CELLS = {"dtype", "converters", "dtype_backend"}


@function("pandas.read_csv pandas.read_table")
def _read_text(call: LiveCall) -> Value:
    header = call.world.resolve(call.kwargs.get("header", NONE))
    if call.has_unknown_args or _OTHER_RESULTS & call.kwargs.keys() or type(header) is not Const:
        return opaque_result(call, "what a reader gives")
    return new_table(call, Table(2, None if _OTHER_CELLS & call.kwargs.keys() else "wide"))


function("pandas.read_parquet pandas.read_feather")(lambda call: new_table(call, Table(2)))


def _constructor(rank: int) -> Callable[[Arguments], Value]:
    def construct(a: Arguments) -> Value:
        data = a.world.single(a["data"])
        if isinstance(data, Tensor):  # those in a list are kept as objects
            check_tensors_in(a.call, data)
        if not isinstance(data, Array) or not (dims := data.tensor.dims):
            opaque_result(a.call, "what a table was made of")
            return new_table(a.call, Table(rank))
        cells = (
            as_numpy_dtype(a.world, a["dtype"]) if a["dtype"] != NONE else cells_of(a.call, data)
        )
        width = None if rank == 1 else dims[1] if len(dims) == 2 else 1
        return new_table(a.call, Table(rank, cells, width))

    return construct


method(FRAME, "__new__")(
    takes("data=None, index=None, columns=None, dtype=None, copy=None")(_constructor(2))
)
method(SERIES, "__new__")(
    takes("data=None, index=None, dtype=None, name=None, copy=None")(_constructor(1))
)


def _this(a: Arguments) -> Table:
    if (table := table_of(a.call, a["self"])) is None:
        raise Undecided
    return table


@getter(TABLE, "values")
@method(TABLE, "to_numpy __array__")
@takes("self, dtype=None, *, copy=False")
def _to_numpy(a: Arguments) -> Value:
    if a["dtype"] == NONE:
        return array_of(a.call, _this(a))
    table = _this(a)
    return array_of(a.call, Table(table.rank, as_numpy_dtype(a.world, a["dtype"]), table.width))


@getter(TABLE, "shape")
@takes("self")
def _shape(a: Arguments) -> Value:
    table = _this(a)
    dims = unknown_size(minimum=0), unknown_size() if table.width is None else table.width
    return Tuple(map(integer, dims[-table.rank :]))


method(TABLE, "__len__")(lambda _: Unknown("a table's length", int, dim=unknown_size(minimum=0)))
method(TABLE, "__contains__")(lambda _: Unknown("whether a table has a label", bool))
getter(TABLE, "columns index dtypes dtype str dt cat")(lambda _: Unknown("a part of a table"))
method(
    TABLE,
    "__iter__ describe info iterrows itertuples groupby rolling unique nunique value_counts count "
    "tolist to_list to_dict to_csv isnull isna notnull notna corr plot apply map",
)(lambda call: opaque_result(call, "what a table's method gives"))


def _derives(names: str, change: Callable[[LiveCall, Table], Table | None]) -> None:
    """A method that gives a table, or with `inplace=True` changes its own."""

    def derive(call: LiveCall) -> Value:
        owner, table = call.args[0], table_of(call, call.args[0])
        in_place = call.world.resolve(call.kwargs.get("inplace", FALSE))
        if table is None or call.has_unknown_args or not isinstance(in_place, Const):
            return call_unseen(call, call.site.callee)
        changed = change(call, table)
        if in_place.value and isinstance(owner, Instance):
            call.world.heap.write(owner, STATE, Const(changed or Table(table.rank)))
            return NONE
        return (
            Unknown("what a table's method gives") if changed is None else new_table(call, changed)
        )

    method(TABLE, names)(derive)


def _any_width(_: LiveCall, table: Table) -> Table:
    return table._replace(width=None)


def _filled(call: LiveCall, table: Table) -> Table:
    """Gaps are filled or made, so integers may become floats."""
    given = (*call.args[1:], *call.kwargs.values())
    is_plain = all(isinstance(one, Const) or cells_of(call, one) or is_number(one) for one in given)
    return Table(table.rank, widened(table.cells_in()) if is_plain else None, table.width)


def _reindexed(call: LiveCall, table: Table) -> Table | None:
    """The index becomes a column, unless it is dropped."""
    if call.kwargs.get("drop") == Const(True):
        return table
    return Table(2, widened(table.cells_in())) if table.rank == 2 else None


def _cast(call: LiveCall, table: Table) -> Table:
    dtype = call.args[1] if len(call.args) > 1 else call.kwargs.get("dtype", NONE)
    return Table(table.rank, as_numpy_dtype(call.world, dtype), table.width)


def _reduced(_: LiveCall, table: Table) -> Table | None:
    return Table(1, widened(table.cells_in())) if table.rank == 2 else None


_derives("copy sort_values sort_index", lambda _, table: table)
_derives("head tail", lambda call, table: table if table.rank == 2 else _any_width(call, table))
_derives("drop dropna drop_duplicates sample query select_dtypes set_index", _any_width)
_derives("rename", lambda _, table: Table(table.rank, table.cells_in(), table.width))
_derives("fillna ffill bfill interpolate clip abs round diff pct_change", _filled)
_derives("reset_index", _reindexed)
_derives("astype", _cast)
_derives("to_frame", lambda _, table: Table(2, table.cells_in(), 1))
_derives(
    "mean std var median min max sum",
    lambda call, table: None if call.kwargs.get("axis") == NONE else _reduced(call, table),
)


def _operators(names: str, cells: Callable[[Cells], Cells]) -> None:
    def operate(call: LiveCall) -> Value:
        table, other = table_of(call, call.args[0]), call.args[-1]
        second = table_of(call, other)
        is_plain = is_number(other) or isinstance(other, Const)
        if table is None or not (second or is_plain):
            return opaque_result(call, "arithmetic on a table")
        # Two tables are aligned by their labels, which may add columns.
        width = table.width if is_plain else None
        both = common(table.cells_in(), second.cells_in() if second else "wide")
        return new_table(
            call, Table(max(table.rank, second.rank if second else 1), cells(both), width)
        )

    method(TABLE, " ".join(f"__{name}__" for name in names.split()), needs=1)(operate)


_ARITHMETIC = "add sub mul truediv floordiv mod pow"
_operators(f"{_ARITHMETIC} r{_ARITHMETIC.replace(' ', ' r')} neg", widened)
# Where a cell may be missing, pandas' own dtypes answer with objects.
_operators("eq ne lt le gt ge", lambda cells: cells and DType.bool)
_operators("and or xor invert", lambda cells: cells if cells is DType.bool else None)


@function("pandas.get_dummies")
@takes("data, *, dtype=None, **kwargs")
def _dummies(a: Arguments) -> Value:
    table = table_of(a.call, a["data"])
    own = as_numpy_dtype(a.world, a["dtype"], DType.bool)
    return new_table(a.call, Table(2, widened(common(own, table and table.cells_in()))))
