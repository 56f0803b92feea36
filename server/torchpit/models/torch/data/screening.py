"""Finds what default collation refuses in a sample."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from torchpit.engine.world import World
from torchpit.facts.conditions import Test
from torchpit.facts.heap import Value
from torchpit.facts.objects import is_instance
from torchpit.facts.sequences import List, Tuple, exact
from torchpit.facts.values import NONE, Dict, Either
from torchpit.models.kit.classes import IMAGE

_DEEPEST_PLACE = 4


class Refused(NamedTuple):
    value: Value
    place: tuple[object, ...]
    tests: frozenset[Test]  # what holds in the samples that have it


def is_uncollatable(value: Value) -> bool:
    return value == NONE or is_instance(value, IMAGE)


def refused_parts(
    world: World,
    value: Value,
    place: tuple[object, ...] = (),
    tests: frozenset[Test] = frozenset(),
) -> Iterator[Refused]:
    value = world.resolve(value)
    if isinstance(value, Either):
        sides = ((value.then, value.test), (value.otherwise, value.test.negated))
        found = [list(refused_parts(world, arm, place, tests)) for arm, _ in sides]
        for own, other, (_, test) in zip(found, found[::-1], sides, strict=True):
            for part in own:
                is_on_both = any(o.place == part.place and o.tests == tests for o in other)
                yield part if is_on_both else part._replace(tests=part.tests | {test})
    elif is_uncollatable(value):
        yield Refused(value, place, tests)
    elif len(place) < _DEEPEST_PLACE:
        for key, inner in _parts(value):
            yield from refused_parts(world, inner, (*place, key), tests)


def _parts(value: Value) -> list[tuple[object, Value]]:
    if isinstance(value, Dict):
        return [(getattr(key, "value", key), part) for key, part in value.entries().items()]
    return list(enumerate(exact(value.items) or ())) if isinstance(value, (List, Tuple)) else []


def varies_by_sample(first: Refused, second: Refused) -> bool:
    """Whether two reads agree on the fault and share no doubt about the dataset as a whole.

    Such a doubt, like `if self.transform:` on an unknown, may well be settled the right way.
    """
    shared = _simple_tests(first.tests) & _simple_tests(second.tests)
    return first.place == second.place and all(test.usually for test in shared)


def _simple_tests(tests: frozenset[Test]) -> set[Test]:
    found = set(tests)
    for test in tests:
        found |= _simple_tests(
            frozenset(p if test.outcome else p.negated for p in test.condition.parts)
        )
    return found
