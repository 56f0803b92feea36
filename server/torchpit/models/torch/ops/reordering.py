"""Views that change the order of the axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import as_symbol
from torchpit.facts.faults.shapes import WrongAxisCount
from torchpit.facts.heap import Value
from torchpit.facts.layouts import Layout, strided
from torchpit.facts.shapes import OpenShape, Shape, known_tail
from torchpit.facts.values import Const
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.choices import saves_nothing
from torchpit.models.kit.classes import TENSOR
from torchpit.models.kit.registry import getter
from torchpit.models.kit.rows import Recipe, compute, op, takes
from torchpit.models.torch.ops.axes import in_place


def reordered(order: Callable[[Arguments], Sequence[int]]) -> Recipe:
    """A view whose axis `i` is the input's axis `order[i]`."""

    def shape(a: Arguments) -> Shape:
        axes = order(a)
        dims = a.shape_of_rank(a.input, len(axes))
        return tuple(dims[axis] for axis in axes)

    def layout(a: Arguments, result: Shape) -> Layout:
        if isinstance(result, OpenShape):
            raise Undecided
        strides = a.strides(a.input)
        return strided(result, tuple(strides[axis] for axis in order(a)))

    return Recipe(shape, layout=layout, saves=saves_nothing, is_view=True, reorders=True)


def _permutation(a: Arguments) -> Sequence[int]:
    rank = len(a.dims("dims"))
    if len(known_tail(a.input.shape)) > rank or len(a.shape_of_rank(a.input, rank)) != rank:
        a.fail(WrongAxisCount(a.record, a.input.facts, rank))
    axes = a.axes("dims", rank)
    if len(set(axes)) != rank:
        a.fail()
    return axes


def _swap(a: Arguments) -> Sequence[int]:
    order = list(range(len(a.shape())))
    i, j = a.axis("dim0", len(order)), a.axis("dim1", len(order))
    if order:
        order[i], order[j] = j, i
    return order


def _swapped_open_shape(a: Arguments) -> Shape:
    shape = a.input.shape
    i, j = a.integer("dim0"), a.integer("dim1")
    if not isinstance(shape, OpenShape) or min(i, j) < 0 <= max(i, j):
        raise Undecided
    if i >= 0:
        head = list(shape.first(max(i, j) + 1))
        head[i], head[j] = head[j], head[i]
        return OpenShape(shape.tail[len(head) :]).starting_with(tuple(head))
    tail = list(shape.last(max(-i, -j, len(shape.tail))))
    tail[i], tail[j] = tail[j], tail[i]
    return OpenShape(tuple(tail))


def _swapped_open_layout(a: Arguments, _: Shape) -> Layout:
    """Each swapped axis is a run of its own, as is each stretch of axes around them."""
    shape = a.input.shape
    i, j = sorted((a.integer("dim0"), a.integer("dim1")))
    if not isinstance(shape, OpenShape) or i == j or i < 0 <= j or 1 in shape.tail:
        raise Undecided
    if not a.layout(a.input).is_row_major:
        raise Undecided
    near, far = (i, j) if i >= 0 else (-1 - j, -1 - i)
    return Layout(runs=2 + (near > 0) + (far - near > 1) + (len(shape.tail) > far + 1))


_OPEN_SWAP = reordered(_swap)._replace(shape=_swapped_open_shape, layout=_swapped_open_layout)


def _transpose(a: Arguments) -> Value:
    return compute(a, "transpose", _OPEN_SWAP if a.input.dims is None else reordered(_swap))


def _reversed_matrix(a: Arguments) -> Sequence[int]:
    rank = len(a.shape())
    if rank > 2:
        a.fail()
    return range(rank)[::-1]


def _t(a: Arguments) -> Value:
    if a.input.dims is None:
        # Legal on a vector too, but few transpose one on purpose.
        may_be_vector = len(known_tail(a.input.shape)) < 2
        rows = as_symbol(a.shape_of_rank(a.input, 2)[0])
        if rows is not None and may_be_vector and not a.world.is_hypothetical:
            rows.is_presumed = True
        a.uses_presumed_layout = True
    return compute(a, "t", reordered(_reversed_matrix))


def _moved(a: Arguments) -> Sequence[int]:
    rank = len(a.shape())
    sources, targets = a.axes("source", rank), a.axes("destination", rank)
    if not len(set(sources)) == len(set(targets)) == len(sources) == len(targets):
        a.fail()
    order = [axis for axis in range(rank) if axis not in sources]
    for target, source in sorted(zip(targets, sources, strict=True)):
        order.insert(target, source)
    return order[:rank]


op("permute", "input:T, *dims", reordered(_permutation))
op("transpose swapdims swapaxes", "input:T, dim0, dim1", _transpose)
op("t", "input:T", _t)
op(".transpose_ .swapdims_ .swapaxes_", "input:T, dim0, dim1", in_place("transpose"))
op(".t_", "input:T", in_place("t"))
op("movedim moveaxis", "input:T, source, destination", reordered(_moved))


@getter(TENSOR, "T")
@takes("input:T")
def _reversed(a: Arguments) -> Value:
    recipe = reordered(lambda a: range(len(a.shape()))[::-1])
    if a.input.dims is None:
        recipe = recipe._replace(layout=_reversed_open_layout)
    return compute(a, "T", recipe)


def _reversed_open_layout(a: Arguments, _: Shape) -> Layout | None:
    return Layout(runs=2) if a.layout(a.input).is_row_major else None


@getter(TENSOR, "mT")
def _transposed_matrices(call: LiveCall) -> Value:
    return call.run_method(call.args[0], "transpose", Const(-2), Const(-1))
