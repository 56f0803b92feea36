"""What a program does, in the order in which it runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from torchpit.domain.calls import Call
from torchpit.domain.conditions import Guard
from torchpit.domain.devices import Device
from torchpit.domain.graph import Graph, Node
from torchpit.domain.heap import Value
from torchpit.domain.tensors import Facts, Tensor
from torchpit.source.files import Site


class Entry:
    """One run: the module as `__main__`, or a function that nothing was seen to call."""

    __slots__ = ("function",)

    def __init__(self, function: Site | None = None) -> None:
        self.function = function


class Pass:
    """One pass through a loop's body. Events of the same pass share this object."""

    __slots__ = ("index", "loop", "nodes_before")

    def __init__(self, loop: Site, index: int, nodes_before: int) -> None:
        self.loop, self.index = loop, index
        self.nodes_before = nodes_before  # the size of the autograd graph when it began


class Moment(NamedTuple):
    time: int
    entry: Entry
    guard: Guard
    passes: tuple[Pass, ...]  # outermost first, across calls
    is_handled: bool  # inside a `try` that would swallow an error, or `pytest.raises`


@dataclass(eq=False, repr=False)
class Event:
    call: Call
    at: Moment = field(init=False)

    @property
    def site(self) -> Site:
        return self.call.site

    @property
    def stack(self) -> list[Site]:
        """The calls that lead here, innermost first."""
        sites = dict.fromkeys(call.site for call in self.call.stack())
        return [site for site in sites if site != self.at.entry.function]


@dataclass(eq=False, repr=False)
class Unseen(Event):
    """Code out of sight ran here: an unknown call, or a statement that does not parse."""

    name: str | None
    reached: tuple[Value, ...]  # what it was given
    is_hole: bool = False


@dataclass(eq=False, repr=False)
class Write(Event):
    """An in-place change of a tensor's elements."""

    tensor: Tensor
    op: str


@dataclass(eq=False, repr=False)
class View(Event):
    """`view`, which promises that a write to its result reaches its source."""

    source: Tensor
    result: Tensor


@dataclass(eq=False, repr=False)
class ImplicitSoftmaxDim(Event):
    """`softmax`, `log_softmax` or `softmin` with no `dim`."""

    tensor: Facts
    axis: int | None  # the one that torch picks, if the rank is known


@dataclass(eq=False, repr=False)
class Backward(Event):
    """`backward()` or `autograd.grad()`."""

    graph: Graph
    roots: tuple[Node, ...]
    runs: int  # the nodes that it surely runs, if they require grad
    may_run: int
    retains_graph: bool | None
    retain_graph_position: int  # among the arguments as they are written
    fills_grads: bool


@dataclass(eq=False, repr=False)
class Step(Event):
    """An optimizer updates its parameters."""

    optimizer: Value
    parameters: tuple[Tensor, ...] | None  # None if they are not all known


@dataclass(eq=False, repr=False)
class ZeroGrad(Event):
    owner: Value  # an optimizer or a module
    parameters: tuple[Tensor, ...] | None


class NamedDevice(NamedTuple):
    code: str  # an expression that gives it, where the event happens
    device: Device | None


@dataclass(eq=False, repr=False)
class Load(Event):
    """`torch.load`."""

    has_map_location: bool | None
    is_round_trip: bool  # this run saved the file
    devices_in_scope: tuple[NamedDevice, ...]  # the likeliest first


@dataclass(eq=False, repr=False)
class Save(Event):
    """`torch.save`."""

    saved: Value
    target: Value
