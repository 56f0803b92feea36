"""How many samples a batch has, and how many batches there are."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.engine.joins import dim_of
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.assumptions import FULL_BATCH
from torchpit.facts.dims import (
    Dim,
    Symbol,
    exactly,
    from_symbol,
    settings_behind,
    unknown_size,
    usually,
)
from torchpit.facts.heap import Value
from torchpit.facts.ranks import count_from


class Batching(NamedTuple):
    size: Dim
    batches: Dim


def unknown_batching() -> Batching:
    return Batching(unknown_size("batch"), unknown_size())


def batching_of(call: LiveCall, total: Dim, batch_size: Value, drop_last: Value) -> Batching:
    full = dim_of(call.world.single(batch_size))
    if full is None or (isinstance(usual_full := usually(full), int) and usual_full < 1):
        return unknown_batching()
    total, full = exactly(total), exactly(full)
    drops = call.world.decide(call.machine.truth(drop_last, call))
    symbol = Symbol(
        "batch", usual=full, assumptions=(FULL_BATCH,), is_exact=drops is True or full == 1
    )
    usual_total = usually(total)
    if not (isinstance(usual_total, int) and isinstance(usual_full, int) and usual_total > 0):
        return Batching(from_symbol(symbol), total if full == 1 else count_from(total))
    if drops is True:
        count = total // full if usual_total >= usual_full else unknown_size()
        return Batching(from_symbol(symbol), count)
    settings = settings_behind(total, full)
    if usual_total < usual_full:
        only = Symbol(usual=usual_total, assumptions=settings)
        symbol.usual = from_symbol(only) if settings else usual_total
        symbol.is_exact = not settings
    elif usual_total % usual_full == 0:
        symbol.is_exact |= not settings
    elif drops is False:
        symbol.last = total % full
    count = (total + full - 1) // full if drops is False else unknown_size()
    return Batching(from_symbol(symbol), count)
