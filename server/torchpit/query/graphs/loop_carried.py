"""How the graph of an earlier step gets into a later step of a loop."""

from __future__ import annotations

from functools import cached_property

from torchpit.facts.autograd_graph import Node
from torchpit.facts.events.core import Backward, Event, Pass, Step, Write
from torchpit.facts.runs import LoopCarriedRead
from torchpit.facts.tensors import Facts
from torchpit.query.syntax import ancestors, is_assigned, is_loop, statement_of
from torchpit.query.trace import Trace
from torchpit.source.files import Site

__all__ = ["Carry", "LoopCarriedRead"]


def _unsplit(node: Node) -> Node:
    """What a loop's header cuts into batches."""
    while node.call is not None and is_loop(statement_of(node.call.site)):
        parents = [parent for parent in node.inputs if parent.bit and parent.leaf is None]
        if not parents:
            break
        node = parents[0]
    return node


class Carry:
    """`backward` reaches the nodes `spent`, which `earlier` freed or outdated a pass before."""

    def __init__(self, trace: Trace, earlier: Event, backward: Backward, spent: int) -> None:
        self._trace, self._graph = trace, backward.graph
        self.earlier, self.backward, self.spent = earlier, backward, spent
        pairs = zip(earlier.at.passes, backward.at.passes, strict=False)
        self.previous, self.current = next((a, b) for a, b in pairs if a is not b)

    def _older_than(self, one: Pass) -> int:
        return (1 << one.nodes_before) - 1

    @property
    def is_made_before_loop(self) -> bool:
        return not self.spent & ~self._older_than(self.previous)

    @cached_property
    def old_nodes(self) -> list[Node]:
        """What was computed before this pass and leads to the spent part, the latest first."""
        old = self._graph.members(self.backward.may_run & self._older_than(self.current))
        return [node for node in old if node.may & self.spent]

    @property
    def leaves(self) -> list[Node]:
        return [node for node in self._graph.members(self.backward.may_run) if node.leaf]

    @cached_property
    def entrances(self) -> list[Node]:
        """The old nodes that this pass uses itself."""
        new = self._graph.members(self.backward.may_run & ~self._older_than(self.current))
        used = {*self.backward.roots, *(parent for node in new for parent in node.inputs)}
        return list(dict.fromkeys(_unsplit(node) for node in self.old_nodes if node in used))

    @cached_property
    def carriers(self) -> list[LoopCarriedRead]:
        """The variables through which this pass gets the old nodes, each at its first read."""
        wanted, found = set(self.old_nodes), []
        for leftover in self._trace.run.observations.loop_carried_reads:
            if self.current in leftover.passes and wanted.intersection(leftover.nodes):
                found.append(leftover)
                wanted -= set(leftover.nodes)
        return found

    def assignment_of(self, carrier: LoopCarriedRead) -> Site | None:
        """Where the earlier step gave the variable its graph."""
        name, found = carrier.site.code, []
        for site, observations in self._trace.run.observations.by_site.items():
            if site.file is carrier.site.file and is_assigned(site) and site.code == name:
                facts = [o.seen for o in observations if isinstance(o.seen, Facts)]
                if any(own.node in carrier.nodes for own in facts):
                    return site
                found += [site] if not facts and self.current.loop in ancestors(site) else []
        return found[-1] if found else None

    def is_loss(self, carrier: LoopCarriedRead) -> bool:
        """Whether only sums and scalings lie between the carrier and the backward pass."""
        pending = list(self.backward.roots)
        for node in pending:
            if node in carrier.nodes:
                return True
            if node.op in ("add", "div", "mul", "scale", "mean"):
                pending += [parent for parent in node.inputs if parent not in pending]
        return False

    @cached_property
    def _one_pass(self) -> list[Node]:
        return list(
            self._graph.members(self._older_than(self.current) & ~self._older_than(self.previous))
        )

    @cached_property
    def sites_in_loop(self) -> set[Site]:
        return {call.site for node in self._one_pass if node.call for call in node.call.stack()}

    @cached_property
    def needs_old_part(self) -> bool:
        """Whether the loop needs gradients through the old nodes, which are then no fixed target.

        It does not if it computes the same from the same weights itself, as with an old policy.
        """
        fresh = {(p.leaf, node.op) for node in self._one_pass for p in node.inputs}
        used = {(p.leaf, node.op) for node in self.old_nodes for p in node.inputs if p.leaf}
        below = {weight for weight, _ in used - fresh if weight is not None}
        old = {*self.old_nodes, *(p for node in self.old_nodes for p in node.inputs)}
        for event in self._trace.with_same_run(Event, self.backward):
            if self.previous in event.at.passes:
                if isinstance(event, Step) and below.intersection(event.parameters or below):
                    return True
                if isinstance(event, Write) and event.tensor in below:
                    return True
                if isinstance(event, Backward) and not event.fills_grads:
                    if any(tensor.facts.node in old for tensor in event.inputs or ()):
                        return True
        return any(weight.facts.storage.is_exposed for weight in below)

    @property
    def has_other_way_to_weights(self) -> bool:
        """Whether the loss would still train something without what the carriers hold."""
        owners = {(carrier.owner, carrier.site.code) for carrier in self.carriers}
        values = {carrier.value for carrier in self.carriers}
        cut = {
            node
            for leftover in self._trace.run.observations.loop_carried_reads
            if leftover.value in values or (leftover.owner, leftover.site.code) in owners
            for node in leftover.nodes
        }
        pending = list(self.backward.roots)
        for node in pending:
            if node.leaf is not None:
                return True
            parents = [p for p in node.inputs if p.bit and p not in cut]
            cut.update(parents)
            pending += parents
        return False
