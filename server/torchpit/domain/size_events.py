"""Ops that work for the usual sizes, but not for every size that can occur."""

from __future__ import annotations

from dataclasses import dataclass

from torchpit.domain.dims import Dim, Symbol
from torchpit.domain.events import Event
from torchpit.domain.tensors import Facts


@dataclass(eq=False, repr=False)
class FullBatchAssumed(Event):
    """A loader's batch meets a fixed size, which only a full batch fits."""

    batch: Symbol
    fixed: Dim


@dataclass(eq=False, repr=False)
class MayReduceNothing(Event):
    """A mean or an extreme of a tensor that may have no elements."""

    tensor: Facts
    size: Dim  # the one that may be 0
