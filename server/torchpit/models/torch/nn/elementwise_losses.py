"""Losses that compare a prediction with a target, element by element."""

from __future__ import annotations

from functools import reduce

from torchpit.facts.assumptions import Assumption, Assumptions, Kind
from torchpit.facts.dims import conflict, is_equal
from torchpit.facts.dtypes import Category, DType, promote
from torchpit.facts.faults.layers import LossShapesDiffer, LossTargetDType
from torchpit.facts.shapes import Dims, Shape, are_equal, known_tail
from torchpit.facts.tensors import Tensor
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments, Invalid, Undecided
from torchpit.models.kit.broadcasting import broadcast
from torchpit.models.kit.edge_sizes import compare_with_batch
from torchpit.models.kit.results import Saves
from torchpit.models.kit.rows import Recipe
from torchpit.models.torch.nn.criteria import REDUCTION, WEIGHTED_LOSS, loss
from torchpit.models.torch.nn.operands import (
    is_above_zero,
    may_autocast,
    uncopied,
    unless_widened,
    wide_dtype,
    wide_float_dtype,
)

_PAIR = "input:T, target:T"


def _difference(a: Arguments) -> Assumptions | None:
    """Like `conflict`, for the shapes of the prediction and the target."""
    shapes = a.input.shape, a.tensor("target").shape
    a.note_check(LossShapesDiffer, are_equal(*shapes))
    for own, other in (shapes, shapes[::-1]):
        if isinstance(own, tuple) and len(own) < len(known_tail(other)):
            return ()
    pairs = zip(*(reversed(known_tail(shape)) for shape in shapes), strict=False)
    found = [defaults for pair in pairs if (defaults := conflict(*pair)) is not None]
    return min(found, key=len, default=None)


def _shape_fault(a: Arguments, name: str) -> LossShapesDiffer:
    return LossShapesDiffer(a.record, name, a.input.facts, a.tensor("target").facts, a.input.dims)


def _same_shape(name: str) -> choices.ShapeChoice:
    def shape(a: Arguments) -> Shape:
        if (defaults := _difference(a)) is not None:
            a.fail(_shape_fault(a, name), defaults)
        for pair in zip(a.input.dims or (), a.tensor("target").dims or (), strict=False):
            compare_with_batch(a.call, *pair)
        return a.input.dims or a.tensor("target").dims or a.input.shape

    return shape


def _without_leading_ones(shape: Shape) -> Dims:
    dims = known_tail(shape)
    return next((dims[i:] for i, size in enumerate(dims) if not is_equal(size, 1)), ())


def _broadcast_with_warning(name: str) -> choices.ShapeChoice:
    def shape(a: Arguments) -> Shape:
        shapes, fault = [a.input.shape, a.tensor("target").shape], _shape_fault(a, name)
        try:
            result = broadcast(a, shapes)
        except Invalid as invalid:
            a.fail(fault, invalid.fault.assumptions if invalid.fault else ())
        defaults = _difference(a)
        # Leading axes of size 1 change no value.
        if defaults is not None and _is_enlarged(*map(_without_leading_ones, shapes)):
            fault.broadcast, fault.assumptions, fault.raises = known_tail(result), defaults, False
            a.world.emit(fault)
        return result

    return shape


def _is_enlarged(first: Dims, second: Dims) -> bool:
    return len(first) != len(second) or any(
        conflict(*pair) is not None for pair in zip(first, second, strict=True)
    )


def _target_fault(a: Arguments, name: str) -> LossTargetDType:
    return LossTargetDType(a.record, name, a.input.facts, a.tensor("target").facts, False)


def _promoted_as_vectors(a: Arguments) -> DType | None:
    """The operands are broadcast first, so one that is 0-d counts in full."""
    dtypes = [tensor.facts.dtype for p, tensor in a.operands if p.mark == "T"]
    if None in dtypes or not dtypes:
        raise Undecided
    return unless_widened(a, reduce(promote, filter(None, dtypes)))


def _refusing(
    name: str, categories: tuple[Category, ...], dtype: choices.DTypeChoice
) -> choices.DTypeChoice:
    def choose(a: Arguments) -> DType | None:
        target = a.tensor("target").facts.dtype
        a.note_check(LossTargetDType, target and target is a.input.facts.dtype)
        if target is not None and target.category in categories:
            a.fail(_target_fault(a, name))
        return dtype(a)

    return choose


def _dtypes_differ(a: Arguments) -> bool:
    own, target = a.input.facts.dtype, a.tensor("target").facts.dtype
    a.note_check(LossTargetDType, target and target is own)
    if target is not None and target.category < Category.FLOAT:
        return own is None or own.category is Category.FLOAT
    return own is not None and target is not None and own is not target and not may_autocast(a)


def _one_dtype(a: Arguments) -> DType | None:
    if _dtypes_differ(a):
        a.fail(_target_fault(a, "binary_cross_entropy"))
    return unless_widened(a, a.input.facts.dtype)


def _target_dtype(a: Arguments) -> DType | None:
    return unless_widened(a, a.tensor("target").facts.dtype)


def _check_huber_backward(a: Arguments, result: Tensor) -> None:
    if result.facts.requires_grad and _dtypes_differ(a):
        fault = _target_fault(a, "huber_loss")
        fault.in_backward = result.facts.node
        fault.assumptions = (Assumption(Kind.VARIANT, "once a backward pass runs through it"),)
        a.world.emit(fault)


def _without_classes(a: Arguments) -> Shape:
    dims, axis = known_tail(broadcast(a, [a.shape(), a.shape("target")])), len(a.shape()) - 1
    return (*dims[:axis], *dims[axis + 1 :]) if axis >= 0 else a.fail()


def _poisson_saves(a: Arguments) -> Saves:
    for_target = "input" if a.flag("log_input") else ""
    needs = choices.saves_for(private=True, input="target", target=for_target)
    return uncopied(needs)(a)


_NOT_FLOAT = (Category.BOOL, Category.INTEGER)
_SAVES_BOTH = uncopied(choices.saves("input", "target"))
_PRIVATE = choices.saves(private=True)
_WEIGHT = "weight:T=None"

loss(
    "MSELoss mse_loss",
    _PAIR,
    f"{REDUCTION}, {_WEIGHT}",
    Recipe(
        _broadcast_with_warning("mse_loss"),
        _promoted_as_vectors,
        saves=lambda a: _PRIVATE(a) if a.given("weight") else _SAVES_BOTH(a),
    ),
    layer_options=REDUCTION,
)
loss(
    "L1Loss l1_loss",
    _PAIR,
    f"{REDUCTION}, {_WEIGHT}",
    Recipe(
        _broadcast_with_warning("l1_loss"),
        _refusing("l1_loss", (Category.BOOL,), _promoted_as_vectors),
        saves=_PRIVATE,
    ),
    layer_options=REDUCTION,
)
loss(
    "SmoothL1Loss smooth_l1_loss",
    _PAIR,
    f"{REDUCTION}, beta=1.0",
    Recipe(
        _broadcast_with_warning("smooth_l1_loss"),
        _promoted_as_vectors,
        saves=lambda a: _SAVES_BOTH(a) if is_above_zero(a["beta"]) else _PRIVATE(a),
    ),
)
loss(
    "HuberLoss huber_loss",
    _PAIR,
    f"reduction='mean', delta=1.0, {_WEIGHT}",
    Recipe(
        _broadcast_with_warning("huber_loss"),
        lambda a: None if _dtypes_differ(a) else _promoted_as_vectors(a),
        saves=_SAVES_BOTH,
    ),
    layer_options="reduction='mean', delta=1.0",
    after=_check_huber_backward,
)
loss(
    "BCELoss binary_cross_entropy",
    _PAIR,
    f"weight:I=None, {REDUCTION}",
    Recipe(
        _same_shape("binary_cross_entropy"),
        _one_dtype,
        saves=uncopied(choices.saves("input", "target", "weight")),
    ),
    base=WEIGHTED_LOSS,
)
loss(
    "BCEWithLogitsLoss binary_cross_entropy_with_logits",
    _PAIR,
    f"weight:I=None, {REDUCTION}, pos_weight:I=None",
    Recipe(
        _same_shape("binary_cross_entropy_with_logits"),
        _refusing("binary_cross_entropy_with_logits", _NOT_FLOAT, _target_dtype),
        saves=uncopied(choices.saves("input", "target", "weight", "pos_weight")),
    ),
)
loss(
    "KLDivLoss kl_div",
    _PAIR,
    f"{REDUCTION}, log_target=False",
    Recipe(
        choices.broadcast_shape,
        _refusing("kl_div", _NOT_FLOAT, wide_float_dtype),
        saves=lambda a: (
            _PRIVATE(a)
            if a.flag("log_target")
            else uncopied(choices.saves_for(private=True, input="target", target="input target"))(a)
        ),
    ),
)
loss(
    "PoissonNLLLoss poisson_nll_loss",
    _PAIR,
    "log_input=True, full=False, size_average=None, eps=1e-8, reduce=None, reduction='mean'",
    Recipe(
        choices.broadcast_shape,
        wide_float_dtype,
        saves=_poisson_saves,
    ),
)
loss(
    "GaussianNLLLoss gaussian_nll_loss",
    "input:T, target:S, var:S",
    "full=False, eps=1e-6, reduction='mean'",
    Recipe(
        lambda a: broadcast(a, [a.input.shape, a.tensor("target").shape]),
        wide_float_dtype,
        saves=_PRIVATE,
    ),
)
loss(
    "SoftMarginLoss soft_margin_loss",
    _PAIR,
    REDUCTION,
    Recipe(choices.same_shape, wide_dtype, saves=_SAVES_BOTH),
)
loss(
    "HingeEmbeddingLoss hinge_embedding_loss",
    "input:T, target:I",
    f"margin=1.0, {REDUCTION}",
    Recipe(choices.broadcast_shape, wide_dtype, saves=_PRIVATE),
)
loss(
    "MarginRankingLoss margin_ranking_loss",
    "input1:T, input2:T, target:T",
    f"margin=0.0, {REDUCTION}",
    Recipe(choices.broadcast_shape, wide_float_dtype, saves=_PRIVATE),
)
loss(
    "MultiLabelSoftMarginLoss multilabel_soft_margin_loss",
    "input:T, target:S",
    f"{_WEIGHT}, {REDUCTION}",
    Recipe(
        _without_classes,
        wide_float_dtype,
        saves=uncopied(choices.saves_for(private=True, input="input target weight")),
    ),
    base=WEIGHTED_LOSS,
)
