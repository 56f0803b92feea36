"""Layers that another method of their model assigns, as `reset_classifier` does.

With no caller in sight, that method may have run. The layer as it was built still gives the
likeliest shapes for a hover, but a fault that rests on its widths is a guess.
"""

from __future__ import annotations

from torchpit.facts.assumptions import Assumptions, guess, only_if
from torchpit.facts.calls import Call
from torchpit.facts.faults import Fault
from torchpit.facts.faults.layers import ClassOutOfRange, FeaturesDiffer, LossShapesDiffer
from torchpit.facts.faults.shapes import (
    ElementCountDiffers,
    InnerSizesDiffer,
    JoinedShapesDiffer,
    SizesDoNotBroadcast,
)
from torchpit.facts.sequences import List, Tuple, samples
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import TRUE

IS_REPLACEABLE = "<is replaceable>"
_AS_BUILT = guess("no other method has replaced a layer")
OF_WIDTHS = (
    *(InnerSizesDiffer, FeaturesDiffer, SizesDoNotBroadcast, ElementCountDiffers),
    *(JoinedShapesDiffer, LossShapesDiffer, ClassOutOfRange),
)
_MOST_NODES = 200


def assumptions_about_layers(fault: Fault) -> Assumptions:
    if not isinstance(fault, OF_WIDTHS):
        return ()
    given = (*fault.call.args, *fault.call.kwargs.values())
    parts = (samples(one.items) if isinstance(one, List | Tuple) else [one] for one in given)
    nodes = [one.facts.node for part in parts for one in part if isinstance(one, Tensor)]
    for node in nodes:
        if len(nodes) < _MOST_NODES and not node.op.startswith(("linear", "conv", "embedding")):
            nodes += (parent for parent in node.inputs if parent not in nodes)
    calls = (fault.call, *(node.call for node in nodes if node.call))
    return only_if(any(map(_runs_in_replaceable_layer, calls)), _AS_BUILT)


def _runs_in_replaceable_layer(call: Call) -> bool:
    return any(outer.module and outer.module.get(IS_REPLACEABLE) == TRUE for outer in call.stack())
