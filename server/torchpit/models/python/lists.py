"""Lists, tuples and sets."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.engine.escapes import forget_items
from torchpit.engine.joins import bounded, dim_of, one_of, shuffled
from torchpit.engine.live_calls import LiveCall
from torchpit.engine.world import World
from torchpit.facts.dims import exactly, unknown_integer, unknown_size
from torchpit.facts.heap import Value
from torchpit.facts.ranks import chosen_by
from torchpit.facts.sequences import (
    Items,
    List,
    Many,
    Optional,
    Tuple,
    exact,
    length,
    samples,
    unknown_items,
)
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, Const, Either, Slice, Unknown, integer
from torchpit.models.kit.classes import LIST, SLICE, TUPLE
from torchpit.models.kit.conversions import as_dim
from torchpit.models.kit.kept_tensors import note_append
from torchpit.models.kit.placeholders import another_like
from torchpit.models.kit.registry import function, method
from torchpit.models.kit.unseen import call_unseen

_LIMIT = "<limit>"  # the `maxlen` of a `deque`
OLD_ELEMENT = "an old element"  # of a `deque` that drops some


def as_set(items: Items) -> List:
    """A set is a list whose order is not relied on."""
    elements = exact(items)
    if elements is not None and all(isinstance(element, Const) for element in elements):
        return List(sorted(set(elements), key=repr))  # so that equal sets have one order
    return List(shuffled(items))


def set_items(world: World, owner: List, items: Items) -> None:
    world.heap.write(owner, List.ITEMS, bounded(items))


def append(world: World, owner: List, value: Value) -> None:
    set_items(world, owner, (*owner.items, value))


def representative(call: LiveCall, items: Items) -> Value:
    """One value that stands for any element."""
    run = items[-1] if items else None
    if len(items) == 1 and isinstance(run, Many) and len(run.later) == 1:
        if isinstance(run.later[0], Value) and len(run.first) == 1:
            return run.later[0]
    listed = list(samples(items))
    return call.world.join.merge_all(listed) if listed else Unknown("an element of nothing")


def element_at(call: LiveCall, items: Items, index: int, *, is_sampled: bool = True) -> Value:
    """If `is_sampled`, an element of a loop's later pass may stand for the one asked for."""
    backwards = index < 0
    ahead, distance = (items[::-1], -1 - index) if backwards else (items, index)
    for position, item in enumerate(ahead):
        if isinstance(item, Value):
            if position == distance:
                return item
            continue
        if isinstance(item, Optional):
            at = len(items) - 1 - position if backwards else position
            before, after = items[:at], items[at + 1 :]
            arms = [(*before, *arm, *after) for arm in (item.then, item.otherwise)]
            decided = call.world.decide(item.test)
            if isinstance(decided, bool):
                return element_at(call, arms[not decided], index, is_sampled=is_sampled)
            if not all(arms):
                return element_at(call, arms[0] or arms[1], index, is_sampled=is_sampled)
            break
        own = exact(item.later if backwards else item.first)
        if own and distance - position < len(own) and (is_sampled or not backwards):
            return own[position - distance - 1 if backwards else distance - position]
        break
    if is_sampled and exact(items) is None:
        sample = representative(call, items)
        is_repeated = all(one == sample for one in samples(items))  # as in `[width] * depth`
        is_other = index > 1 if isinstance(sample, Tensor) else index > 0 and not is_repeated
        return another_like(sample) if is_other else sample
    return one_of([*samples(items), Unknown("an element")], "an element at an unknown place")


def slice_items(items: Items, start: int | None, stop: int | None, step: int = 1) -> Items:
    if exact(items) is not None:
        return items[start:stop:step]
    if (start or 0, stop, step) == (0, None, 1):
        return items
    head, tail = items[: start or 0], items[len(items) + (stop or 0) :]
    if step == 1 and (start or 0) >= 0 and (stop is None or stop < 0):
        if exact(head) is not None and exact(tail) is not None:
            return items[start:stop]
    if step == 1 and not start and stop is not None and 0 <= stop <= len(items):
        if exact(items[:stop]) is not None:
            return items[:stop]
    return shuffled(items)


def _sequence(call: LiveCall) -> List | Tuple:
    sequence = call.argument(0)
    return sequence if isinstance(sequence, (List, Tuple)) else Tuple(unknown_items("a sequence"))


def _like(sequence: List | Tuple, items: Items) -> Value:
    items = bounded(items)
    return List(items) if isinstance(sequence, List) else Tuple(items, kind=sequence.kind)


def _known_index(world: World, value: Value) -> int | None:
    dim = exactly(as_dim(world, value))
    return dim if isinstance(dim, int) else None


def _get_item(call: LiveCall) -> Value:
    world, sequence = call.world, _sequence(call)
    index = world.resolve(call.args[1])
    if isinstance(index, Either):
        return world.each_alternative(index, lambda one: _get_item(call.forwarded(sequence, one)))
    if not isinstance(index, Slice):
        position = _known_index(world, index)
        if position is None:
            size = chosen_by(dim_of(index) or 0, map(dim_of, samples(sequence.items)))
            return representative(call, sequence.items) if size is None else integer(size)
        return element_at(call, sequence.items, position)
    parts = [index.start, index.stop, index.step]
    bounds = [None if part == NONE else _known_index(world, part) for part in parts]
    if bounds[2] == 0 or bounds.count(None) != parts.count(NONE):
        return _like(sequence, shuffled(sequence.items))
    return _like(sequence, slice_items(sequence.items, bounds[0], bounds[1], bounds[2] or 1))


def _concatenate(call: LiveCall) -> Value:
    return _like(_sequence(call), _sequence(call).items + call.machine.items(call.args[1], call))


def _prepend(call: LiveCall) -> Value:
    return _like(_sequence(call), call.machine.items(call.args[1], call) + _sequence(call).items)


def _repeat(call: LiveCall) -> Value:
    sequence, count = _sequence(call), exactly(as_dim(call.world, call.args[1]))
    items = sequence.items
    if not items or (isinstance(count, int) and count * len(items) <= 64):
        return _like(sequence, items * (count if isinstance(count, int) else 0))
    return _like(sequence, (Many(items, items, count * length(items)),))


for _cls in (LIST, TUPLE):
    method(_cls, "__getitem__")(_get_item)
    method(_cls, "__add__")(_concatenate)
    method(_cls, "__radd__")(_prepend)
    method(_cls, "__mul__ __rmul__")(_repeat)
    method(_cls, "__len__")(lambda call: integer(length(_sequence(call).items)))
    method(_cls, "__iter__")(_sequence)
    method(_cls, "index count")(lambda _: integer(unknown_integer()))


def _given_items(call: LiveCall) -> Items:
    return call.machine.items(call.args[0], call) if call.args else ()


method(LIST, "__new__")(lambda call: List(_given_items(call)))
method(TUPLE, "__new__")(lambda call: Tuple(_given_items(call)))
method(LIST, "copy")(lambda call: List(_sequence(call).items))
method(SLICE, "__new__")(
    lambda call: Slice(*(call.args[:3] if len(call.args) > 1 else (NONE, *call.args)))
)
function("set frozenset")(lambda call: as_set(_given_items(call)))


@function("collections.deque")
def _deque(call: LiveCall) -> Value:
    limit = call.world.single(call.argument(1, "maxlen"))
    deque = List(_given_items(call))
    if limit != NONE:
        deque.slots[_LIMIT] = limit
        deque.slots[List.ITEMS] = _within_limit(deque, (*unknown_items(OLD_ELEMENT), *deque.items))
    return deque


def _within_limit(owner: List, items: Items) -> Items:
    """A `deque` with a limit drops elements, so its length says nothing of how many were added."""
    if _LIMIT not in owner.slots:
        return items
    if owner.slots[_LIMIT] == Const(1):  # so short that a loop's later pass already drops one
        return items[-1:]
    # This run makes up for them. Earlier items stay in place, so a loop is still seen to append.
    old = (Unknown(OLD_ELEMENT),)
    return (*items[:-1], Many(old, old, unknown_size(minimum=0) - length(items)), *items[-1:])


def _change(names: str, new_items: Callable[[LiveCall, Items], Items], needs: int = 1) -> None:
    @method(LIST, names, needs=needs)
    def handle(call: LiveCall) -> Value:
        owner = call.args[0]
        if isinstance(owner, List):
            set_items(call.world, owner, _within_limit(owner, new_items(call, owner.items)))
        return owner if names == "__iadd__" else NONE


def _extended(call: LiveCall, items: Items) -> Items:
    return items + call.machine.items(call.args[-1], call)


def _inserted(call: LiveCall, items: Items) -> Items:
    position, value = _known_index(call.world, call.args[1]), call.args[-1]
    if position == 0 or (position is not None and exact(items) is not None):
        return (*items[:position], value, *items[position:])
    return shuffled((*items, value), keeps_length=True)


def _replaced(call: LiveCall, items: Items) -> Items:
    index, value = call.world.single(call.args[1]), call.args[2]
    if isinstance(index, Slice):
        return shuffled(items + call.machine.items(value, call))
    position = _known_index(call.world, index)
    if position is not None and exact(items) is not None and -len(items) <= position < len(items):
        position %= len(items)
        return (*items[:position], value, *items[position + 1 :])
    element = one_of([*samples(items), value], "an element that may have been replaced")
    return (Many((element,), (element,), length(items)),)


def _without(call: LiveCall, items: Items) -> Items:
    index = call.world.single(call.args[1]) if len(call.args) > 1 else Const(-1)
    if isinstance(index, Slice):
        return () if (index.start, index.stop, index.step) == (NONE,) * 3 else shuffled(items)
    position = _known_index(call.world, index)
    is_listed = exact(items) is not None or (
        position in (0, -1) and items and isinstance(items[position], Value)
    )
    if position is None or not is_listed or not -len(items) <= position < len(items):
        return shuffled(items)
    position %= len(items)
    return (*items[:position], *items[position + 1 :])


def reversed_items(items: Items) -> Items:
    return items[::-1] if exact(items) is not None else shuffled(items, keeps_length=True)


def _appended(call: LiveCall, items: Items) -> Items:
    if _LIMIT not in getattr(call.args[0], "slots", ()):
        note_append(call, call.args[0], items)
    return (*items, call.args[-1])


_change("append", _appended)
_change("add", lambda call, items: as_set((*items, call.args[-1])).items)
_change("extend", _extended)
_change("__iadd__", _extended)
_change("insert", _inserted, needs=3)
_change("__setitem__", _replaced)
_change("__delitem__", _without)
_change("clear", lambda _, __: ())
_change("reverse", lambda _, items: reversed_items(items))
_change("sort", lambda _, items: shuffled(items, keeps_length=True))
_change("remove discard", lambda _, items: shuffled(items))


@method(LIST, "pop")
def _pop(call: LiveCall) -> Value:
    popped = _get_item(call.forwarded(call.args[0], call.args[1] if call.args[1:] else Const(-1)))
    call.run_method(call.args[0], "__delitem__", *call.args[1:])
    return popped


def shuffle(call: LiveCall) -> Value:
    if call.args and isinstance(owner := call.world.single(call.args[0]), List):
        set_items(call.world, owner, shuffled(owner.items, keeps_length=True))
    return NONE


@function("heapq.heapify heapq.heappush heapq.heappop heapq.heappushpop heapq.heapreplace")
@function("bisect.insort bisect.insort_left bisect.insort_right")
def _keep_in_order(call: LiveCall) -> Value:
    if isinstance(owner := call.world.single(call.argument(0)), List):
        forget_items(call.world, owner)
    return call_unseen(call, call.site.callee)
