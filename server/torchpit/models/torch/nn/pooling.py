"""Pools: sliding, adaptive and fractional, and the inverse of max pooling."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.facts.dims import is_equal, is_greater
from torchpit.facts.dtypes import DType
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class
from torchpit.facts.sequences import Tuple
from torchpit.facts.shapes import Dims, Shape, unknown_dims
from torchpit.facts.values import NONE, is_number
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.classes import MODULE
from torchpit.models.kit.conversions import as_dim, as_dims, as_elements
from torchpit.models.kit.results import SAVES_NOTHING, SAVES_UNKNOWN, Saves
from torchpit.models.kit.rows import Body, Recipe, compute, op
from torchpit.models.torch.nn.layers import base_layer, keep_as_buffers, keywords_of, layer, through
from torchpit.models.torch.nn.operands import (
    in_format,
    is_channels_last,
    optional_flag,
    per_axis,
    ranked_like,
    sizes_of,
    wide_dtype,
    wide_float_dtype,
)
from torchpit.models.torch.nn.windows import scaled, slide, spread, windows_of

Resize = Callable[[Arguments, Dims], Dims]  # from the spatial sizes of the input to the result's

_MAX, _AVG, _LP = base_layer("_MaxPoolNd"), base_layer("_AvgPoolNd"), base_layer("_LPPoolNd")
_ADAPTIVE_MAX, _ADAPTIVE_AVG = base_layer("_AdaptiveMaxPoolNd"), base_layer("_AdaptiveAvgPoolNd")
_UNPOOL = base_layer("_MaxUnpoolNd")


def _recipe(count: int, resize: Resize) -> Recipe:
    def shape(a: Arguments) -> Shape:
        dims = sizes_of(a, a.input, count + 1, count + 2)
        return ranked_like(a.input, (*dims[:-count], *resize(a, dims[-count:])))

    return Recipe(
        shape,
        wide_dtype,
        lambda a, result: in_format(result, is_channels_last(a, a.input, -count - 1)),
        choices.saves("input"),
    )


def _slid(a: Arguments, sizes: Dims) -> Dims:
    windows = windows_of(a, per_axis(a, "kernel_size", len(sizes)), len(sizes))
    return slide(a, sizes, windows, optional_flag(a, "ceil_mode"))


def _adapted(a: Arguments, sizes: Dims) -> Dims:
    asked = a.world.single(a["output_size"])
    elements = (asked,) * len(sizes) if is_number(asked) else as_elements(a.world, asked)
    if elements is None:
        return unknown_dims(len(sizes))
    if len(elements) != len(sizes):
        a.fail()
    pairs = zip(sizes, elements, strict=True)
    return tuple(size if value == NONE else as_dim(a.world, value) for size, value in pairs)


def _fractional(a: Arguments, sizes: Dims) -> Dims:
    if a["output_size"] != NONE:
        return per_axis(a, "output_size", len(sizes)) or unknown_dims(len(sizes))
    ratios = as_elements(a.world, a["output_ratio"]) or (a["output_ratio"],) * len(sizes)
    if len(ratios) != len(sizes):
        a.fail()
    return tuple(map(scaled, sizes, ratios))


def _unpooled(a: Arguments, sizes: Dims) -> Dims:
    count = len(sizes)
    if a["output_size"] == NONE:
        return spread(sizes, windows_of(a, per_axis(a, "kernel_size", count), count), (0,) * count)
    asked = as_dims(a.world, a["output_size"]) or ()
    return asked[-count:] if len(asked) >= count else unknown_dims(count)


def _with_indices(name: str, recipe: Recipe) -> Body:
    def body(a: Arguments) -> Value:
        returns_indices = a.flag("return_indices")
        values = compute(a, name, recipe)
        if not returns_indices:
            return values
        indices = recipe._replace(
            shape=lambda _: values.shape, dtype=choices.always(DType.int64), is_differentiable=False
        )
        return Tuple((values, compute(a, name, indices)))

    return body


def _adaptive_average(count: int) -> Recipe:
    """Pooling to single values is a mean, which takes any rank and saves nothing."""
    general = _recipe(count, _adapted)

    def is_mean(a: Arguments) -> bool | None:
        sizes = _adapted(a, unknown_dims(count))
        if any(is_greater(size, 1) for size in sizes):
            return False
        return all(is_equal(size, 1) for size in sizes) or None

    def shape(a: Arguments) -> Shape:
        if count == 1 or is_mean(a) is False:
            return general.shape(a)
        dims = sizes_of(a, a.input, count + (a.input.dims is None), None)
        return ranked_like(a.input, (*dims[:-count], *_adapted(a, dims[-count:])))

    def saves(a: Arguments) -> Saves:
        return {True: SAVES_NOTHING, False: general.saves(a), None: SAVES_UNKNOWN}[is_mean(a)]

    return general._replace(shape=shape, saves=saves)


def _setup(a: Arguments) -> None:
    if a.values.get("stride") == NONE and "norm_type" not in a.values:
        a.values["stride"] = a["kernel_size"]
    keep_as_buffers(a, "_random_samples")


def _define(count: int) -> None:
    def pool(
        names: str, signature: str, row: Recipe | Body, base: Class, own: str | None = None
    ) -> None:
        layer_name, name = (f"{word}{count}d" for word in names.split())
        op(f"F.{name}", f"input:T, {signature}", row)
        layer(
            layer_name, own or signature, through(f"F.{name}", keywords_of(signature)), _setup, base
        )

    window, sliding = "kernel_size, stride=None, padding=0", _recipe(count, _slid)
    pool(
        "MaxPool max_pool",
        f"{window}, dilation=1, ceil_mode=False, return_indices=False",
        _with_indices(f"max_pool{count}d", sliding),
        _MAX,
        f"{window}, dilation=1, return_indices=False, ceil_mode=False",
    )
    divisor = ", divisor_override=None" * (count > 1)
    pool(
        "AvgPool avg_pool",
        f"{window}, ceil_mode=False, count_include_pad=True{divisor}",
        sliding,
        _AVG,
    )
    pool(
        "LPPool lp_pool",
        "norm_type, kernel_size, stride=None, ceil_mode=False",
        sliding._replace(
            dtype=wide_float_dtype,
            layout=choices.contiguous_if_inputs_are,
            saves=choices.saves("input", private=True),
        ),
        _LP,
    )
    pool(
        "AdaptiveMaxPool adaptive_max_pool",
        "output_size, return_indices=False",
        _with_indices(f"adaptive_max_pool{count}d", _recipe(count, _adapted)),
        _ADAPTIVE_MAX,
    )
    pool(
        "AdaptiveAvgPool adaptive_avg_pool", "output_size", _adaptive_average(count), _ADAPTIVE_AVG
    )
    if count > 1:
        fractional = _recipe(count, _fractional)._replace(layout=choices.contiguous)
        pool(
            "FractionalMaxPool fractional_max_pool",
            "kernel_size, output_size=None, output_ratio=None, return_indices=False"
            ", _random_samples=None",
            _with_indices(f"fractional_max_pool{count}d", fractional),
            MODULE,
        )
    op(
        f"F.max_unpool{count}d",
        f"input:T, indices:I, {window}, output_size=None",
        _recipe(count, _unpooled)._replace(saves=choices.saves("indices")),
    )
    unpool = through(f"F.max_unpool{count}d", "kernel_size stride padding")
    layer(f"MaxUnpool{count}d", window, unpool, _setup, _UNPOOL)


for _count in (1, 2, 3):
    _define(_count)
