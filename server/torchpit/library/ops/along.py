"""The shapes of ops that work along the axes in their `dim` argument."""

from __future__ import annotations

from torchpit.domain.dims import Dim, unknown_size
from torchpit.domain.shapes import OpenShape, Shape, unknown_dims
from torchpit.domain.values import NONE, is_number
from torchpit.library.arguments import Arguments, Undecided, known
from torchpit.library.conversions import as_elements

_MOST_AXES = 64


def written_axes(a: Arguments, name: str = "dim") -> tuple[int, ...] | None:
    """The axes as they are written, with none for None. None if they are not known."""
    try:
        axes = () if a.values.get(name, NONE) == NONE else tuple(map(known, a.dims(name)))
    except Undecided:
        return None
    if any(abs(axis) > _MOST_AXES for axis in axes) and a.input.dims is None:
        return None
    return axes


def checked_shape(a: Arguments) -> Shape:
    """The input's shape, once `dim` is seen to be in range."""
    dims = a.input.dims
    if dims is not None:
        for axis in written_axes(a) or ():
            a.wrap_axis(axis, len(dims))
    return a.input.shape


def size_along(a: Arguments) -> Dim:
    shape, axes = checked_shape(a), written_axes(a)
    if not axes:
        return unknown_size()
    if isinstance(shape, OpenShape):
        return shape.size(axes[0])
    return shape[axes[0]] if shape else 1


def with_size(a: Arguments, size: Dim) -> Shape:
    """The input's shape with another size along `dim`."""
    shape, axes = a.input.shape, written_axes(a)
    if not axes:
        return OpenShape() if isinstance(shape, OpenShape) else unknown_dims(len(shape))
    return replaced(a, axes, size)


def replaced(a: Arguments, axes: tuple[int, ...], size: Dim | None) -> Shape:
    """The input's shape with `size` at each of `axes`, or without those axes."""
    shape = a.input.shape
    if isinstance(shape, OpenShape) and max(axes) >= 0:
        return OpenShape()
    dims = shape.last(max(len(shape.tail), -min(axes))) if isinstance(shape, OpenShape) else shape
    chosen = {a.wrap_axis(axis, len(dims)) for axis in axes}
    sizes = (size if axis in chosen else dim for axis, dim in enumerate(dims))
    result = tuple(dim for dim in sizes if dim is not None)
    return OpenShape(result) if isinstance(shape, OpenShape) else result


def reduced_shape(a: Arguments) -> Shape:
    """Folds `dim` away, or every axis if there is none, minding `keepdim`."""
    axes = written_axes(a)
    checked_shape(a)
    keeps = "keepdim" in a.values and a.flag("keepdim")
    if axes:
        return replaced(a, axes, 1 if keeps else None)
    if axes == ():
        return (1,) * len(a.shape()) if keeps else ()
    rank = len(a.shape())
    if keeps:
        return unknown_dims(rank)
    listed = (a["dim"],) if is_number(a["dim"]) else as_elements(a.world, a["dim"])
    if not listed:
        raise Undecided
    return unknown_dims(max(rank - len(listed), 0))
