"""Layers that only reshape, pad or reorder."""

from __future__ import annotations

from torchpit.engine.live_calls import Handler
from torchpit.facts.heap import Value
from torchpit.facts.sequences import Tuple
from torchpit.facts.values import Const, is_number
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.rows import Recipe, op, takes
from torchpit.models.torch.nn.layers import Setup, base_layer, layer, through
from torchpit.models.torch.nn.operands import sizes_of

layer("Identity", "*args, **kwargs", takes("self, input")(lambda a: a["input"]))
layer("Flatten", "start_dim=1, end_dim=-1", through("torch.flatten", "start_dim end_dim"))
layer(
    "Unflatten", "dim, unflattened_size", through("torch.unflatten", "dim sizes=unflattened_size")
)
layer("PixelShuffle", "upscale_factor", through("F.pixel_shuffle", "upscale_factor"))
layer("PixelUnshuffle", "downscale_factor", through("F.pixel_unshuffle", "downscale_factor"))
op(
    "F.channel_shuffle torch.channel_shuffle",
    "input:T, groups",
    Recipe(layout=choices.contiguous_if_inputs_are, saves=choices.saves_nothing),
)
layer("ChannelShuffle", "groups", through("F.channel_shuffle", "groups"))


def _padding_setup(count: int, mode: str) -> Setup:
    def setup(a: Arguments) -> None:
        if is_number(a["padding"]):
            a.values["padding"] = Tuple([a["padding"]] * (2 * count))
        a.values["<mode>"] = Const(mode)
        if mode == "constant":
            a.values.setdefault("value", Const(0.0))

    return setup


_PAD = "pad=padding mode=<mode>"


def _circular_forward(count: int) -> Handler:
    pad = through("F.pad", _PAD)

    @takes("self, input:T")
    def forward(a: Arguments) -> Value:
        sizes_of(a, a.input, count + 1, count + 2)
        return pad(a.call)

    return forward


_CONSTANT = base_layer("_ConstantPadNd")
for _count in (1, 2, 3):
    _fill, _setup = through("F.pad", f"{_PAD} value"), _padding_setup(_count, "constant")
    _constant = layer(f"ConstantPad{_count}d", "padding, value", _fill, _setup, _CONSTANT)
    layer(f"ZeroPad{_count}d", "padding", _fill, _setup, _constant)
for _name, _mode in (
    ("Reflection", "reflect"),
    ("Replication", "replicate"),
    ("Circular", "circular"),
):
    _base = base_layer(f"_{_name}PadNd")
    for _count in (1, 2, 3):
        _setup = _padding_setup(_count, _mode)
        _forward = _circular_forward(_count) if _mode == "circular" else through("F.pad", _PAD)
        layer(f"{_name}Pad{_count}d", "padding", _forward, _setup, _base)
