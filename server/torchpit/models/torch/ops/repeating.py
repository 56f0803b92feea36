"""Copies that repeat, pad or move elements."""

from __future__ import annotations

from torchpit.facts.dims import Dim, is_greater, product, unknown_size
from torchpit.facts.dtypes import DType
from torchpit.facts.layouts import CONTIGUOUS, Layout, strided, strides_of
from torchpit.facts.shapes import Dims, OpenShape, Shape, known_tail, unknown_dims
from torchpit.facts.values import NONE, Const, is_number
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.results import SAVES_NOTHING, SAVES_UNKNOWN, Saves
from torchpit.models.kit.rows import Recipe, attempt, op
from torchpit.models.torch.ops.axes import (
    axis_or_none,
    contiguous_unless_channels_last,
    replace_axis,
    size_at,
)
from torchpit.models.torch.ops.splitting import diagonal_length

_COPY = Recipe(saves=choices.saves_nothing, device=choices.same_device)


def _times(dims: Dims, counts: Dims) -> Dims:
    padded = ((1,) * (len(counts) - len(dims)) + dims, (1,) * (len(dims) - len(counts)) + counts)
    return tuple(map(product, zip(*padded, strict=True)))


def _repeated(a: Arguments) -> Shape:
    counts, shape = a.dims("repeats"), a.input.shape
    own = known_tail(shape)
    if len(counts) < len(own) or any(is_greater(0, count) for count in counts):
        a.fail()
    if isinstance(shape, OpenShape):
        own = (*unknown_dims(len(counts) - len(own)), *own)
    return _times(own, counts)


def _tiled(a: Arguments) -> Shape:
    counts, shape = a.dims("dims"), a.input.shape
    if isinstance(shape, OpenShape):
        own = (*unknown_dims(len(counts) - len(shape.tail)), *shape.tail)
        return OpenShape(_times(own, counts))
    return _times(shape, counts)


def _interleaved(a: Arguments) -> Shape:
    shape, repeats = a.input.shape, a["repeats"]
    if repeats == NONE:
        return (unknown_size(minimum=0),)
    is_flat = a["dim"] == NONE
    size = size_at(a, shape, None if is_flat else axis_or_none(a))
    size = product(shape) if is_flat and isinstance(shape, tuple) else size
    total = size * a.dim("repeats") if is_number(repeats) else unknown_size(minimum=0)
    if is_number(a["output_size"]):
        total = a.dim("output_size")
    return (total,) if not a.given("dim") else replace_axis(a, shape, axis_or_none(a), total)


def _interleave_saves(a: Arguments) -> Saves:
    """A tensor of counts goes through `index_select`."""
    return SAVES_NOTHING if is_number(a["repeats"]) else SAVES_UNKNOWN


def _same_with_valid_axes(a: Arguments) -> Shape:
    if a.input.dims and a["dims"] != NONE and 0 not in a.shape():
        attempt(lambda: a.axes("dims", len(a.shape())), None)
    return a.input.shape


def _rotated(a: Arguments) -> Shape:
    dims = list(a.shape())
    turns, axes = attempt(lambda: a.integer("k"), None), a.axes("dims", len(dims))
    if len(set(axes)) != 2 or len(axes) != 2:
        a.fail()
    i, j = axes
    if turns is None and dims[i] != dims[j]:
        dims[i], dims[j] = unknown_dims(2)
    elif turns and turns % 2:
        dims[i], dims[j] = dims[j], dims[i]
    return tuple(dims)


def _rotated_layout(a: Arguments, shape: Shape) -> Layout | None:
    """A quarter turn is a flip and then a transpose."""
    turns = a.integer("k") % 4
    if turns == 0:
        return CONTIGUOUS
    strides = strides_of(a.shape(), choices.preserved(a, a.shape()))
    if strides is None or isinstance(shape, OpenShape):
        return None
    i, j = a.axes("dims", len(shape))
    swapped = {i: j, j: i} if turns % 2 else {}
    return strided(shape, tuple(strides[swapped.get(axis, axis)] for axis in range(len(shape))))


def _padded(a: Arguments) -> Shape:
    shape, pads = a.input.shape, attempt(lambda: a.dims("pad"), None)
    if pads is None:
        return OpenShape() if isinstance(shape, OpenShape) else unknown_dims(len(shape))
    count = len(pads) // 2
    dims = list(shape.last(max(count, len(shape.tail))) if isinstance(shape, OpenShape) else shape)
    if len(pads) % 2 or count > len(dims):
        a.fail()
    for back in range(count):
        dims[-1 - back] += pads[2 * back] + pads[2 * back + 1]
    if any(is_greater(0, dim) for dim in dims):
        a.fail()
    return OpenShape(tuple(dims)) if isinstance(shape, OpenShape) else tuple(dims)


def _pad_saves(a: Arguments) -> Saves:
    mode = a.constant("mode")
    if mode in ("reflect", "replicate"):
        return choices.saves("input")(a) if a.world.is_on("autocast") is False else SAVES_UNKNOWN
    return SAVES_NOTHING if mode == "constant" else SAVES_UNKNOWN


def _pad_dtype(a: Arguments) -> DType | None:
    is_kept = a["mode"] == Const("constant") or a.world.is_on("autocast") is False
    return a.input.facts.dtype if is_kept else None


def _image_sizes(a: Arguments) -> Dims:
    shape = a.input.shape
    dims = shape.last(max(3, len(shape.tail))) if isinstance(shape, OpenShape) else shape
    if len(dims) < 3:
        a.fail()
    return dims


def _with_image_sizes(a: Arguments, *sizes: Dim) -> Shape:
    dims = (*_image_sizes(a)[:-3], *sizes)
    return OpenShape(dims) if a.input.dims is None else dims


def _part(a: Arguments, size: Dim, factor: Dim) -> Dim:
    if isinstance(size, int) and isinstance(factor, int) and (factor < 1 or size % factor):
        a.fail()
    return size // factor


def _shuffled(a: Arguments) -> Shape:
    (channels, height, width), r = _image_sizes(a)[-3:], a.dim("upscale_factor")
    return _with_image_sizes(a, _part(a, channels, r * r), height * r, width * r)


def _unshuffled(a: Arguments) -> Shape:
    (channels, height, width), r = _image_sizes(a)[-3:], a.dim("downscale_factor")
    return _with_image_sizes(a, channels * r * r, _part(a, height, r), _part(a, width, r))


def _side(size: Dim, offset: Dim) -> Dim:
    if is_greater(offset, -1):
        return size + offset
    return size - offset if is_greater(0, offset) else unknown_size()


def _diag(a: Arguments) -> Shape:
    dims, offset = a.shape(), a.dim("diagonal")
    if len(dims) not in (1, 2):
        a.fail()
    if len(dims) == 1:
        return (_side(dims[0], offset),) * 2
    return (diagonal_length(dims[0], dims[1], offset),)


def _diag_embedded(a: Arguments) -> Shape:
    shape = a.input.shape
    side = _side(size_at(a, shape, -1), a.dim("offset"))
    if isinstance(shape, OpenShape):
        if {a.integer("dim1"), a.integer("dim2")} != {-2, -1}:
            raise Undecided
        return replace_axis(a, shape, -1, side, side)
    dims = list(shape[:-1])
    for axis in sorted(a.axis(name, len(shape) + 1) for name in ("dim1", "dim2")):
        dims.insert(axis, side)
    return tuple(dims)


def _diag_flat(a: Arguments) -> Shape:
    dims = a.input.dims
    return (_side(unknown_size() if dims is None else product(dims), a.dim("offset")),) * 2


_MOVED = _COPY._replace(shape=_same_with_valid_axes, layout=choices.preserved)
_FORMAT_KEEPING = _COPY._replace(layout=contiguous_unless_channels_last)

op(".repeat", "input:T, *repeats", _COPY._replace(shape=_repeated))
op("tile", "input:T, *dims", _COPY._replace(shape=_tiled))
op(
    "repeat_interleave",
    "input:T, repeats=None, dim=None, *, output_size=None",
    _COPY._replace(shape=_interleaved, saves=_interleave_saves),
)
op("flip", "input:T, *dims", _MOVED)
op("fliplr", "input:T", _COPY._replace(layout=choices.preserved))
op("flipud", "input:T", _COPY._replace(layout=choices.preserved))
op("roll", "input:T, shifts, dims=None", _MOVED._replace(layout=contiguous_unless_channels_last))
op(
    "rot90",
    "input:T, k=1, dims=(0, 1)",
    _COPY._replace(shape=_rotated, layout=_rotated_layout),
)
op(
    "F.pad",
    "input:T, pad, mode='constant', value=None",
    _FORMAT_KEEPING._replace(shape=_padded, dtype=_pad_dtype, saves=_pad_saves),
)
op(
    "F.pixel_shuffle torch.pixel_shuffle",
    "input:T, upscale_factor",
    _FORMAT_KEEPING._replace(shape=_shuffled),
)
op(
    "F.pixel_unshuffle torch.pixel_unshuffle",
    "input:T, downscale_factor",
    _FORMAT_KEEPING._replace(shape=_unshuffled),
)
op("diag", "input:T, diagonal=0", _COPY._replace(shape=_diag))
op("diag_embed", "input:T, offset=0, dim1=-2, dim2=-1", _COPY._replace(shape=_diag_embedded))
op("diagflat", "input:T, offset=0", _COPY._replace(shape=_diag_flat))
