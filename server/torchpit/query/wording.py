"""Sizes, shapes, layers and ops as messages show them."""

from __future__ import annotations

from torchpit.facts.assumptions import Assumptions
from torchpit.facts.calls import Call
from torchpit.facts.dims import (
    PRIME,
    Dim,
    Symbol,
    from_symbol,
    settings_behind,
    spell,
    substitute,
    symbols_in,
    unknown_size,
)
from torchpit.facts.shapes import Dims, OpenShape, Shape, known_tail, settled

__all__ = ["is_worth_showing", "show_call", "show_shape", "show_size", "shown_size"]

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
    """`shown_size` as text, with `?` for an unknown size."""
    shown = shown_size(dim)
    return "?" if shown is None else str(shown)


def show_shape(shape: Shape) -> str:
    """Such as `[batch, 3, ?]`, or `[…, 10]` if the rank is unknown."""
    shape = settled(shape)
    shown = map(show_size, told_apart(known_tail(shape)))
    return f"[{', '.join(['…', *shown] if isinstance(shape, OpenShape) else shown)}]"


def told_apart(dims: Dims) -> Dims:
    """Two sizes may have got the same name in two calls. The second is then `n′`."""
    twins: dict[Symbol, Dim | None] = {}
    for symbol in (symbol for dim in dims for symbol in symbols_in(dim)):
        if symbol not in twins and symbol.name and _default_of(symbol) is None:
            primes = PRIME * sum(other.name == symbol.name for other in twins)
            twins[symbol] = unknown_size(symbol.name + primes) if primes else None
    return tuple(substitute(dim, twins.get) for dim in dims) if any(twins.values()) else dims


def assumptions_of(shape: Shape) -> Assumptions:
    """The defaults at which its sizes are shown."""
    symbols = (symbol for dim in known_tail(settled(shape)) for symbol in symbols_in(dim))
    return settings_behind(*(from_symbol(one) for one in symbols if _default_of(one) is not None))


def is_worth_showing(shape: Shape) -> bool:
    """Whether `show_shape` would have no `?` and no `…`."""
    shape = settled(shape)
    return isinstance(shape, tuple) and all(shown_size(dim) is not None for dim in shape)


def show_call(call: Call) -> str:
    """The layer or op that a call runs, as a message names it."""
    if call.module is not None:
        return f"`{call.module.name or call.module.cls.name}`"
    return f"`{call.site.callee or call.site.brief}`"
