"""Sizes and shapes as messages show them."""

from __future__ import annotations

from torchpit.domain.dims import Dim, Symbol, spell, substitute
from torchpit.domain.shapes import OpenShape, Shape, settled

_LONGEST_FORMULA = 40  # a longer one tells a reader less than `?`


def _default_of(symbol: Symbol) -> Dim | None:
    return None if symbol.name == "batch" else symbol.usual


def shown_size(dim: Dim) -> int | str | None:
    """The number, with settings at their defaults; else an expression; else None."""
    dim = substitute(dim, _default_of)
    if isinstance(dim, int):
        return dim
    formula = spell(dim)
    return formula if formula and len(formula) <= _LONGEST_FORMULA else None


def show_size(dim: Dim) -> str:
    shown = shown_size(dim)
    return "?" if shown is None else str(shown)


def show_shape(shape: Shape) -> str:
    shape = settled(shape)
    if isinstance(shape, OpenShape):
        return f"[{', '.join(['…', *map(show_size, shape.tail)])}]"
    return f"[{', '.join(map(show_size, shape))}]"


def is_worth_showing(shape: Shape) -> bool:
    shape = settled(shape)
    return isinstance(shape, tuple) and all(shown_size(dim) is not None for dim in shape)
