"""A file, with what its own run and those of its scripts say about its expressions."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import takewhile
from typing import TypeVar

from torchpit.assists.members import members_of
from torchpit.facts.events.core import Event
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance
from torchpit.facts.values import Unknown, alternatives
from torchpit.models.torch.nn.tree import is_module
from torchpit.query.trace import Trace
from torchpit.query.variables import held_at
from torchpit.source.files import Site, SourceFile

E = TypeVar("E", bound=Event)
_UNKNOWN = Unknown("an expression that was not seen to hold an object")


class Scene:
    def __init__(self, file: SourceFile, traces: Sequence[Trace]) -> None:
        self.file, self.traces = file, traces

    @cached_property
    def files(self) -> set[SourceFile]:
        return {self.file, *(file for trace in self.traces for file in trace.files)}

    def events(self, kind: type[E]) -> Iterator[E]:
        return (event for trace in self.traces for event in trace.events(kind))

    def instances_at(self, site: Site) -> list[Instance | None]:
        """What a name or an attribute held each time; None where that is not known."""
        seen = (observation.seen for trace in self.traces for observation in held_at(trace, site))
        return list(dict.fromkeys(one if isinstance(one, Instance) else None for one in seen))

    def values_at(self, site: Site) -> list[Value]:
        """All that an expression such as `self.blocks[0].conv` may be."""
        seen = self.instances_at(site)
        if seen and all(seen):
            return list(filter(None, seen))
        return self.final_values_at(site) if last_step(site) else [one or _UNKNOWN for one in seen]

    def final_values_at(self, site: Site) -> list[Value]:
        """What the owner of an attribute or an element holds there once the run has ended."""
        if (step := last_step(site)) is None:
            return []
        return [leaf for owner in self.values_at(step[0]) for leaf in member_of(owner, step[1])]

    def layers_at(self, site: Site) -> list[Instance]:
        values = self.values_at(site)
        return [value for value in values if isinstance(value, Instance) and is_module(value)]


def last_step(site: Site) -> tuple[Site, str | int] | None:
    """The `x` and the key of `x.key` or `x[key]`, where the key is written out."""
    file, node = site
    if isinstance(node, ast.Attribute):
        return Site(file, node.value), node.attr
    if not isinstance(node, ast.Subscript):
        return None
    try:
        key = ast.literal_eval(node.slice)
    except (ValueError, TypeError):
        return None
    return (Site(file, node.value), key) if isinstance(key, (str, int)) else None


def chain_of(site: Site) -> list[Site]:
    """`a`, `a.b`, `a.b[0]` for the last of these. Empty if it is more than such steps."""
    chain = [site]
    while step := last_step(chain[0]):
        chain.insert(0, step[0])
    return chain if isinstance(chain[0].node, ast.Name) else []


def listed_layers(call: Site) -> list[Site]:
    """The arguments of `Sequential(a, b, *more)` whose positions are plain to see."""
    arguments = call.node.args if isinstance(call.node, ast.Call) else []
    plain = takewhile(lambda argument: not isinstance(argument, ast.Starred), arguments)
    return [Site(call.file, node) for node in plain] if call.callee == "Sequential" else []


def member_of(owner: Value, key: str | int) -> list[Value]:
    """`ABSENT` is among them if an attribute is set on only some paths."""
    if not isinstance(owner, Instance):
        return [_UNKNOWN]
    if isinstance(key, str) and key in owner.slots:
        return list(alternatives(owner.get(key)))
    members = members_of(owner) if is_module(owner) else []
    named = members[-1:] if key == -1 else [m for m in members if m.name == str(key)]
    return [member.value for member in named if member.repeats] or [_UNKNOWN]
