"""Activation layers."""

from __future__ import annotations

from torchpit.facts.values import Const
from torchpit.models.torch.nn.layers import FACTORY, add_parameter, keywords_of, layer, through

for _name, _functional, _signature in (
    ("CELU", "F.celu", "alpha=1.0, inplace=False"),
    ("ELU", "F.elu", "alpha=1.0, inplace=False"),
    ("GELU", "F.gelu", "approximate='none'"),
    ("GLU", "F.glu", "dim=-1"),
    ("Hardshrink", "F.hardshrink", "lambd=0.5"),
    ("Hardsigmoid", "F.hardsigmoid", "inplace=False"),
    ("Hardswish", "F.hardswish", "inplace=False"),
    ("LeakyReLU", "F.leaky_relu", "negative_slope=0.01, inplace=False"),
    ("LogSigmoid", "F.logsigmoid", ""),
    ("LogSoftmax", "F.log_softmax", "dim=None"),
    ("Mish", "F.mish", "inplace=False"),
    ("ReLU", "F.relu", "inplace=False"),
    ("SELU", "F.selu", "inplace=False"),
    ("SiLU", "F.silu", "inplace=False"),
    ("Sigmoid", "torch.sigmoid", ""),
    ("Softmax", "F.softmax", "dim=None"),
    ("Softmin", "F.softmin", "dim=None"),
    ("Softplus", "F.softplus", "beta=1.0, threshold=20.0"),
    ("Softshrink", "F.softshrink", "lambd=0.5"),
    ("Softsign", "F.softsign", ""),
    ("Tanh", "torch.tanh", ""),
    ("Tanhshrink", "F.tanhshrink", ""),
    ("Threshold", "F.threshold", "threshold, value, inplace=False"),
):
    layer(_name, _signature, through(_functional, keywords_of(_signature)))

_HARDTANH = layer(
    "Hardtanh",
    "min_val=-1.0, max_val=1.0, inplace=False",
    through("F.hardtanh", "min_val max_val inplace"),
)
layer("ReLU6", "inplace=False", through("F.relu6", "inplace"), base=_HARDTANH)
layer(
    "RReLU",
    f"lower={1 / 8}, upper={1 / 3}, inplace=False",
    through("F.rrelu", "lower upper training inplace"),
)
layer("Softmax2d", "", through("F.softmax", "dim"), lambda a: a.values.update(dim=Const(-3)))
layer(
    "PReLU",
    f"num_parameters=1, init=0.25, {FACTORY}",
    through("F.prelu", "weight"),
    lambda a: add_parameter(a, "weight", lambda: (a.dim("num_parameters"),)),
)
