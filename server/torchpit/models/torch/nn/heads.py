"""Classifier heads that hold their own loss."""

from __future__ import annotations

from itertools import pairwise

from torchpit.facts.dims import exactly, product, unknown_size
from torchpit.facts.heap import Value
from torchpit.facts.layouts import CONTIGUOUS
from torchpit.facts.sequences import List, Tuple
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import FALSE, NONE, Const, integer
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.broadcasting import common_device
from torchpit.models.kit.conversions import as_dims
from torchpit.models.kit.registry import lookup
from torchpit.models.kit.results import Saves, new_result
from torchpit.models.kit.rows import takes
from torchpit.models.torch.nn.containers import MODULE_LIST, SEQUENTIAL
from torchpit.models.torch.nn.criteria import WEIGHTED_LOSS
from torchpit.models.torch.nn.layers import (
    FACTORY,
    add_child,
    add_unlisted_weights,
    attribute,
    keep_as_buffers,
    layer,
    size_of,
)
from torchpit.models.torch.nn.linear import LINEAR
from torchpit.models.torch.nn.module import this_module
from torchpit.models.torch.nn.operands import (
    matching_dtype,
    ranked_like,
    require_features,
    sizes_of,
)
from torchpit.models.torch.nn.tree import tensors_in


def _clusters(a: Arguments) -> None:
    cutoffs, width = as_dims(a.world, a["cutoffs"]), exactly(a.dim("in_features"))
    if not cutoffs:
        add_unlisted_weights(a)
        return
    shortlist = integer(cutoffs[0] + len(cutoffs))
    add_child(a, "head", LINEAR, a["in_features"], shortlist, a["head_bias"])
    ratio = getattr(a["div_value"], "value", None)
    is_known = isinstance(ratio, (int, float)) and 1 <= ratio <= 64 and len(cutoffs) <= 64

    def linear(inputs: Value, outputs: Value) -> Value:
        return a.call.run(LINEAR, inputs, outputs, FALSE, a["device"], a["dtype"])

    tail = []
    for number, (start, end) in enumerate(pairwise((*cutoffs, a.dim("n_classes"))), 1):
        hidden = integer(unknown_size())
        if is_known and ratio and isinstance(width, int):
            hidden = Const(int(width // ratio**number))
        steps = linear(a["in_features"], hidden), linear(hidden, integer(end - start))
        tail.append(a.call.run(SEQUENTIAL, *steps))
    a.world.heap.write(this_module(a), "tail", a.call.run(MODULE_LIST, List(tail)))


@takes("self, input_:T, target_:I")
def _forward(a: Arguments) -> Value:
    batch = sizes_of(a, a.input, 1, 2)[:-1]
    require_features(a, a.input, -1, size_of(a, "in_features"), "in_features")
    # Which clusters run depends on the labels; the head always does.
    head = next(iter(tensors_in(this_module(a))), a.input)
    dtype, device = matching_dtype(a, a.input, head), common_device(a, [*a.tensors, head])
    inputs = [a.input, *tensors_in(this_module(a))]
    output = new_result(
        a.call,
        "adaptive_log_softmax",
        ranked_like(a.input, batch),
        dtype,
        device,
        CONTIGUOUS,
        inputs=inputs,
        saves=Saves(private=True),
    )
    loss = new_result(a.call, "mean", (), dtype, device, CONTIGUOUS, inputs=[output])
    return Tuple((output, loss), ("output", "loss"))


layer(
    "AdaptiveLogSoftmaxWithLoss",
    f"in_features, n_classes, cutoffs, div_value=4.0, head_bias=False, {FACTORY}",
    _forward,
    _clusters,
)


def _projection(a: Arguments) -> None:
    keep_as_buffers(a, "weight")
    extra = as_dims(a.world, a["out_features"])
    outputs = unknown_size() if extra is None else a.dim("num_classes") * product(extra)
    add_child(
        a, "linear", LINEAR, a.values.pop("in_features"), integer(outputs), a.values.pop("bias")
    )


@takes("self, input:T, target:T")
def _project_and_compare(a: Arguments) -> Value:
    extra, ignored = as_dims(a.world, attribute(a, "out_features")), attribute(a, "ignore_index")
    if extra is None:
        raise Undecided
    scores = a.call.run(attribute(a, "linear"), a.input)
    if extra:
        sizes = Tuple(map(integer, (size_of(a, "num_classes"), *extra)))
        scores = a.call.run(lookup("torch.unflatten"), scores, Const(-1), sizes)
    options = {name: attribute(a, name) for name in ("weight", "reduction", "label_smoothing")}
    options["ignore_index"] = Const(-100) if ignored == NONE else ignored
    loss = a.call.run(lookup("F.cross_entropy"), scores, a["target"], **options)
    if attribute(a, "options") == NONE or not isinstance(loss, Tensor):
        return loss
    # In chunks, the same result comes from another graph.
    facts, inputs = loss.facts, [*a.tensors, *tensors_in(this_module(a))]
    known = facts.shape, facts.dtype, facts.device, facts.layout
    return new_result(
        a.call,
        "linear_cross_entropy",
        *known,
        inputs=inputs,
    )


layer(
    "LinearCrossEntropyLoss",
    f"in_features, num_classes, *, out_features=(), bias=False, {FACTORY}, reduction='mean'"
    ", weight=None, ignore_index=None, label_smoothing=0.0, options=None",
    _project_and_compare,
    _projection,
    WEIGHTED_LOSS,
)
