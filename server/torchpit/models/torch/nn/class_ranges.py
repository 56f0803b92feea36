"""Finds labels and ids that lie outside their range, from the bounds of their tensor."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.facts.assumptions import SOME_DRAWS, Assumptions, only_if
from torchpit.facts.bounds import Bounds, Reach
from torchpit.facts.dims import Dim, is_different, is_greater, settings_behind, usually
from torchpit.facts.shapes import known_tail
from torchpit.facts.tensors import Tensor


class Stray(NamedTuple):
    bounds: Bounds
    value: Dim
    assumptions: Assumptions


def stray_value(tensor: Tensor, count: Dim, ignored: Dim | None = None) -> Stray | None:
    """An element that is not from 0 to `count - 1`, and is not the `ignored` one."""
    bounds = tensor.facts.bounds
    if bounds is None or 0 in known_tail(tensor.shape):
        return None
    low, high = bounds.low, bounds.high
    if bounds.reach is Reach.UNKNOWN:
        # The ends may not be attained, so the whole range must be wrong.
        if ignored is not None and not (is_greater(low, ignored) or is_greater(ignored, high)):
            return None
        low, high = high, low
    for value, excess in ((high, high - count + 1), (low, -low)):
        is_ignored = ignored is not None and not is_different(usually(value), usually(ignored))
        if is_greater(usually(excess), 0) and not is_ignored:
            defaults = () if is_greater(excess, 0) else settings_behind(excess)
            return Stray(
                bounds, value, defaults + only_if(bounds.reach is Reach.BY_CHANCE, SOME_DRAWS)
            )
    return None


def is_within(tensor: Tensor, count: Dim) -> bool:
    """Whether every element is surely from 0 to `count - 1`."""
    bounds = tensor.facts.bounds
    return bounds is not None and is_greater(bounds.low, -1) and is_greater(count, bounds.high)
