"""Similarities and distances between vectors, and the losses that use them."""

from __future__ import annotations

from torchpit.facts.heap import Value
from torchpit.facts.shapes import OpenShape, Shape, known_tail
from torchpit.facts.values import NONE, Const
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.broadcasting import broadcast
from torchpit.models.kit.registry import lookup
from torchpit.models.kit.rows import Recipe, op
from torchpit.models.torch.nn.criteria import REDUCTION, loss
from torchpit.models.torch.nn.layers import layer, through
from torchpit.models.torch.nn.operands import sizes_of, uncopied, wide_float_dtype


def _without_axis(a: Arguments, shape: Shape, axis: int, keeps: bool = False) -> Shape:
    dims = known_tail(shape)
    if isinstance(shape, OpenShape):
        if not -len(dims) <= axis < 0:
            raise Undecided
    axis = a.wrap_axis(axis, len(dims))
    rest = (*dims[:axis], *[1] * (keeps and len(dims) > 0), *dims[axis + 1 :])
    return OpenShape(rest) if isinstance(shape, OpenShape) else rest


def _per_vector(a: Arguments) -> Shape:
    return _without_axis(a, choices.broadcast_shape(a), -1)


op(
    "F.cosine_similarity torch.cosine_similarity",
    "x1:T, x2:T, dim=1, eps=1e-8",
    Recipe(
        lambda a: _without_axis(a, choices.broadcast_shape(a), a.integer("dim")),
        wide_float_dtype,
        saves=uncopied(choices.saves_for(private=True, x1="x1", x2="x2")),
    ),
)
layer("CosineSimilarity", "dim=1, eps=1e-8", through("F.cosine_similarity", "dim"))
op(
    "F.pairwise_distance torch.pairwise_distance",
    "x1:T, x2:T, p=2.0, eps=1e-6, keepdim=False",
    Recipe(
        lambda a: _without_axis(a, choices.broadcast_shape(a), -1, a.flag("keepdim")),
        wide_float_dtype,
        saves=choices.saves("output"),
    ),
)
layer(
    "PairwiseDistance", "p=2.0, eps=1e-6, keepdim=False", through("F.pairwise_distance", "keepdim")
)


def _pairs(a: Arguments) -> Shape:
    count, _ = sizes_of(a, a.input, 2, 2)
    return (count * (count - 1) // 2,)


op(
    "F.pdist torch.pdist",
    "input:T, p=2.0",
    Recipe(_pairs, wide_float_dtype, saves=uncopied(choices.saves("input", "output"), "input")),
)


def _cosine_embedding_shape(a: Arguments) -> Shape:
    vectors = broadcast(a, [a.input.shape, a.tensor("input2").shape])
    return broadcast(a, [_without_axis(a, vectors, -1), a.tensor("target").shape])


loss(
    "CosineEmbeddingLoss cosine_embedding_loss",
    "input1:T, input2:T, target:I",
    f"margin=0.0, {REDUCTION}",
    Recipe(
        _cosine_embedding_shape,
        wide_float_dtype,
        saves=uncopied(
            choices.saves_for(private=True, input1="input1 input2", input2="input1 input2")
        ),
    ),
)
_TRIPLET = "anchor:T, positive:T, negative:T"
_BY_DISTANCE = Recipe(_per_vector, wide_float_dtype, saves=choices.saves(private=True))
loss(
    "TripletMarginLoss triplet_margin_loss",
    _TRIPLET,
    f"margin=1.0, p=2.0, eps=1e-6, swap=False, {REDUCTION}",
    _BY_DISTANCE,
)


def _with_own_distance(a: Arguments) -> Value | None:
    """A function of the user's may hold weights, so the loss is made of what it returns."""
    if a["distance_function"] == NONE:
        return None
    near, far = (
        a.call.run(a["distance_function"], a["anchor"], a[name])
        for name in ("positive", "negative")
    )
    gap = a.call.run(lookup("torch.sub"), near, far)
    each, reduction = a.call.run(lookup("torch.clamp_min"), gap, Const(0)), a.constant("reduction")
    return each if reduction == "none" else a.call.run(lookup("torch.mean"), each)


loss(
    "TripletMarginWithDistanceLoss triplet_margin_with_distance_loss",
    _TRIPLET,
    "*, distance_function=None, margin=1.0, swap=False, reduction='mean'",
    _BY_DISTANCE,
    instead=_with_own_distance,
)
