"""Variables that are read in one pass of a loop, and hold a graph from before that pass."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from torchpit.engine.world import World
from torchpit.facts.autograd_graph import Node
from torchpit.facts.events.core import Pass
from torchpit.facts.heap import Value
from torchpit.facts.sequences import List, Tuple, samples
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import Dict, Either, Unknown, alternatives
from torchpit.source.files import Site


class LoopCarriedRead(NamedTuple):
    site: Site  # a name or an attribute
    owner: Value  # the scope or the object that has it
    value: Value
    nodes: tuple[Node, ...]  # of the tensors in the value
    passes: tuple[Pass, ...]


def _nodes_in(world: World, value: Value, depth: int = 3) -> Iterator[Node]:
    if isinstance(value, Tensor):
        yield value.facts.node
    elif isinstance(value, Unknown):
        if value.shadow is not None:
            yield value.shadow.facts.node
        elif 0 < value.depends.bit_length() <= len(world.graph.nodes):
            yield world.graph.nodes[value.depends.bit_length() - 1]
    elif depth and isinstance(value, (Either, List, Tuple, Dict)):
        if isinstance(value, Either):
            parts = iter(alternatives(value))
        else:
            parts = (
                iter(value.entries().values()) if isinstance(value, Dict) else samples(value.items)
            )
        for part in parts:
            yield from _nodes_in(world, part, depth - 1)


def loop_carried_read(
    world: World, site: Site, owner: Value, value: Value
) -> LoopCarriedRead | None:
    """It can matter only once a backward pass has run."""
    if not world.passes or not world.backwards:
        return None
    first_new = 1 << world.passes[-1].nodes_before
    nodes = tuple(node for node in _nodes_in(world, value) if node.may != node.bit)
    if not any(node.bit < first_new for node in nodes):
        return None
    return LoopCarriedRead(site, owner, world.resolve(value), nodes, world.passes)
