"""What each name and attribute in the source held when it ran."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.engine.loop_carried_reads import LoopCarriedRead, loop_carried_read
from torchpit.engine.world import World
from torchpit.facts.conditions import Condition
from torchpit.facts.events.core import Entry
from torchpit.facts.heap import Value
from torchpit.facts.objects import Bound, Class, Function, Instance, Native
from torchpit.facts.tensors import Facts, Tensor
from torchpit.facts.values import Const, Either, External, Integer, Unknown
from torchpit.source.files import Site

_MOST_PER_SITE = 64
UNOBSERVED = frozenset({Const, Integer, External, Function, Native, Bound, Class})


class Observation(NamedTuple):
    entry: Entry
    time: int  # the number of events before it
    seen: Facts | Instance | None  # None: a value that is not known


class Observations:
    def __init__(self) -> None:
        self.by_site: dict[Site, list[Observation]] = {}
        self.loop_carried_reads: list[LoopCarriedRead] = []
        self.tests: dict[Site, set[Condition]] = {}  # what each undecided test asked

    def add_read(self, site: Site, world: World, owner: Value, value: Value) -> None:
        if (found := loop_carried_read(world, site, owner, value)) is not None:
            self.loop_carried_reads.append(found)

    def add(self, site: Site, world: World, value: Value) -> None:
        seen: Facts | Instance | None = None
        if isinstance(value, Instance):
            seen = value
        elif isinstance(value, Tensor):
            seen = value.facts
        elif not isinstance(value, (Unknown, Either)):
            return
        found = self.by_site.setdefault(site, [])
        if len(found) < _MOST_PER_SITE:
            found.append(tuple.__new__(Observation, (world.entry, len(world.events), seen)))
