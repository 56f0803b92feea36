"""Ops that read or write at the positions that a tensor holds."""

from __future__ import annotations

from torchpit.facts.dims import product, unknown_size
from torchpit.facts.dtypes import DType
from torchpit.facts.faults.operands import DTypesDiffer
from torchpit.facts.heap import Value
from torchpit.facts.sequences import Many, Tuple
from torchpit.facts.shapes import OpenShape, Shape, known_tail
from torchpit.facts.values import NONE
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.broadcasting import broadcast
from torchpit.models.kit.choices import saves, saves_for
from torchpit.models.kit.rows import Recipe, compute, op
from torchpit.models.torch.ops.axes import axis_or_none, replace_axis
from torchpit.models.torch.ops.indices import check_index


def _index_along(a: Arguments, wraps: bool = False) -> None:
    check_index(a, a.tensor("index"), axis_or_none(a), wraps=wraps)


def _gathered(a: Arguments) -> Shape:
    """The input and the index have one rank, so each can tell the other's."""
    index, dims = a.tensor("index"), a.input.dims
    if dims is not None and len(dims) > 1 and index.dims is None:
        a.shape_of_rank(index, len(dims))
    _index_along(a)
    if dims and index.dims and len(dims) != len(index.dims) and 0 not in index.dims:
        a.fail()
    return index.shape


def _selected(a: Arguments) -> Shape:
    _index_along(a)
    dims = a.tensor("index").dims
    if dims is not None and len(dims) > 1:
        a.fail()
    count = unknown_size(minimum=0) if dims is None else product(dims)
    return () if a.input.shape == () else replace_axis(a, a.input.shape, axis_or_none(a), count)


def _taken_along(a: Arguments) -> Shape:
    indices = a.shape("indices")
    if a["dim"] == NONE:
        return (product(indices),)
    dims, axis = a.shape_of_rank(a.input, len(indices)), a.axis("dim", len(indices))
    if len(dims) != len(indices) or not dims:
        a.fail()
    return broadcast(a, [(*dims[:axis], 1, *dims[axis + 1 :]), indices])


def _scattered(a: Arguments) -> Shape:
    _index_along(a)
    return a.input.shape


def _dtype_of_both(a: Arguments) -> DType | None:
    """What is written must have the dtype of its target."""
    own, last = a.input.facts, a.tensors[-1].facts
    if a.world.is_on("autocast") is not False:
        return own.dtype if own.dtype is last.dtype else None
    is_empty = any(0 in known_tail(tensor.shape) for tensor in a.tensors)
    if a.operands[-1][0].mark != "I" and own.dtype and last.dtype and not is_empty:
        if own.dtype is not last.dtype:
            a.fail(DTypesDiffer(a.record, (own, last)))
    return own.dtype


def _filled(a: Arguments) -> Shape:
    _index_along(a, wraps=True)
    return a.input.shape


def _count(_: Arguments) -> Shape:
    return (unknown_size(minimum=0),)


def _coordinates(a: Arguments) -> Shape:
    shape = a.input.shape
    return (unknown_size(minimum=0), shape.rank if isinstance(shape, OpenShape) else len(shape))


_POSITIONS = Recipe(
    _coordinates, choices.always(DType.int64), choices.unknown_layout, is_differentiable=False
)


def nonzero_as_tuple(a: Arguments) -> Value:
    """One vector of positions for each axis, as `torch.where(mask)` gives too."""
    count, dims = _count(a), a.input.dims
    recipe = _POSITIONS._replace(shape=lambda _: count)
    if dims is None:
        first, later = (compute(a, "nonzero", recipe) for _ in range(2))
        return Tuple([Many((first,), (later,), unknown_size())])
    return Tuple(compute(a, "nonzero", recipe) for _ in dims or (1,))


def _nonzero(a: Arguments) -> Value:
    return nonzero_as_tuple(a) if a.flag("as_tuple") else compute(a, "nonzero", _POSITIONS)


def _mask_selected(a: Arguments) -> Shape:
    choices.broadcast_shape(a)
    return _count(a)


_SCATTER = Recipe(_scattered, _dtype_of_both, choices.contiguous, saves("index"))

op(
    "gather",
    "input:T, dim, index:I, *, sparse_grad=False",
    Recipe(_gathered, saves=saves("input", "index")),
)
op("index_select", "input:T, dim, index:I", Recipe(_selected, saves=saves("index")))
op(
    "take",
    "input:T, index:I",
    Recipe(lambda a: a.tensor("index").shape, saves=saves("input", "index")),
)
op(
    "take_along_dim",
    "input:T, indices:I, dim=None",
    Recipe(_taken_along, saves=saves(private=True)),
)
op("masked_select", "input:T, mask:I", Recipe(_mask_selected, saves=saves("input", "mask")))
op("nonzero", "input:T, *, as_tuple=False", _nonzero)
op("argwhere", "input:T", _POSITIONS)
op("scatter .scatter_", "input:T, dim, index:I, src:S=None, *, value=None, reduce=None", _SCATTER)
op("scatter_add .scatter_add_", "input:T, dim, index:I, src:T", _SCATTER)
op(
    "scatter_reduce .scatter_reduce_",
    "input:T, dim, index:I, src:T, reduce, *, include_self=True",
    _SCATTER._replace(saves=saves("input", "index", "src", "output")),
)
op(
    "index_add .index_add_",
    "input:T, dim, index:I, source:T, *, alpha=1",
    _SCATTER._replace(saves=saves_for(source="index source")),
)
op("index_copy .index_copy_", "input:T, dim, index:I, source:T", _SCATTER)
op(
    "index_fill .index_fill_",
    "input:T, dim, index:I, value:S",
    Recipe(_filled, layout=choices.preserved, saves=saves("index")),
)
op(
    "masked_scatter .masked_scatter_",
    "input:T, mask:I, source:T",
    Recipe(lambda a: broadcast(a, [t.shape for t in a.tensors[:2]]), saves=saves("mask")),
)
