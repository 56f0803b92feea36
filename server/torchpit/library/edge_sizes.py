"""Records where a short last batch, or an empty selection, would go wrong."""

from __future__ import annotations

from collections.abc import Iterable

from torchpit.domain.calls import Call
from torchpit.domain.dims import FULL_BATCH, Dim, Symbol, as_symbol, symbols_in, usually
from torchpit.domain.size_events import FullBatchAssumed, MayReduceNothing
from torchpit.domain.tensors import Facts


def _varying_batch(size: Dim) -> Symbol | None:
    return next((s for s in symbols_in(size) if s.setting == FULL_BATCH and not s.is_exact), None)


def compare_with_batch(call: Call, a: Dim, b: Dim) -> None:
    """For two sizes that have to be equal."""
    first, second = _varying_batch(a), _varying_batch(b)
    batch = first or second
    if batch and not (first and second) and not call.world.is_hypothetical:
        if usually(a) == usually(b):
            call.world.emit(FullBatchAssumed(call, batch, b if first else a))


def reduce_over(call: Call, tensor: Facts, sizes: Iterable[Dim]) -> None:
    for size in () if call.world.is_hypothetical else sizes:
        if (symbol := as_symbol(size)) is not None and symbol.minimum == 0:
            call.world.emit(MayReduceNothing(call, tensor, size))
            return
