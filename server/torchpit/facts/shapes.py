"""Shapes, with a known rank or without."""

from __future__ import annotations

from typing import TypeAlias

from torchpit.facts.dims import Dim, Symbol, exactly, from_symbol, is_equal, unknown_size
from torchpit.facts.heap import HeapObject

Dims: TypeAlias = tuple[Dim, ...]


class OpenShape(HeapObject):
    """A shape of unknown rank. Tensors that share it all learn the rank when one does."""

    __slots__ = ("_rank", "_sizes", "tail")
    DIMS = "dims"

    def __init__(self, tail: Dims = (), first: Dim | None = None) -> None:
        HeapObject.__init__(self, {OpenShape.DIMS: None})
        self.tail = tail  # the last sizes, as far as they are known to exist
        self._rank: Dim | None = None
        self._sizes: dict[int, Dim] = dict(enumerate(tail, -len(tail))) if tail else {}
        if first is not None:
            self._sizes[0] = first

    @property
    def rank(self) -> Dim:
        if self._rank is None:
            symbol = Symbol(minimum=len(self.tail))
            symbol.counts_axes = True
            self._rank = from_symbol(symbol)
        return self._rank

    def size(self, axis: int) -> Dim:
        if axis not in self._sizes:
            self._sizes[axis] = unknown_size()
        return self._sizes[axis]

    def first(self, count: int) -> Dims:
        return tuple(map(self.size, range(count)))

    def starting_with(self, head: Dims) -> OpenShape:
        """Names the first sizes of a new shape. They may overlap its tail."""
        self._sizes.update(enumerate(head))
        return self

    def last(self, count: int) -> Dims:
        return tuple(map(self.size, range(-count, 0)))

    def with_rank(self, rank: int) -> Dims:
        """The sizes if the rank is `rank`, keeping those that were already asked for."""
        return tuple(self.size(i - rank if i - rank in self._sizes else i) for i in range(rank))


Shape: TypeAlias = Dims | OpenShape


def settled(shape: Shape) -> Shape:
    """The sizes of an open shape whose rank has been learnt."""
    if type(shape) is OpenShape:
        dims: Dims | None = shape.slots[OpenShape.DIMS]
        return shape if dims is None else dims
    return shape


def known_tail(shape: Shape) -> Dims:
    return shape if isinstance(shape, tuple) else shape.tail


def unknown_dims(rank: int) -> Dims:
    return tuple(unknown_size() for _ in range(rank))


def is_constant(shape: Shape) -> bool:
    """Whether it has the same sizes in every run, and in every batch."""
    if not isinstance(shape, tuple):
        return False
    for dim in shape:
        if not isinstance(dim, int) and not isinstance(exactly(dim), int):
            return False
    return True


def are_equal(a: Shape, b: Shape) -> bool:
    if not isinstance(a, tuple) or not isinstance(b, tuple):
        return False
    return len(a) == len(b) and all(map(is_equal, a, b))
