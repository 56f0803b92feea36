"""Graphs that are freed, stale or missing."""

from __future__ import annotations

from dataclasses import dataclass

from torchpit.domain.events import Backward, Write
from torchpit.domain.faults import Fault
from torchpit.domain.graph import Node, Saved
from torchpit.domain.tensors import Facts, Tensor


@dataclass(eq=False, repr=False)
class GraphAlreadyFreed(Fault):
    later: Backward
    earlier: tuple[Backward, ...]  # each frees something that `later` needs


@dataclass(eq=False, repr=False)
class SavedTensorChanged(Fault):
    backward: Backward
    node: Node
    saved: Saved
    write: Write


@dataclass(eq=False, repr=False)
class RootNeedsNoGrad(Fault):
    tensor: Facts


@dataclass(eq=False, repr=False)
class RootIsNotScalar(Fault):
    tensor: Facts


@dataclass(eq=False, repr=False)
class LeafWritten(Fault):
    leaf: Tensor
