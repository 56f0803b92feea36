"""Generalises what a pass through a loop changed, so that one more pass stands for all.

A long loop runs twice. After the first pass, each slot that it wrote loses the facts in which the
new value differs from the old one: a counter becomes a symbol, and a list that grew gets a run of
unknown length. The later pass runs in that state, and `finish` widens what it wrote in turn.

    total, outputs = 0, []
    for x in loader:                # later pass: total is some n, outputs is [y, y, …]
        total += 1
        outputs.append(model(x))

Two things are kept on purpose, as bugs show in them: the autograd graph that a tensor carries into
the next pass, and a flag such as `first = False`. This is no fixed point: what only the later pass
changes is not seen by any pass, so the checks made in that loop prove nothing. Only a model that
it leaves in eval mode gets a third pass.
"""

from __future__ import annotations

from operator import is_
from typing import Any

from torchpit.engine.joins import (
    as_module_state,
    bounded,
    dim_of,
    generalise_facts,
    one_of,
    shuffled,
)
from torchpit.engine.world import World
from torchpit.facts.checks import Check
from torchpit.facts.dims import Dim, Symbol, from_symbol, is_greater, unknown_size
from torchpit.facts.events.core import Step
from torchpit.facts.events.modules import ModeChange
from torchpit.facts.heap import ABSENT, Contents, Mark, Value
from torchpit.facts.ranks import CountByRank, parts_ranks
from torchpit.facts.sequences import Items, List, Many, Tuple, exact, length, samples
from torchpit.facts.shapes import is_constant
from torchpit.facts.tensors import Array, Facts, Tensor
from torchpit.facts.values import Const, Dict, Either, Integer, Unknown, alternatives, is_number


class Widening:
    """Made after a first pass that began at `mark`; `finish` follows the later pass."""

    def __init__(self, world: World, mark: Mark) -> None:
        self._heap = heap = world.heap
        self._checks, self._first_check = world.checks, len(world.checks)
        self._first_items: dict[List, tuple[Items, Items, Items]] = {}
        self._after_first: Contents = {}
        self._first_lengths: dict[object, int] = {}  # of the lists that the first pass assigned
        for (owner, key), before in heap.changes_since(mark).items():
            now = owner.slots[key]
            if isinstance(owner, List):
                self._grow(owner, before, now)
            else:
                self._after_first[owner, key] = now
                if isinstance(now, List) and exact(now.items) is not None:
                    self._first_lengths[owner, key] = len(now.items)
                heap.write(owner, key, _widen(before, now, keeps_flags=True))
        self._mark = heap.mark()
        self._events, self._first_event = world.events, len(world.events)

    def leaves_eval_mode(self) -> bool:
        """Whether the later pass trains, and then calls `eval()` with no `train()` anywhere in it.

        An evaluation in every fifth epoch spoils only the epoch after it, so that must run too.
        """
        events = self._events[self._first_event :]
        changes = [event for event in events if isinstance(event, ModeChange)]
        if not changes or any(change.is_training is not False for change in changes):
            return False
        return any(isinstance(e, Step) and e.at.time < changes[0].at.time for e in events)

    def _grow(self, owner: List, before: Items, now: Items) -> None:
        added = _appended(before, now)
        if added is None:
            self._heap.write(owner, List.ITEMS, _widen_items(before, now))
        elif added:
            widened = bounded(
                (*before, Many(added, added, unknown_size(minimum=0) + length(added)))
            )
            self._first_items[owner] = before, added, widened
            self._heap.write(owner, List.ITEMS, widened)

    def finish(self, passes: Dim | None) -> None:
        """`passes` counts the first pass and all later ones."""
        for (owner, key), before in self._heap.changes_since(self._mark).items():
            now = owner.slots[key]
            if isinstance(owner, List):
                self._heap.write(owner, key, self._final_items(owner, before, now, passes))
                continue
            if _is_news(before, now, was_widened=(owner, key) in self._after_first):
                self._doubt_checks()
            if isinstance(now, List) and exact(now.items):  # as after `recent = recent[-3:]`
                if self._first_lengths.get((owner, key), len(now.items)) != len(now.items):
                    now = List(shuffled(now.items))
            earlier = self._after_first.get((owner, key), before)
            self._heap.write(owner, key, _widen(earlier, now, keeps_flags=False))
            if isinstance(owner, Dict) and earlier is ABSENT:
                self._heap.write(owner, Dict.IS_OPEN, Const(True))

    def _doubt_checks(self) -> None:
        """The passes after the later one begin in a state with which nothing was checked."""
        later = self._checks[self._first_check :]
        self._checks[self._first_check :] = [
            Check(check.call, check.kind, False) if check.has_passed else check for check in later
        ]
        self._first_check = len(self._checks)

    def _final_items(self, owner: List, before: Items, now: Items, passes: Dim | None) -> Items:
        later = _appended(before, now)
        if later is None:
            return _widen_items(before, now)
        if not later:
            return now
        start, first, widened = self._first_items.get(owner, (before, (), before))
        if widened is not before:
            start, first = before, ()
        is_regular = passes is not None and length(first) == length(later)
        size = passes * length(first) if passes is not None and is_regular else None
        size = unknown_size(minimum=0) + length(first) if size is None else size
        return bounded((*start, Many(first, later, size)))


def _is_news(before: Any, now: Any, *, was_widened: bool) -> bool:
    """Whether the later pass leaves something that the state in which it began does not cover."""
    if isinstance(before, Tensor) and isinstance(now, Tensor):
        before, now = before.facts, now.facts
    if isinstance(before, Facts):
        pairs = ((before.dtype, now.dtype), (before.device, now.device))
        return (
            before.requires_grad != now.requires_grad
            or any(old is not None and old != new for old, new in pairs)
            or (is_constant(before.shape) and before.shape != now.shape)
        )
    return not was_widened and before is not ABSENT and before != now


def _appended(before: Items, now: Items) -> Items | None:
    is_prefix = len(before) <= len(now) and all(map(is_, before, now))
    return now[len(before) :] if is_prefix else None


def _widen_items(before: Items, now: Items) -> Items:
    old, new = exact(before), exact(now)
    if old is not None and new is not None and len(old) == len(new):
        widened = [_widen(a, b, keeps_flags=False) for a, b in zip(old, new, strict=True)]
        # Other passes may write the elements that these did not.
        return tuple(
            one_of([v], "changed in a loop") if isinstance(v, Const) else v for v in widened
        )
    if not now:
        return now
    element = one_of([*samples(now), Unknown("changed in a loop")], "changed in a loop")
    return (Many((element,), (element,), unknown_size(minimum=0)),)


def _widen(before: Any, now: Any, *, keeps_flags: bool) -> Any:
    """`now`, without the facts in which it differs from `before`."""
    if before is now or before is ABSENT:
        return now
    if isinstance(now, Facts):
        return _widen_facts(before, now)
    if not isinstance(now, Value) or not isinstance(before, Value) or before == now:
        return now
    if isinstance(before, Tensor) and isinstance(now, Tensor):
        facts = _widen_facts(before.facts, now.facts)
        return now if facts is now.facts else as_module_state(Tensor(facts, now.base), now)
    if isinstance(before, Array) and isinstance(now, Array):
        return Array(_widen(before.tensor, now.tensor, keeps_flags=keeps_flags))
    if isinstance(before, Tuple) and isinstance(now, Tuple):
        return _widen_tuple(before, now, keeps_flags)
    old, new = dim_of(before), dim_of(now)
    if old is not None and new is not None:
        grows = is_greater(new, old) and is_greater(new, 0)
        return Integer(from_symbol(Symbol(minimum=1 if grows else None)))
    if isinstance(now, Const) and isinstance(now.value, (bool, type(None))):
        # A flag such as `first = False` keeps its value, unless the later pass flips it again.
        is_flipped = isinstance(before, Const) and not keeps_flags
        return one_of([before, now], "changed in a loop") if is_flipped else now
    if isinstance(now, Either) and _is_counted_by_rank(now):
        return Integer(from_symbol(CountByRank(now.test)))
    if isinstance(now, (Const, Integer)) or (isinstance(now, Either) and is_number(now)):
        return one_of([*alternatives(before), *alternatives(now)], "changed in a loop")
    return now


def _is_counted_by_rank(value: Either) -> bool:
    then, otherwise = dim_of(value.then), dim_of(value.otherwise)
    return then is not None and otherwise is not None and parts_ranks(value.test, then, otherwise)


def _widen_tuple(before: Tuple, now: Tuple, keeps_flags: bool) -> Value:
    old, new = exact(before.items), exact(now.items)
    if old is None or new is None or len(old) != len(new):
        added = _appended(before.items, now.items)
        if added:
            return Tuple(bounded((*before.items, Many(added, added, unknown_size()))))
        return Tuple(_widen_items(before.items, now.items))
    pairs = zip(old, new, strict=True)
    widened = (_widen(a, b, keeps_flags=keeps_flags) for a, b in pairs)
    return Tuple(widened, now.fields, kind=now.kind)


def _widen_facts(before: Facts, now: Facts) -> Facts:
    """Whether a tensor requires grad is taken from the latest pass, as its graph is."""
    general = generalise_facts(None, before, now)
    general = general._replace(
        requires_grad=now.requires_grad, is_leaf=now.is_leaf, origins=now.origins
    )
    return now if general == now else general
