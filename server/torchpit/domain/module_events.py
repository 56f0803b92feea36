"""How the user's modules are put together, and how they run on several devices."""

from __future__ import annotations

from dataclasses import dataclass

from torchpit.domain.dims import Dim
from torchpit.domain.events import Event
from torchpit.domain.heap import Value
from torchpit.domain.objects import Instance
from torchpit.domain.tensors import Tensor


@dataclass(eq=False, repr=False)
class ModuleBuilt(Event):
    """The constructor of a module class of the user's has returned."""

    module: Instance
    attributes: dict[str, Value]
    layers: dict[Instance, str | None]  # it and all below it, by dotted path
    parameters: dict[Tensor, str | None]
    # For each plain list, tuple or dict, the layers and parameters that are registered nowhere.
    strays: dict[str, tuple[Instance | Tensor, ...]]
    is_closed: bool  # no code out of sight has held it
    is_symbolic: bool  # nothing was seen to build it, so it may stand for a subclass


@dataclass(eq=False, repr=False)
class AttributeNotFound(Event):
    """A module of the user's is asked for an attribute that nothing was seen to set."""

    module: Instance
    name: str
    is_closed: bool  # no code out of sight can have set it


@dataclass(eq=False, repr=False)
class UnsplitArgument(Event):
    """`DataParallel` gets a sequence with as many elements as the batch has samples."""

    argument: Value
    length: Dim
    holds_tensors: bool


@dataclass(eq=False, repr=False)
class LoopByRank(Event):
    """A loop begins whose number of passes depends on the process's rank."""
