"""Views of parts of a tensor: `chunk`, `split`, `unbind`, `narrow` and their kin."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import pairwise

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import Dim, divide_exactly, exactly, is_greater, unknown_size, usually
from torchpit.facts.heap import Value
from torchpit.facts.sequences import Many, Tuple
from torchpit.facts.shapes import Dims, OpenShape, unknown_dims
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, Const, is_number
from torchpit.models.kit.arguments import Arguments, Undecided, known
from torchpit.models.kit.classes import TENSOR
from torchpit.models.kit.registry import method
from torchpit.models.kit.results import seal_as_siblings
from torchpit.models.kit.rows import attempt, compute, op
from torchpit.models.torch.ops.axes import axis_or_none, part_along, size_at, view_with
from torchpit.models.torch.ops.indices import check_position

_MOST_LISTED = 16


def _piece(a: Arguments, name: str, *size: Dim) -> Tensor:
    return compute(a, name, part_along(a, axis_or_none(a), *size))


def _pieces(a: Arguments, name: str, sizes: Sequence[Dim]) -> Value:
    return Tuple(seal_as_siblings(a.call, [_piece(a, name, size) for size in sizes]))


def _run_of_pieces(a: Arguments, name: str, count: Dim, size: Dim | None = None) -> Value:
    sizes = unknown_dims(2) if size is None else (size, size)
    first, later = seal_as_siblings(a.call, [_piece(a, name, size) for size in sizes])
    return Tuple([Many((first,), (later,), count)])


def _length(a: Arguments) -> Dim:
    if a.input.shape == ():
        a.fail()
    return size_at(a, a.input.shape, axis_or_none(a))


def _in_steps(a: Arguments, name: str, total: Dim, step: Dim) -> Value:
    if exactly(total) == 0:
        return _pieces(a, name, [0])
    if is_greater(1, step):
        a.fail()
    whole = divide_exactly(total, step)
    count = exactly((total + step - 1) // step if whole is None else whole)
    if isinstance(count, int) and 0 < count <= _MOST_LISTED:
        return _pieces(a, name, [*[step] * (count - 1), total - step * (count - 1)])
    return _run_of_pieces(a, name, count, None if whole is None else step)


def _chunk(a: Arguments) -> Value:
    total, count = _length(a), attempt(lambda: a.integer("chunks"), None)
    if count is None:
        return _run_of_pieces(a, "chunk", unknown_size())
    if count < 1:
        a.fail()
    if exactly(total) == 0:
        return _pieces(a, "chunk", [0] * min(count, _MOST_LISTED))
    step = divide_exactly(total, count) or (total + count - 1) // count
    last = total - step * (count - 1)
    # A short axis gives fewer chunks than were asked for. One of unknown size is taken to be long.
    if isinstance(exactly(total), int) or count > _MOST_LISTED or is_greater(1, usually(last)):
        return _in_steps(a, "chunk", total, step)
    return _pieces(a, "chunk", [*[step] * (count - 1), last])


def _split(a: Arguments) -> Value:
    name = a.parameters[1].name
    if is_number(a[name]):
        return _in_steps(a, "split", _length(a), a.dim(name))
    sizes = attempt(lambda: a.dims(name), None)
    if sizes is None:
        return _run_of_pieces(a, "split", unknown_size())
    a.require_equal(sum(sizes), _length(a))
    return _pieces(a, "split", sizes)


def _tensor_split(a: Arguments) -> Value:
    """Unlike those of `split`, its pieces are ordinary slices."""
    total, cuts = exactly(_length(a)), attempt(lambda: a.dims("sections"), None)
    sizes: Sequence[Dim] | None = None
    if cuts is not None and is_number(a["sections"]):
        count = exactly(cuts[0])
        if isinstance(count, int) and 0 < count <= _MOST_LISTED:
            even = divide_exactly(total, count)
            sizes = [even or (total + count - 1 - i) // count for i in range(count)]
    elif cuts is not None:
        sizes = [_between(total, *ends) for ends in pairwise([0, *cuts, total])]
    if sizes is None:
        first, later = (_piece(a, "tensor_split", size) for size in unknown_dims(2))
        return Tuple([Many((first,), (later,), unknown_size())])
    return Tuple(_piece(a, "tensor_split", size) for size in sizes)


def _between(total: Dim, start: Dim, stop: Dim) -> Dim:
    return attempt(lambda: len(range(known(total))[known(start) : known(stop)]), unknown_size())


def _split_along(axis_of: Callable[[Arguments], int]) -> Callable[[Arguments], Value]:
    return lambda a: a.call.run_method(a.input, "tensor_split", a["sections"], Const(axis_of(a)))


def _unbind(a: Arguments) -> Value:
    count = exactly(_length(a))
    if isinstance(count, int) and count <= _MOST_LISTED:
        return Tuple(seal_as_siblings(a.call, [_piece(a, "unbind") for _ in range(count)]))
    first, later = seal_as_siblings(a.call, [_piece(a, "unbind"), _piece(a, "unbind")])
    return Tuple([Many((first,), (later,), count)])


@method(TENSOR, "__iter__")
def _rows(call: LiveCall) -> Value:
    return call.run_method(call.args[0], "unbind")


def _select(a: Arguments) -> Value:
    axis = axis_or_none(a)
    if axis is not None and a.input.shape != ():
        check_position(a, axis, _length(a), a.dim("index"))
    return _piece(a, "select")


def _unfold(a: Arguments) -> Value:
    dims, size, step = a.shape(), a.dim("size"), a.dim("step")
    if not dims:
        return compute(a, "unfold", view_with((size,), lambda *_: (1,)))
    axis = a.axis("dimension", len(dims))
    if is_greater(size, dims[axis]) or is_greater(1, step):
        a.fail()
    shape = (*dims[:axis], (dims[axis] - size) // step + 1, *dims[axis + 1 :], size)

    def strides(_: Arguments, own: Dims) -> Dims:
        return (*own[:axis], own[axis] * step, *own[axis + 1 :], own[axis])

    return compute(a, "unfold", view_with(shape, strides)._replace(reorders=True))


def diagonal_length(rows: Dim, columns: Dim, offset: Dim) -> Dim:
    if is_greater(offset, -1):
        columns = columns - offset
    elif is_greater(0, offset):
        rows = rows + offset
    else:
        return unknown_size(minimum=0)
    for short, long in ((rows, columns), (columns, rows)):
        if is_greater(long + 1, short):
            return 0 if is_greater(0, short) else short
    return unknown_size()


def _diagonal(a: Arguments) -> Value:
    shape = a.input.shape
    if isinstance(shape, OpenShape):
        return compute(a, "diagonal", view_with(OpenShape(), lambda _, own: own))
    i, j = a.axis("dim1", len(shape)), a.axis("dim2", len(shape))
    if i == j:
        a.fail()
    rest = [axis for axis in range(len(shape)) if axis not in (i, j)]
    dims = (*(shape[axis] for axis in rest), diagonal_length(shape[i], shape[j], a.dim("offset")))
    recipe = view_with(dims, lambda _, own: (*(own[axis] for axis in rest), own[i] + own[j]))
    return compute(a, "diagonal", recipe)


def _as_strided(a: Arguments) -> Value:
    dims, strides = a.dims("size"), a.dims("stride")
    if len(dims) != len(strides):
        a.fail()
    recipe = view_with(dims, lambda *_: strides)._replace(reorders=True)
    return compute(a, "as_strided", recipe)


def _either_spelling(a: Arguments) -> Value:
    if a["split_size_or_sections"] != NONE:
        a.values["split_size"] = a["split_size_or_sections"]
    if a["split_size"] == NONE:
        raise Undecided
    return _split(a)


op("chunk", "input:T, chunks, dim=0", _chunk)
op("split", "input:T, split_size=None, dim=0, *, split_size_or_sections=None", _either_spelling)
op("split_with_sizes", "input:T, split_sizes, dim=0", _split)
op("tensor_split", "input:T, sections, dim=0", _tensor_split)
op("vsplit", "input:T, sections", _split_along(lambda _: 0))
op("hsplit", "input:T, sections", _split_along(lambda a: int(len(a.shape()) > 1)))
op("dsplit", "input:T, sections", _split_along(lambda _: 2))
op("unbind", "input:T, dim=0", _unbind)
op("select", "input:T, dim, index", _select)
op("narrow", "input:T, dim, start, length", lambda a: _piece(a, "narrow", a.dim("length")))
op(".unfold", "input:T, dimension, size, step", _unfold)
op("diagonal", "input:T, offset=0, dim1=0, dim2=1", _diagonal)
op("torch.linalg.diagonal", "input:T, *, offset=0, dim1=-2, dim2=-1", _diagonal)
op("as_strided", "input:T, size, stride, storage_offset=None", _as_strided)
