"""What each name and attribute in the source held when it ran."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.domain.events import Entry
from torchpit.domain.heap import Value
from torchpit.domain.leftovers import Leftover, leftover
from torchpit.domain.objects import Instance
from torchpit.domain.tensors import Facts, Tensor
from torchpit.domain.values import Either, Unknown
from torchpit.domain.world import World
from torchpit.source.files import Site

_MOST_PER_SITE = 64


class Observation(NamedTuple):
    entry: Entry
    time: int  # the number of events before it
    seen: Facts | Instance | None  # None: a value that is not known


class Observations:
    def __init__(self) -> None:
        self.by_site: dict[Site, list[Observation]] = {}
        self.leftovers: list[Leftover] = []

    def add_read(self, site: Site, world: World, owner: Value, value: Value) -> None:
        if (found := leftover(world, site, owner, value)) is not None:
            self.leftovers.append(found)

    def add(self, site: Site, world: World, value: Value) -> None:
        if isinstance(value, (Tensor, Instance, Unknown, Either)):
            found = self.by_site.setdefault(site, [])
            if len(found) < _MOST_PER_SITE:
                seen = value if isinstance(value, Instance) else None
                facts = value.facts if isinstance(value, Tensor) else None
                found.append(Observation(world.entry, len(world.events), facts or seen))
