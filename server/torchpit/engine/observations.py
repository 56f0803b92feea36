"""Records what each name and attribute in the source holds when it runs."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeVar

from torchpit.engine.world import World
from torchpit.facts.autograd_graph import Node
from torchpit.facts.heap import Value
from torchpit.facts.objects import Bound, Class, Function, Instance, Native, seen_through
from torchpit.facts.runs import LoopCarriedRead, Observation, Observations
from torchpit.facts.sequences import List, Tuple, contents
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import Const, Dict, Either, External, Integer, Unknown, alternatives
from torchpit.source.files import Site

T = TypeVar("T")

MOST_PER_SITE = 64
MOST_ALTERNATIVES = 12
UNOBSERVED = frozenset({Const, Integer, External, Function, Native, Bound, Class})


def observe(world: World, site: Site, value: Value) -> None:
    if type(value) is Either:
        value = seen_through(value)
    if type(value) is not Tensor and type(value) is not Instance:
        if type(value) is not Either and not isinstance(value, Unknown):
            return
        _observe_alternatives(world, site, value)
    by_site = world.observations.by_site
    found = by_site.get(site) or by_site.setdefault(site, [])
    if len(found) < MOST_PER_SITE:
        seen = value.facts if type(value) is Tensor else value if type(value) is Instance else None
        found.append(tuple.__new__(Observation, (world.entry, len(world.events), seen)))


def _observe_alternatives(world: World, site: Site, value: Value) -> None:
    """An unknown is kept, as a later use may show that it was a tensor, and of which rank."""
    found = world.observations.perhaps.setdefault(site, [])
    for leaf in alternatives(value) if len(found) < MOST_ALTERNATIVES else ():
        if isinstance(leaf, (Tensor, Unknown)) and len(found) < MOST_ALTERNATIVES:
            found.append((world.entry, leaf.facts if isinstance(leaf, Tensor) else leaf))


def note(world: World, table: dict[Site, set[T]], site: Site, value: T) -> None:
    table.setdefault(site, set()).add(value)
    if world.journal:
        world.journal.notes.append((table, site, value))


def add_observations(seen: Observations, later: Observations) -> None:
    for site, more in later.by_site.items():
        found = seen.by_site.setdefault(site, [])
        found += more[: MOST_PER_SITE - len(found)]
    for site, leaves in later.perhaps.items():
        kept = seen.perhaps.setdefault(site, [])
        kept += leaves[: MOST_ALTERNATIVES - len(kept)]
    for site, conditions in later.tests.items():
        seen.tests.setdefault(site, set()).update(conditions)
    for site, sizes in later.settings.items():
        seen.settings.setdefault(site, set()).update(sizes)
    seen.loop_carried_reads += later.loop_carried_reads


def observe_read(world: World, site: Site, owner: Value, value: Value) -> None:
    """Records it if it is loop-carried, which can matter only once a backward pass has run."""
    if not world.passes or not (world.backwards or world.journal):
        return
    if type(value) is Instance:
        return
    nodes_before = world.passes[-1].nodes_before
    if type(value) is Tensor and value.facts.node.bit.bit_length() > nodes_before:
        return
    nodes = _add_results([], world.graph.nodes, (value,), 3)
    if nodes and any(node.bit.bit_length() <= nodes_before for node in nodes):
        read = LoopCarriedRead(site, owner, world.resolve(value), tuple(nodes), world.passes)
        world.observations.loop_carried_reads.append(read)


def _add_results(
    found: list[Node], graph: list[Node], values: Iterable[Value], depth: int
) -> list[Node]:
    """The nodes of the tensors in `values` that were computed with a graph."""
    for value in values:
        node = None
        if type(value) is Tensor:
            node = value.facts.node
        elif isinstance(value, Unknown):
            if value.shadow is not None:
                node = value.shadow.facts.node
            elif 0 < (latest := value.depends.bit_length()) <= len(graph):
                node = graph[latest - 1]
        elif type(value) is Const or not depth:
            continue
        elif type(value) is Either:
            _add_results(found, graph, value.leaves, depth - 1)
        elif isinstance(value, (Tuple, List, Dict)):
            _add_results(found, graph, contents(value), depth - 1)
        if node is not None and node.may != node.bit:
            found.append(node)
    return found
