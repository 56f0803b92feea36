"""Decides whether strides allow a `view`, with sizes that may be symbolic."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

from torchpit.facts.dims import Dim, exactly, is_different, is_equal, is_greater, product
from torchpit.facts.layouts import CONTIGUOUS, Layout, strided, strides_of
from torchpit.facts.shapes import Dims, Shape


class Refusal(NamedTuple):
    needs_sizes_above_one: bool  # it would work if some unknown size were 1


def refuse_view(shape: Shape, layout: Layout, target: Dims) -> Refusal | None:
    """Why `view` fails, or None if it works or may work."""
    if layout.is_row_major or 0 in target:
        return None
    strides = strides_of(shape, layout)
    wanted = [dim for dim in target if not is_equal(dim, 1)]
    # A 1 in the target hints that one of the unknown sizes is 1.
    may_guess = len(wanted) == len(target)
    if strides is None or not isinstance(shape, tuple):
        return Refusal(True) if may_guess and layout.runs > len(wanted) else None
    if _merges_across_a_seam(shape, strides, wanted, guess=False):
        return Refusal(False)
    may_guess = may_guess or len(target) - len(wanted) <= sum(is_equal(d, 1) for d in shape)
    if may_guess and _merges_across_a_seam(shape, strides, wanted, guess=True):
        return Refusal(True)
    return None


def _merges_across_a_seam(dims: Dims, strides: Dims, target: list[Dim], guess: bool) -> bool:
    """A seam lies between two axes that one stride cannot walk. A view must keep each seam."""

    def exceeds(a: Dim, b: Dim) -> bool:
        return is_greater(a, b, sizes_exceed_one=guess)

    axes = [axis for axis, dim in enumerate(dims) if not is_equal(dim, 1)]
    seams = [
        inner
        for outer, inner in pairwise(axes)
        if exceeds(dims[outer], 1)
        and exceeds(dims[inner], 1)
        and is_different(strides[outer], strides[inner] * dims[inner], sizes_exceed_one=guess)
    ]
    if seams and len(seams) >= len(target):
        return True
    for seam in seams:
        before, after = product(dims[:seam]), product(dims[seam:])
        if any(is_equal(before, product(target[:index])) for index in range(len(target))):
            continue
        # Count from both ends: sizes with no known relation often lie on one side only.
        for index in range(len(target)):
            starts_before = exceeds(before, product(target[:index])) or exceeds(
                product(target[index:]), after
            )
            ends_after = exceeds(after, product(target[index + 1 :])) or exceeds(
                product(target[: index + 1]), before
            )
            if starts_before and ends_after:
                return True
    return False


def layout_of_view(shape: Shape, layout: Layout, target: Dims) -> Layout | None:
    """The layout that `view` gives, or None unless it surely works. Follows torch's algorithm."""
    if layout.is_row_major:
        return CONTIGUOUS
    strides = strides_of(shape, layout)
    if strides is None or not isinstance(shape, tuple):
        return None
    if not shape or 0 in shape:
        return CONTIGUOUS
    result: list[Dim] = [1] * len(target)
    index = len(target) - 1
    base = strides[-1]
    run: Dim = 1
    covered: Dim = 1
    for axis in reversed(range(len(shape))):
        run = run * shape[axis]
        if axis and (is_equal(shape[axis - 1], 1) or is_equal(strides[axis - 1], run * base)):
            continue
        while index >= 0 and (not is_equal(covered, run) or exactly(target[index]) == 1):
            result[index] = covered * base
            covered = covered * target[index]
            index -= 1
        if not is_equal(covered, run):
            return None
        base, run, covered = strides[axis - 1], 1, 1
    return strided(target, tuple(result)) if index < 0 else None
