"""What two backward passes share, and what happens between them."""

from __future__ import annotations

from functools import cached_property

from torchpit.facts.autograd_graph import Node
from torchpit.facts.calls import Call
from torchpit.facts.events.core import Backward, Event, Pass, Step, Write, ZeroGrad
from torchpit.facts.faults.modules import NonLeafOptimized
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import Unknown
from torchpit.query.dataflow import lineage
from torchpit.query.order import pass_left_between
from torchpit.query.trace import Trace
from torchpit.source.files import Site

__all__ = ["Overlap", "possible_overlaps"]


class Overlap:
    """The part of the graph that two backward passes both run, or both may run."""

    def __init__(self, trace: Trace, earlier: Backward, later: Backward) -> None:
        self._trace, self._graph = trace, later.graph
        self.earlier, self.later = earlier, later
        self._shared = earlier.may_run & later.may_run

    def _leaves(self, mask: int) -> set[Tensor]:
        return {node.leaf for node in self._graph.members(mask) if node.leaf is not None}

    @cached_property
    def shared_weights(self) -> set[Tensor]:
        """The leaves below the freed part."""
        below = 0
        for node in self._graph.members(self._shared & self._graph.possible_holders):
            below |= node.may
        return self._leaves(below)

    def own_weights(self, backward: Backward) -> set[Tensor]:
        trained = (n for n in self._graph.members(backward.runs) if n.requires_grad)
        return {node.leaf for node in trained if node.leaf is not None} - self.shared_weights

    @cached_property
    def update(self) -> Event | None:
        """What may change the shared weights between the passes. A kept graph is then stale."""
        for event in self._trace.between(Event, self.earlier, self.later):
            if isinstance(event, Step) and (
                event.parameters is None or self.shared_weights.intersection(event.parameters)
            ):
                return event
            if isinstance(event, Write) and event.op != "step" and self._is_shared(event.tensor):
                return event
        return None

    def _is_shared(self, tensor: Tensor) -> bool:
        storage = tensor.facts.storage
        saved = (s.storage for n in self._graph.members(self._shared) for s in n.saved)
        return tensor in self.shared_weights or storage in saved

    @property
    def are_shared_weights_stepped(self) -> bool:
        """Whether the earlier loss has already trained the shared part, as a generator's does."""
        return isinstance(self.update, Step) and self.update.parameters is not None

    @property
    def spans_passes(self) -> bool:
        return pass_left_between(self.earlier, self.later) is not None

    @property
    def is_carried(self) -> bool:
        """Whether one step of a loop leans on the graph of an earlier step."""
        left = pass_left_between(self.earlier, self.later)
        if left is None:
            return False
        if self.is_made_in_loop:
            return True
        # Unknown data may hold a graph, but seldom does.
        has_graph = self.shared_weights or self.freed & self._graph.holders
        return bool(has_graph) and (self.update is not None or self._trains_between(left))

    @property
    def is_refused(self) -> bool:
        """Whether it is the graph of a non-leaf that an optimizer refuses: that is the bug."""
        refusals = self._trace.with_same_run(NonLeafOptimized, self.later)
        nodes = {node for refusal in refusals for node in lineage(refusal.facts.node)}
        return bool(nodes) and nodes.issuperset(self._graph.members(self.freed))

    @property
    def is_made_in_loop(self) -> bool:
        left = pass_left_between(self.earlier, self.later)
        return left is not None and bool(self.freed >> left.nodes_before)

    @property
    def is_stale_each_step(self) -> bool:
        """Whether the optimizer that each pass steps has surely outdated the shared part."""
        sure = self._graph.members(self.earlier.runs & self.later.runs & self._graph.holders)
        below = {w for node in sure if node.requires_grad for w in self._leaves(node.must)}
        steps = [s for s in self._trace.events(Step) if below.intersection(s.parameters or ())]
        return any(
            self.earlier.at.time < first.at.time < self.later.at.time < again.at.time
            and first.optimizer is again.optimizer
            and first.at.guard <= self.later.at.guard
            for first in steps
            for again in steps
        )

    @property
    def freed(self) -> int:
        """The shared nodes that surely hold data, or else those that may."""
        return self._shared & self._graph.holders or self._shared & self._graph.possible_holders

    def _trains_between(self, left: Pass) -> bool:
        """Whether each pass is a step of its own, and not one of several losses for one step."""
        own = self._leaves(self.later.may_run) - self.shared_weights
        if own & self._leaves(self.later.may_run >> left.nodes_before << left.nodes_before):
            return True  # as in an attack, which makes a new input in each pass
        again = own & self._leaves(self.earlier.may_run)
        return any(weight.facts.storage.is_exposed for weight in again) or any(
            again.intersection(event.parameters or ())
            if isinstance(event, Step)
            else isinstance(event, Write) and event.tensor in again
            for event in self._trace.between(Event, self.earlier, self.later)
        )

    @property
    def are_earlier_gradients_discarded(self) -> bool:
        """Whether the earlier loss trains only its own weights, as a discriminator's does."""
        between = self._trace.between
        stepped = {p for e in between(Step, self.earlier, self.later) for p in e.parameters or ()}
        zeroed = {
            p for e in between(ZeroGrad, self.earlier, self.later) for p in e.parameters or ()
        }
        trained = {weight for weight in self.shared_weights if weight.is_parameter}
        return bool(stepped & self.own_weights(self.earlier) and trained) and trained <= zeroed

    def entrances(self, backward: Backward) -> list[Site]:
        """The expressions that hand the shared part to this loss; none unless all are found."""
        other = self.later if backward is self.earlier else self.earlier
        own, others = self._entrances(backward, other), self._entrances(other, backward)
        is_separable = None not in own and not set(own) & set(others) and self.own_weights(backward)
        return list(dict.fromkeys(filter(None, own))) if is_separable else []

    def _entrances(self, backward: Backward, other: Backward) -> list[Site | None]:
        around_both = {call.site for call in other.call.stack()}
        return [
            _expression_for(parent, node.call, around_both)
            for node in self._graph.members(backward.may_run & ~self._shared)
            for parent in node.inputs
            if parent.bit & self._shared and parent.leaf is None and parent.may != parent.bit
        ]


def _expression_for(node: Node, user: Call | None, excluded: set[Site]) -> Site | None:
    """The outermost argument through which the tensor of `node` reached the call `user`."""
    found = None
    for call in user.stack() if user else ():
        for site, value in () if call.site in excluded else call.written:
            tensor = value.shadow if isinstance(value, Unknown) else value
            if isinstance(tensor, Tensor) and tensor.facts.node is node:
                found = site
    return found


def possible_overlaps(trace: Trace, later: Backward) -> list[Overlap]:
    """The earlier passes that may have freed something that `later` needs."""
    return [
        Overlap(trace, earlier, later)
        for earlier in trace.with_same_run(Backward, later)
        if earlier.at.time < later.at.time
        and not earlier.retains_graph
        and earlier.may_run & later.may_run & later.graph.possible_holders
    ]
