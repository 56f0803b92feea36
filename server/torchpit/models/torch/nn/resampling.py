"""Resizing, sampling on a grid, and cutting images into patches."""

from __future__ import annotations

from functools import partial

from torchpit.facts.dims import is_greater, product
from torchpit.facts.faults.layers import SpatialSizeCountDiffers
from torchpit.facts.heap import Value
from torchpit.facts.layouts import CONTIGUOUS, Layout
from torchpit.facts.shapes import Dims, Shape, known_tail, unknown_dims
from torchpit.facts.values import NONE, Const, is_number
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.conversions import as_dim, as_elements
from torchpit.models.kit.results import SAVES_NOTHING, SAVES_UNKNOWN, Saves
from torchpit.models.kit.rows import Recipe, op
from torchpit.models.torch.nn.layers import keywords_of, layer, through
from torchpit.models.torch.nn.operands import (
    in_format,
    is_channels_last,
    matching_dtype,
    per_axis,
    ranked_like,
    sizes_of,
    uncopied,
    wide_dtype,
)
from torchpit.models.torch.nn.windows import scaled, slide, windows_of

_RANK_OF_MODE: dict[Value, int] = {
    Const("linear"): 3,
    Const("bilinear"): 4,
    Const("bicubic"): 4,
    Const("trilinear"): 5,
}
_MOST_SPATIAL_AXES = 3


def _checked_sizes(a: Arguments, parameter: str, listed: tuple[Value, ...] | None) -> Dims:
    """The mode, or the number of sizes, teaches the rank of the input."""
    rank = _RANK_OF_MODE.get(a["mode"])
    if listed is not None:
        needed = rank if a.input.dims is None else len(a.input.dims)
        if len(listed) > _MOST_SPATIAL_AXES or needed not in (None, len(listed) + 2):
            sizes = tuple(as_dim(a.world, v) for v in listed) if parameter == "size" else None
            a.fail(SpatialSizeCountDiffers(a.record, a.input.facts, parameter, len(listed), sizes))
        rank = rank or len(listed) + 2
    return sizes_of(a, a.input, rank or 3, rank or 5)


def _interpolated(a: Arguments) -> Shape:
    passed = [name for name in ("size", "scale_factor") if a.values.get(name, NONE) != NONE]
    parameter = passed[0] if len(passed) == 1 else None
    given = a.world.single(a[parameter]) if parameter else NONE
    listed = as_elements(a.world, given)
    dims = _checked_sizes(a, parameter or "size", listed)
    # With an unknown rank, only the last axis is sure to be a spatial one.
    kept = unknown_dims(len(dims) - 1) if a.input.dims is None else dims[:2]
    sizes = dims[len(kept) :]
    values = (given,) * len(sizes) if is_number(given) else listed
    if values is None:
        sizes = unknown_dims(len(sizes))
    elif parameter == "size":
        sizes = tuple(as_dim(a.world, value) for value in values)
    else:
        sizes = tuple(map(scaled, sizes, map(a.world.single, values)))
    return ranked_like(a.input, (*kept, *sizes))


def _interpolated_layout(a: Arguments, shape: Shape) -> Layout:
    if len(a.input.dims or ()) == 3 and a.constant("mode") != "area":
        return CONTIGUOUS
    return in_format(shape, is_channels_last(a, a.input, 1 - len(known_tail(shape))))


def _interpolation_saves(a: Arguments) -> Saves:
    if a.constant("mode") != "area":
        return SAVES_NOTHING
    is_pooled = is_greater(known_tail(_interpolated(a))[-1], 1)  # else it may be a mean
    return choices.saves("input")(a) if is_pooled else SAVES_UNKNOWN


_RESIZE = "size=None, scale_factor=None"
_UPSAMPLE = f"{_RESIZE}, mode='nearest', align_corners=None, recompute_scale_factor=None"
op(
    "F.interpolate F.upsample",
    f"input:T, {_UPSAMPLE}, antialias=False",
    Recipe(_interpolated, wide_dtype, _interpolated_layout, _interpolation_saves),
)
_upsample = through("F.interpolate", "size scale_factor mode")
_UPSAMPLER = layer("Upsample", _UPSAMPLE, _upsample)
for _mode in ("nearest", "bilinear"):
    layer(
        f"Upsampling{_mode.title()}2d",
        _RESIZE,
        _upsample,
        partial(lambda mode, a: a.values.update(mode=mode), Const(_mode)),
        _UPSAMPLER,
    )


def _sampled(a: Arguments) -> Shape:
    grid = a.tensor("grid")
    sizes_of(a, a.input, 4, 5)
    points = sizes_of(a, grid, 4, 5)
    rank = len(a.input.dims or grid.dims or ()) or points[-1] + 2
    if rank not in (4, 5) or not isinstance(rank, int):
        raise Undecided
    dims, points = sizes_of(a, a.input, rank, rank), sizes_of(a, grid, rank, rank)
    a.require_equal(points[-1], rank - 2)
    return (*dims[:2], *points[1:-1])


op(
    "F.grid_sample",
    "input:T, grid:T, mode='bilinear', padding_mode='zeros', align_corners=None",
    Recipe(
        _sampled,
        lambda a: matching_dtype(a, a.input, a.tensor("grid")),
        saves=uncopied(choices.saves("input", "grid")),
    ),
)


def _grid(a: Arguments) -> Shape:
    theta = sizes_of(a, a.input, 3, 3)
    listed = as_elements(a.world, a["size"])
    if listed is not None and len(listed) in (4, 5):
        sizes = tuple(as_dim(a.world, value) for value in listed)
        return (sizes[0], *sizes[2:], len(sizes) - 2)
    if theta[1] not in (2, 3):
        raise Undecided
    return (theta[0], *unknown_dims(2 if theta[1] == 2 else 3), theta[1])


op(
    "F.affine_grid",
    "theta:T, size, align_corners=None",
    Recipe(_grid, lambda a: matching_dtype(a, a.input, a.input), saves=choices.saves_nothing),
)


def _patches(a: Arguments) -> Shape:
    *batch, channels, height, width = sizes_of(a, a.input, 3, 4)
    kernel = per_axis(a, "kernel_size", 2)
    places = slide(a, (height, width), windows_of(a, kernel, 2))
    features = channels * product(kernel or unknown_dims(1))
    return ranked_like(a.input, (*batch, features, product(places)))


def _folded(a: Arguments) -> Shape:
    *batch, features, _ = sizes_of(a, a.input, 2, 3)
    area = product(per_axis(a, "kernel_size", 2) or unknown_dims(1))
    if area == 0:
        a.fail()
    sizes = per_axis(a, "output_size", 2) or unknown_dims(2)
    return ranked_like(a.input, (*batch, features // area, *sizes))


_WINDOW = "kernel_size, dilation=1, padding=0, stride=1"
for _name, _signature, _shape in (
    ("Unfold", _WINDOW, _patches),
    ("Fold", f"output_size, {_WINDOW}", _folded),
):
    op(f"F.{_name.lower()}", f"input:T, {_signature}", Recipe(_shape, saves=choices.saves_nothing))
    layer(_name, _signature, through(f"F.{_name.lower()}", keywords_of(_signature)))
