"""The shapes of ops that work along the axes in their `dim` argument."""

from __future__ import annotations

from torchpit.facts.dims import Dim
from torchpit.facts.shapes import Shape, unknown_dims
from torchpit.facts.values import NONE, is_number
from torchpit.models.kit.arguments import Arguments, Undecided, known
from torchpit.models.kit.conversions import as_elements
from torchpit.models.torch.ops.axes import MOST_AXES, axis_or_none, replace_axis, size_at


def written_axes(a: Arguments, name: str = "dim") -> tuple[int, ...] | None:
    """The axes as they are written, with none for None. None if they are not known."""
    try:
        axes = () if a.values.get(name, NONE) == NONE else tuple(map(known, a.dims(name)))
    except Undecided:
        return None
    if any(abs(axis) > MOST_AXES for axis in axes) and a.input.dims is None:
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
    return size_at(a, a.input.shape, axis_or_none(a))


def with_size(a: Arguments, size: Dim) -> Shape:
    """The input's shape with another size along `dim`."""
    shape = checked_shape(a)
    return shape if shape == () else replace_axis(a, shape, axis_or_none(a), size)


def _folded(a: Arguments, axes: tuple[int, ...], keeps: bool) -> Shape:
    shape = a.input.shape
    if isinstance(shape, tuple):
        axes = tuple(a.wrap_axis(axis, len(shape)) for axis in axes)
    # The farthest from its end goes first, so that the others keep their numbers.
    for axis in sorted(set(axes), key=abs, reverse=True) if a.input.shape != () else ():
        shape = replace_axis(a, shape, axis, *[1] * keeps)
    return shape


def reduced_shape(a: Arguments) -> Shape:
    """Folds `dim` away, or every axis if there is none, minding `keepdim`."""
    axes = written_axes(a)
    checked_shape(a)
    keeps = "keepdim" in a.values and a.flag("keepdim")
    if axes:
        return _folded(a, axes, keeps)
    if axes == ():
        return (1,) * len(a.shape()) if keeps else ()
    rank = len(a.shape())
    if keeps:
        return unknown_dims(rank)
    listed = (a["dim"],) if is_number(a["dim"]) else as_elements(a.world, a["dim"])
    if not listed:
        raise Undecided
    return unknown_dims(max(rank - len(listed), 0))
