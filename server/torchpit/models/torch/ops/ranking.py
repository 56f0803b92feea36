"""Ops that pick or order elements by size. Most give values and their indices."""

from __future__ import annotations

from torchpit.facts.dims import conflict, is_greater, usually
from torchpit.facts.dtypes import DType
from torchpit.facts.faults.arguments import NothingToReduce
from torchpit.facts.heap import Value
from torchpit.facts.sequences import Tuple
from torchpit.facts.shapes import Shape, known_tail
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, Const, is_number
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.choices import saves
from torchpit.models.kit.edge_sizes import reduce_over
from torchpit.models.kit.registry import lookup
from torchpit.models.kit.rows import Body, Recipe, compute, op
from torchpit.models.torch.ops.along import (
    checked_shape,
    reduced_shape,
    size_along,
    with_size,
    written_axes,
)
from torchpit.models.torch.ops.reductions import REDUCTION

_PRIVATE = saves(private=True)


def _picked_shape(a: Arguments) -> Shape:
    shape, axes = reduced_shape(a), written_axes(a)
    dims = a.input.dims
    if dims and axes is not None and 0 in ([dims[axis] for axis in axes] or dims):
        a.fail(NothingToReduce(a.record, a.input.facts))
    if axes == ():
        reduce_over(a.call, a.input.facts, known_tail(a.input.shape))
    return shape


def _indices_of(recipe: Recipe) -> Recipe:
    return recipe._replace(dtype=choices.always(DType.int64), is_differentiable=False, bounds=None)


def _with_indices(name: str, recipe: Recipe) -> Body:
    def body(a: Arguments) -> Value:
        indices = compute(a, name, _indices_of(recipe))
        values = recipe._replace(
            shape=lambda _: indices.shape,
            saves=lambda a: recipe.saves(a)._replace(
                tensors=(*recipe.saves(a).tensors, ("indices", indices))
            ),
        )
        return Tuple((compute(a, name, values), indices), ("values", "indices"))

    return body


_PICK = Recipe(_picked_shape, saves=_PRIVATE)
_EXTREME = Recipe(_picked_shape, saves=saves("input", "output"))


def _extreme(name: str) -> Body:
    """`max(x)`, `max(x, dim)` or `max(x, other)`."""

    def body(a: Arguments) -> Value:
        second = a.world.single(a["dim"])
        if a["other"] != NONE or isinstance(second, Tensor):
            other = second if a["other"] == NONE else a["other"]
            return a.call.run(lookup(f"torch.{name}imum"), a.input, other)
        if second == NONE:
            return compute(a, name, _EXTREME)
        if is_number(second) or "dim" in a.call.kwargs or a["keepdim"] != Const(False):
            return _with_indices(name, _PICK)(a)
        raise Undecided

    return body


def _median(name: str) -> Body:
    def body(a: Arguments) -> Value:
        if a["dim"] == NONE:
            return compute(a, name, _EXTREME._replace(shape=reduced_shape))
        return _with_indices(name, _PICK)(a)

    return body


def _both_extremes(a: Arguments) -> Value:
    return Tuple((compute(a, "aminmax", _EXTREME) for _ in range(2)), ("min", "max"))


def _top_shape(a: Arguments) -> Shape:
    count, size = a.dim("k"), size_along(a)
    if is_greater(usually(count), usually(size)):
        a.fail(None, conflict(count, size) or ())
    return with_size(a, count)


for _name in ("max", "min"):
    op(_name, f"{REDUCTION}, *, other=None", _extreme(_name))
    op(f"a{_name}", REDUCTION, _EXTREME)
    op(f"arg{_name}", REDUCTION, _indices_of(_PICK))
    op(
        f"cum{_name}",
        "input:T, dim",
        _with_indices(f"cum{_name}", Recipe(checked_shape, saves=saves("input"))),
    )
for _name in ("median", "nanmedian"):
    op(_name, REDUCTION, _median(_name))
op("aminmax", "input:T, *, dim=None, keepdim=False", _both_extremes)
op("mode", "input:T, dim=-1, keepdim=False", _with_indices("mode", _PICK))
op("kthvalue", "input:T, k, dim=-1, keepdim=False", _with_indices("kthvalue", _PICK))
op(
    "topk",
    "input:T, k, dim=-1, largest=True, sorted=True",
    _with_indices("topk", Recipe(_top_shape, saves=_PRIVATE)),
)

_SORT = Recipe(checked_shape, layout=choices.preserved, saves=_PRIVATE, bounds=choices.same_bounds)
_SORTING = "input:T, dim=-1, descending=False, *, stable=False"
op("sort", _SORTING, _with_indices("sort", _SORT))
op("argsort", _SORTING, _indices_of(_SORT))
op("msort", "input:T", _SORT)
