"""`AdaptiveLogSoftmaxWithLoss`, a classifier head that holds its own loss."""

from __future__ import annotations

from itertools import pairwise

from torchpit.domain.dims import exactly, unknown_size
from torchpit.domain.heap import Value
from torchpit.domain.layouts import CONTIGUOUS
from torchpit.domain.sequences import List, Tuple
from torchpit.domain.shapes import OpenShape
from torchpit.domain.values import FALSE, Const, integer
from torchpit.library.arguments import Arguments
from torchpit.library.broadcasting import common_device
from torchpit.library.conversions import as_dims
from torchpit.library.nn.containers import MODULE_LIST, SEQUENTIAL
from torchpit.library.nn.layers import FACTORY, add_child, add_parameter, layer, size_of
from torchpit.library.nn.linear import LINEAR
from torchpit.library.nn.module import this_module
from torchpit.library.nn.opaque import ALL_WEIGHTS
from torchpit.library.nn.operands import matching_dtype, ranked_like, require_features, sizes_of
from torchpit.library.nn.tree import tensors_in
from torchpit.library.results import Saves, new_result
from torchpit.library.rows import takes


def _clusters(a: Arguments) -> None:
    cutoffs, width = as_dims(a.world, a["cutoffs"]), exactly(a.dim("in_features"))
    if not cutoffs:
        add_parameter(a, ALL_WEIGHTS, OpenShape)
        return
    shortlist = integer(cutoffs[0] + len(cutoffs))
    add_child(a, "head", LINEAR, a["in_features"], shortlist, a["head_bias"])
    ratio = getattr(a["div_value"], "value", None)
    is_known = isinstance(ratio, int | float) and 1 <= ratio <= 64 and len(cutoffs) <= 64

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
