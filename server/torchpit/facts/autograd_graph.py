"""The autograd graph, as far as it is known.

Every op gives a `Node`, which tells where a tensor comes from. A node that may take a gradient also
gets one bit, in the order of creation, and a set of nodes is an int. Each node has two sets:

- `must`: the nodes that a backward pass from here surely reaches;
- `may`: those that it can reach, on some path or through code out of sight.

A fault needs `must`, and a proof that there is none needs `may`. Two backward passes free the same
saved data if `first.must & second.must & graph.holders` is not 0, which costs one `&`.

Views share a `Storage`, whose version is the number of writes to it. A `Saved` keeps the version
that its op saw, so a later write shows as a longer list.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from torchpit.facts.heap import next_serial

if TYPE_CHECKING:
    from torchpit.facts.assumptions import Assumptions
    from torchpit.facts.calls import Call
    from torchpit.facts.conditions import Guard, Test
    from torchpit.facts.events.core import Write
    from torchpit.facts.events.gradients import SwitchMade
    from torchpit.facts.shapes import Shape
    from torchpit.facts.tensors import Facts, Tensor

MOST_TRACKED_VIEWS = 64  # of one storage


class Storage:
    """Memory that views share. Its version is the number of writes."""

    __slots__ = ("inference", "is_exposed", "perhaps_shared", "serial", "views", "writes")

    def __init__(self) -> None:
        self.serial = next_serial()
        self.writes: list[Write] = []  # on any path: each has its guard
        self.inference: SwitchMade | None = None  # the `inference_mode` in which it was made
        self.is_exposed = False  # it may be written unseen, as through `.data`
        self.perhaps_shared: list[Tensor] = []  # each may be a view of it, or a copy
        self.views: list[Tensor] = []  # made with a graph, so a write to one changes them all


class Saved(NamedTuple):
    """A tensor that a node needs for its backward pass."""

    tensor: Tensor
    storage: Storage
    version: int
    role: str  # a parameter of the op, or "output"


class Node:
    """How a tensor was computed. One that can take no gradient has no bit, but tells the story."""

    __slots__ = (
        "assumed",
        "bit",
        "call",
        "devices",
        "flows",
        "holds_data",
        "inputs",
        "is_presumed",
        "leaf",
        "may",
        "must",
        "op",
        "requires_grad",
        "saved",
        "serial",
        "shape",
        "switch",
    )

    def __init__(self, op: str, call: Call | None, inputs: Sequence[Node] = ()) -> None:
        self.serial = next_serial()
        self.op = op
        self.call = call
        self.inputs = tuple(inputs)
        self.requires_grad: bool | None = False
        self.bit = 0
        self.must = 0  # the nodes that a backward pass from here reaches, if they require grad
        self.may = 0  # those that it may reach
        self.holds_data: bool | None = False  # a second backward pass through it fails
        self.is_presumed = False  # `holds_data` is a guess about a model that cannot be seen
        self.saved: tuple[Saved, ...] = ()
        self.leaf: Tensor | None = None
        self.flows = 0  # so many of the first inputs would get gradients, if it were recorded
        self.switch: SwitchMade | None = None  # what may have kept it from being recorded
        self.shape: Shape | None = None  # of what it gave
        self.assumed: Assumptions = ()  # the defaults that picked the code which led to it
        # Of a join of tensors on two kinds of device: the test, and what each arm had.
        self.devices: tuple[Test, Facts, Facts] | None = None


class Reversal(NamedTuple):
    axes: frozenset[int] | None  # None: at least one, but which is not known
    call: Call
    guard: Guard
    assumptions: Assumptions = ()  # none if it is reversed on every path


class ReversedView(Node):
    """A NumPy view of which some axes run backwards."""

    __slots__ = ("reversal",)

    def __init__(self, call: Call, source: Node, reversal: Reversal) -> None:
        super().__init__("reversed view", call, (source,))
        self.reversal = reversal


class Graph:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.sources = 0  # leaves, joins and opaque results: where the sure part of a graph ends
        self.holders = 0  # nodes that hold data
        self.possible_holders = 0

    def copy(self) -> Graph:
        twin = Graph()
        twin.nodes = [*self.nodes]
        twin.sources, twin.holders = self.sources, self.holders
        twin.possible_holders = self.possible_holders
        return twin

    def sets_since(self, first: int) -> tuple[int, int, int]:
        """Its three sets, of the nodes from this one on, as if that had the lowest bit."""
        return self.sources >> first, self.holders >> first, self.possible_holders >> first

    def add_sets(self, sets: tuple[int, int, int], first: int) -> None:
        """For copies of those nodes, which begin at `first`."""
        self.sources |= sets[0] << first
        self.holders |= sets[1] << first
        self.possible_holders |= sets[2] << first

    def add(
        self,
        node: Node,
        requires_grad: bool | None,
        parents: Sequence[Node] = (),
        *,
        holds_data: bool | None = False,
        may_reach: int = 0,
        is_source: bool = False,
    ) -> Node:
        """Puts `node` in the graph. Gradients surely flow from it to `parents`."""
        node.requires_grad, node.holds_data = requires_grad, holds_data
        # Each `|` copies an int with a bit for every node so far, even if it adds nothing.
        node.bit = node.must = 1 << len(self.nodes)
        node.may = node.bit | may_reach if may_reach else node.bit
        for parent in parents:
            if parent.may:
                is_sure = node.may is node.must and parent.may is parent.must
                node.must |= parent.must
                node.may = node.must if is_sure else node.may | parent.may
        self.nodes.append(node)
        if is_source:
            self.sources |= node.bit
        if holds_data:
            self.holders |= node.bit
        if holds_data is not False:
            self.possible_holders |= node.bit
        return node

    def join(self, a: Node, b: Node, requires_grad: bool | None) -> Node:
        """A node for a tensor that is one of two."""
        node = Node("join", a.call, (a, b))
        if requires_grad is False:
            return node
        common = a.must & b.must
        holds = all(
            any(own.requires_grad for own in self.members(side.must & ~common & self.holders))
            for side in (a, b)
        )
        self.add(
            node, requires_grad, holds_data=holds or None, may_reach=a.may | b.may, is_source=True
        )
        node.must |= common
        node.is_presumed = holds and any(n.is_presumed for n in self.members(node.may & ~common))
        return node

    def members(self, mask: int) -> Iterator[Node]:
        """The nodes of a set, the latest first."""
        mask &= (1 << len(self.nodes)) - 1
        while mask:
            node = self.nodes[mask.bit_length() - 1]
            yield node
            mask ^= node.bit
