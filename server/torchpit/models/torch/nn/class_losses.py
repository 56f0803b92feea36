"""Losses over class scores."""

from __future__ import annotations

from torchpit.facts.devices import CPU
from torchpit.facts.dims import is_equal
from torchpit.facts.dtypes import Category, DType
from torchpit.facts.faults.layers import ClassOutOfRange, LossShapesDiffer, LossTargetDType
from torchpit.facts.faults.operands import DTypesDiffer
from torchpit.facts.shapes import Dims, OpenShape, Shape, are_equal
from torchpit.facts.values import NONE, Const
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.results import Saves
from torchpit.models.kit.rows import Recipe, attempt
from torchpit.models.torch.nn.class_ranges import is_within, stray_value
from torchpit.models.torch.nn.criteria import REDUCTION, WEIGHTED_LOSS, loss
from torchpit.models.torch.nn.operands import (
    may_autocast,
    optional_tensor,
    sizes_of,
    uncopied,
    unless_widened,
    wide_dtype,
)


def _is_float(dtype: DType | None) -> bool | None:
    return None if dtype is None else dtype.category is Category.FLOAT


def _require_target(a: Arguments, name: str, expected: Dims, shown: Dims) -> None:
    target = a.tensor("target")
    fault = LossShapesDiffer(a.record, name, a.input.facts, target.facts, shown)
    a.note_check(LossShapesDiffer, are_equal(target.shape, expected))
    if target.dims is not None:
        if len(target.dims) != len(expected):
            a.fail(fault)
        for own, wanted in zip(target.dims, expected, strict=True):
            a.require_equal(own, wanted, fault)


def _require_indices(a: Arguments, name: str) -> None:
    target = a.tensor("target").facts
    a.note_check(LossTargetDType, target.dtype is DType.int64 and a.values.get("weight") == NONE)
    if target.dtype not in (None, DType.int64, DType.uint8):
        a.fail(LossTargetDType(a.record, name, a.input.facts, target, needs_indices=True))
    if target.dtype is DType.uint8 and len(a.input.dims or ()) > 2:
        a.fail(LossTargetDType(a.record, name, a.input.facts, target, needs_indices=True))
    weight, own = optional_tensor(a, "weight"), a.input.facts
    if weight is not None and not may_autocast(a):
        if None not in (own.dtype, weight.facts.dtype) and own.dtype is not weight.facts.dtype:
            a.fail(DTypesDiffer(a.record, (own, weight.facts)))
    _check_labels(a, name)


def _check_labels(a: Arguments, name: str) -> None:
    scores, target = a.input.shape, a.tensor("target")
    if isinstance(scores, tuple):
        classes = scores[min(1, len(scores) - 1)]
    elif scores.tail and target.dims is not None and len(target.dims) < 2:
        classes = scores.tail[-1]
    else:
        return
    a.note_check(ClassOutOfRange, is_within(target, classes))
    if (stray := stray_value(target, classes, a.dim("ignore_index"))) is not None:
        fault = ClassOutOfRange(
            a.record, name, a.input.facts, target.facts, stray.bounds, stray.value, classes
        )
        fault.assumptions = stray.assumptions
        a.world.emit(fault)


def _per_sample(a: Arguments) -> Dims:
    """The scores' shape without the class axis."""
    dims = a.shape()
    sizes_of(a, a.input, 1, None)
    return (dims[0], *dims[2:]) if len(dims) > 1 else ()


def _indexed_shape(a: Arguments, name: str) -> Shape:
    target = a.tensor("target")
    if a.input.dims is None:
        _require_indices(a, name)
        # One score vector with a target of shape [1] gives a 0-d result.
        return target.shape if target.dims and target.dims[1:] else OpenShape()
    expected = _per_sample(a)
    is_boxed = expected == () and len(target.dims or ()) == 1
    _require_target(a, name, (1,) if is_boxed else expected, expected)
    _require_indices(a, name)
    return expected


def _takes_probabilities(a: Arguments) -> bool:
    """Torch reads the target as probabilities when it has the shape of the scores."""
    scores, target = a.input.dims, a.tensor("target")
    is_float = _is_float(target.facts.dtype)
    if scores is None or target.dims is None:
        if is_float is None:
            raise Undecided
        return is_float
    if len(scores) != len(target.dims):
        return False
    if all(map(is_equal, scores, target.dims)):
        return True
    if is_float is None and len(scores) == 1:
        raise Undecided
    return is_float is not False


def _cross_entropy_shape(a: Arguments) -> Shape:
    takes_probabilities = attempt(lambda: _takes_probabilities(a), None)
    if takes_probabilities is False:
        return _indexed_shape(a, "cross_entropy")
    expected, target = _per_sample(a), a.tensor("target").facts
    if takes_probabilities:
        _require_target(a, "cross_entropy", a.shape(), expected)
        if _is_float(target.dtype) is False:
            a.fail(LossTargetDType(a.record, "cross_entropy", a.input.facts, target, False))
    return expected


def _cross_entropy_dtype(a: Arguments) -> DType | None:
    if not _takes_probabilities(a):
        return wide_dtype(a)
    weight = optional_tensor(a, "weight")
    if weight is not None and weight.facts.dtype is not a.input.facts.dtype:
        raise Undecided
    return unless_widened(a, choices.promoted(a))


def _indexed_saves(a: Arguments, *names: str) -> Saves:
    """Other ranks than these are first made contiguous, and reshaped."""
    copied = () if len(a.input.dims or ()) in (1, 2, 4) else ("input", "target")
    return uncopied(choices.saves(*names, private=True), *copied)(a)


def _cross_entropy_saves(a: Arguments) -> Saves:
    takes_probabilities = attempt(lambda: _takes_probabilities(a), None)
    if takes_probabilities is False:
        return _indexed_saves(a, "target", "weight")
    if takes_probabilities and a["label_smoothing"] == Const(0.0):
        return uncopied(choices.saves_for(private=True, input="target weight"))(a)
    return Saves(private=True)


_PAIR = "input:T, target:T"
_INDEXED = "weight:I=None, size_average=None, ignore_index=-100, reduce=None, reduction='mean'"
loss(
    "CrossEntropyLoss cross_entropy",
    _PAIR,
    f"{_INDEXED}, label_smoothing=0.0",
    Recipe(_cross_entropy_shape, _cross_entropy_dtype, saves=_cross_entropy_saves),
    base=WEIGHTED_LOSS,
)
loss(
    "NLLLoss nll_loss",
    "input:T, target:I",
    _INDEXED,
    Recipe(
        lambda a: _indexed_shape(a, "nll_loss"),
        wide_dtype,
        saves=lambda a: _indexed_saves(a, "input", "target", "weight"),
    ),
    base=WEIGHTED_LOSS,
)


def _margin_shape(a: Arguments, name: str) -> Shape:
    """The target has one class for each sample, or a row of them."""
    batch, target = sizes_of(a, a.input, 0, 2)[:-1], a.tensor("target")
    if target.facts.dtype not in (None, DType.int64):
        a.fail(LossTargetDType(a.record, name, a.input.facts, target.facts, needs_indices=True))
    if len(a.shape()) == 2:
        expected = batch if name == "multi_margin_loss" else a.shape()
        if name != "multi_margin_loss" or target.dims != ():
            _require_target(a, name, expected, expected)
    elif name == "multi_margin_loss":
        raise Undecided
    return batch


loss(
    "MultiMarginLoss multi_margin_loss",
    "input:T, target:I",
    f"p=1, margin=1.0, weight:I=None, {REDUCTION}",
    Recipe(
        lambda a: _margin_shape(a, "multi_margin_loss"),
        wide_dtype,
        saves=uncopied(choices.saves("input", "target", "weight")),
    ),
    base=WEIGHTED_LOSS,
)
loss(
    "MultiLabelMarginLoss multilabel_margin_loss",
    "input:T, target:I",
    REDUCTION,
    Recipe(
        lambda a: _margin_shape(a, "multilabel_margin_loss"),
        wide_dtype,
        saves=uncopied(choices.saves("input", "target")),
    ),
)


def _ctc_saves(a: Arguments) -> Saves:
    """With int32 targets, cuDNN may run, which keeps only its own gradient."""
    scores, targets = a.input.facts, a.tensor("targets").facts
    if targets.dtype is not DType.int64 and scores.device != CPU:
        return Saves(private=True)
    is_uncast = targets.dtype is DType.int64 and targets.device == scores.device is not None
    return uncopied(choices.saves("log_probs", *["targets"] * is_uncast, private=True))(a)


loss(
    "CTCLoss ctc_loss",
    "log_probs:T, targets:I, input_lengths, target_lengths",
    "blank=0, reduction='mean', zero_infinity=False",
    Recipe(
        lambda a: a.shape()[1:-1],
        wide_dtype,
        saves=_ctc_saves,
        device=choices.same_device,
    ),
)
