"""Fully connected layers."""

from __future__ import annotations

from torchpit.domain.shapes import OpenShape, Shape
from torchpit.library.arguments import Arguments
from torchpit.library.choices import saves_for
from torchpit.library.nn.layers import add_parameter, layer, through
from torchpit.library.rows import Recipe, op


def _linear_shape(a: Arguments) -> Shape:
    weight, shape = a.shape("weight"), a.input.shape
    if isinstance(shape, OpenShape):
        return OpenShape((*shape.tail[:-1], *weight[:-1]))
    if not shape or not weight:
        a.fail()
    a.require_equal(shape[-1], weight[-1])
    return (*shape[:-1], *weight[:-1])


def _linear_weights(a: Arguments) -> None:
    add_parameter(a, "weight", lambda: (a.dim("out_features"), a.dim("in_features")))
    add_parameter(a, "bias", lambda: (a.dim("out_features"),), when="bias")


op(
    "F.linear",
    "input:T, weight:T, bias:T=None",
    Recipe(_linear_shape, saves=saves_for(input="weight", weight="input")),
)
layer(
    "Linear",
    "in_features, out_features, bias=True, device=None, dtype=None",
    through("F.linear", "weight bias"),
    _linear_weights,
)
