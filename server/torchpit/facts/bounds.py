"""The least and the greatest element of an integer tensor, where they come for free."""

from __future__ import annotations

from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

from torchpit.facts.dims import Dim, is_greater
from torchpit.facts.dtypes import Category, DType

if TYPE_CHECKING:
    from torchpit.facts.autograd_graph import Storage
    from torchpit.facts.calls import Call


class Reach(Enum):
    """Whether elements attain the ends. No element ever lies outside them."""

    SURELY = "surely"  # each end is an element, as in `arange`: a bad end is a certain error
    BY_CHANCE = "by chance"  # any element may be drawn at an end, as in `randint`: a warning
    UNKNOWN = "unknown"  # as in a part of an `arange`: only a wholly bad range is an error


class Bounds(NamedTuple):
    low: Dim
    high: Dim  # inclusive
    reach: Reach
    origin: Call  # the call that made the values, or last shifted them

    def of_part(self) -> Bounds:
        """The bounds of some of the elements."""
        return self._replace(reach=Reach.UNKNOWN) if self.reach is Reach.SURELY else self


def fits(bounds: Bounds, dtype: DType) -> bool:
    if dtype is DType.int64 or dtype.category is not Category.INTEGER:
        return dtype is DType.int64
    least = 0 if dtype is DType.uint8 else -(1 << (dtype.bits - 1))
    return is_greater(bounds.low, least - 1) and is_greater(least + (1 << dtype.bits), bounds.high)


class StampedBounds(NamedTuple):
    """Bounds hold until the next write to the memory, through whichever view."""

    bounds: Bounds
    storage: Storage
    version: int
