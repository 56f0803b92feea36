"""Why gradients do not get from a tensor back to the weights from which it was computed."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from torchpit.facts.autograd_graph import Node
from torchpit.facts.calls import Call
from torchpit.source.files import Site

__all__ = ["Cut", "CutKind", "Route", "routes_from"]


class CutKind(Enum):
    SWITCH = "switch"  # grad mode was off
    FREEZE = "freeze"  # `requires_grad` was set to False
    OP = "op"  # the op has no gradient, or leaves torch


class Cut(NamedTuple):
    kind: CutKind
    node: Node
    call: Call  # of the node

    @property
    def site(self) -> Site:
        switch = self.node.switch
        return switch.site if switch and self.kind is CutKind.SWITCH else self.call.site


class Route(NamedTuple):
    """One way back to something that requires grad."""

    cuts: tuple[Cut, ...]  # in the order of the run
    user: Node | None  # the op that reads the last of them

    @property
    def sites(self) -> list[Site]:
        return list(dict.fromkeys(cut.site for cut in self.cuts))


def _cut_at(node: Node, index: int) -> Cut | None:
    """What stops a gradient between a node and one of its inputs."""
    if node.call is None or node.op == "join":
        return None
    if node.op == "requires_grad_":
        is_frozen = node.requires_grad is False
        return Cut(CutKind.FREEZE, node, node.call) if is_frozen else None
    if index >= node.flows and (node.requires_grad is False or node.leaf is not None):
        return Cut(CutKind.OP, node, node.call)
    return Cut(CutKind.SWITCH, node, node.call) if node.switch is not None else None


def _edges(node: Node) -> Iterator[tuple[Node, Cut | None]]:
    """An op's own weights come first, as they are what its user expects to train."""
    indices = range(node.flows or len(node.inputs))
    for index in sorted(indices, key=lambda index: not _is_weight(node.inputs[index])):
        yield node.inputs[index], _cut_at(node, index)


def _is_weight(node: Node) -> bool:
    return node.leaf is not None and node.leaf.is_parameter


def _is_loss(node: Node) -> bool:
    return node.op.endswith(("loss", "kl_div")) or "cross_entropy" in node.op


def routes_from(root: Node) -> list[Route]:
    """The likeliest first. A loss's target counts only if its prediction leads nowhere."""
    found: dict[Site, Route] = {}
    seen: set[tuple[Node, bool]] = set()
    pending: list[tuple[Node, Route]] = [(root, Route((), None))]
    targets: list[tuple[Node, Route]] = []
    while pending or (targets and not found):
        node, route = (pending or targets).pop()
        if (node, bool(route.cuts)) in seen:
            continue
        seen.add((node, bool(route.cuts)))
        if route.cuts and node.requires_grad is not False and _is_source(node):
            found.setdefault(route.cuts[-1].site, route)
            continue
        following = [
            (parent, Route((cut, *route.cuts), route.user) if cut else _onward(route, node))
            for parent, cut in _edges(node)
        ]
        is_layer = following and _is_weight(following[0][0]) and not route.cuts
        if _is_loss(node) or is_layer:
            targets += following[1:]
            del following[1:]
        pending += reversed(following)
    return list(found.values())


def _onward(route: Route, node: Node) -> Route:
    return route if route.cuts else Route((), node)


def _is_source(node: Node) -> bool:
    """A view that was made without a graph has no flag of its own, so its base decides."""
    return bool(node.requires_grad) or node.switch is None or not node.inputs
