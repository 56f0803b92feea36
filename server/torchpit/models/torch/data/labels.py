"""Class labels, whose range is known only if nothing picks among the samples."""

from __future__ import annotations

from collections.abc import Sequence

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.bounds import Bounds, Reach
from torchpit.facts.dims import Dim, Symbol, as_symbol, from_symbol
from torchpit.facts.heap import Value
from torchpit.facts.values import Integer


class _FairIndex(Symbol):
    """An index that may fall on any sample of the dataset."""

    __slots__ = ()


class _Label(Symbol):
    __slots__ = ("bounds",)

    def __init__(self, bounds: Bounds) -> None:
        super().__init__(minimum=0)
        self.bounds = bounds


def _symbol_of(value: Value) -> Symbol | None:
    return as_symbol(value.dim) if isinstance(value, Integer) else None


def fair_index() -> Value:
    return Integer(from_symbol(_FairIndex(minimum=0)))


def is_fair_index(index: Value) -> bool:
    return isinstance(_symbol_of(index), _FairIndex)


def label_among(classes: Dim, origin: LiveCall) -> Value:
    return Integer(from_symbol(_Label(Bounds(0, classes - 1, Reach.BY_CHANCE, origin.record))))


def bounds_of_labels(labels: Sequence[Value]) -> Bounds | None:
    found = {s.bounds if isinstance(s, _Label) else None for s in map(_symbol_of, labels)}
    return found.pop() if len(found) == 1 else None
