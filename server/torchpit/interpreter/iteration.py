"""Runs a body for each element: exactly if they are few, else as a first and a later pass."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from torchpit.engine.joins import depends_on, dim_of
from torchpit.engine.live_calls import LiveCall
from torchpit.engine.widening import Widening
from torchpit.engine.world import World
from torchpit.facts.configs import holds_settings
from torchpit.facts.dims import Dim, divide_exactly, unknown_size
from torchpit.facts.events.core import Pass
from torchpit.facts.events.modules import LoopByRank
from torchpit.facts.heap import ABSENT, Value, next_serial
from torchpit.facts.objects import Instance
from torchpit.facts.ranks import varies_by_rank
from torchpit.facts.sequences import (
    Items,
    List,
    Many,
    Optional,
    Tuple,
    contents,
    exact,
    length,
    unknown_items,
)
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import (
    NONE,
    Const,
    Dict,
    Either,
    External,
    Lazy,
    Unknown,
    integer,
    origin_of,
)
from torchpit.interpreter.operators import special_method
from torchpit.models.python.lists import append
from torchpit.source.files import Site

if TYPE_CHECKING:
    from torchpit.interpreter.machine import Interpreter

Body = Callable[[Value], None]
_SAMPLED_PASSES = 3


def run_pass(
    world: World, loop: Site, index: int, count: Dim | None, body: Body, element: Value = NONE
) -> None:
    before = world.passes
    if not before and not index:
        world.loop_began = next_serial()
    world.passes = (*before, Pass(loop, index, len(world.graph.nodes), count))
    try:
        body(element)
    finally:
        world.passes = before


def _source(iterable: Value, call: LiveCall) -> Items | Lazy:
    if isinstance(iterable, (List, Tuple)):
        return iterable.items
    if isinstance(iterable, Lazy):
        return iterable
    if (found := special_method(iterable, "__iter__")) is not ABSENT:
        iterator = call.world.single(call.run(found, iterable))
        if iterator is not iterable:
            return _source(iterator, call)
    for name, args in (
        (("__next__", 0), ("__getitem__", 1)) if isinstance(iterable, Instance) else ()
    ):
        if (found := special_method(iterable, name)) is not ABSENT:
            return _by_calling(call, found, iterable, args)
    like = iterable if isinstance(iterable, Unknown) else Unknown("", aliases=(iterable,))
    like.depends |= depends_on(like)
    return unknown_items("an element of something unknown", like=like)


def _by_calling(call: LiveCall, method: Value, iterable: Value, args: int) -> Lazy:
    indices = Tuple([Many((Const(0),), (integer(unknown_size()),), unknown_size())])

    def run(body: Body) -> None:
        call.machine.for_each(
            indices, lambda i: body(call.run(method, iterable, *[i][:args])), call
        )

    return call.world.closures.lazy(run, iterable)


def items(machine: Interpreter, iterable: Value, call: LiveCall) -> Items:
    iterable = machine.world.resolve(iterable)
    source = iterable if isinstance(iterable, Either) else _source(iterable, call)
    if not isinstance(source, Value):
        return source
    collected = List()
    for_each(machine, source, lambda value: append(machine.world, collected, value), call)
    return collected.items


def for_each(machine: Interpreter, iterable: Value, body: Body, call: LiveCall) -> None:
    def run(one: Value) -> Value:
        source = _source(one, call)
        if isinstance(source, Lazy):
            machine.world.closures.for_each[source](body)
        else:
            measured = one.members.get("<len>") if isinstance(one, Unknown) else None
            _Loop(machine, body, call, measured.dim if measured else length(source)).run(source)
        return NONE

    machine.world.each_alternative(iterable, run, "element")


class _Loop:
    def __init__(self, machine: Interpreter, body: Body, call: LiveCall, count: Dim) -> None:
        self._machine, self._world, self._body, self._call = machine, machine.world, body, call
        self._first_step, self._model_events = machine.own_steps, machine.world.model_events
        self._index, self._count = 0, count

    def run(self, elements: Items) -> Value:
        position = 0
        while position < len(elements):
            item, position = elements[position], position + 1
            if isinstance(item, Value):
                position += self._run_and_summarise(item, elements, position)
            elif isinstance(item, Optional):
                self._run_optional(item)
            else:
                self._run_many(item)
        return NONE

    def _run_optional(self, item: Optional) -> None:
        then, otherwise = partial(self.run, item.then), partial(self.run, item.otherwise)
        self._world.choose(item.test, then, otherwise, "element")

    def _run_many(self, item: Many) -> None:
        if varies_by_rank(item.length):
            self._world.emit(LoopByRank(self._call.record))
        mark = self._world.heap.mark()
        self.run(item.first)
        widening = Widening(self._world, mark)
        self.run(item.later)
        if widening.leaves_eval_mode():
            self.run(item.later)
        passes: Dim | None = None
        if length(item.first) == length(item.later):
            passes = divide_exactly(item.length, length(item.first))
        widening.finish(passes)

    def _run_one(self, value: Value) -> None:
        self._index += 1
        run_pass(self._world, self._call.site, self._index - 1, self._count, self._body, value)

    def _run_and_summarise(self, value: Value, elements: Items, position: int) -> int:
        """Runs one pass. If the loop is costly, one more stands for some from `position` on.

        Gives their number.
        """
        world, machine, following = self._world, self._machine, len(elements) - position
        if following < 2:
            self._run_one(value)
            return 0
        mark, training_events = world.heap.mark(), world.training_events
        lookups = len(world.layer_indices)
        self._run_one(value)
        if world.training_events == training_events and len(world.layer_indices) > lookups:
            if any(_comes_from(index, value) for index in world.layer_indices[lookups:]):
                return 0
        steps = machine.own_steps - self._first_step
        is_costly = steps + steps * following // self._index > machine.budget.effort.unrolling
        if world.training_events == training_events and not is_costly:
            return 0
        # Names may stand for layers, or a later one may choose another branch.
        is_busywork = world.model_events == self._model_events and self._index > _SAMPLED_PASSES
        rest = []
        for item in map(elements.__getitem__, range(position, len(elements))):
            if not isinstance(item, Value):
                break
            if not (_is_plain(item) if is_busywork else _is_data(item)):
                return 0
            rest.append(item)
        if len(rest) < 2:
            return 0
        widening = Widening(world, mark)
        self._run_one(world.join.merge_all(rest))
        if widening.leaves_eval_mode():
            self._run_one(world.join.merge_all(rest))
        widening.finish(len(rest) + 1)
        return len(rest)


def _comes_from(number: Value, source: Value, depth: int = 3) -> bool:
    origin = origin_of(number) if depth else None
    operands = origin.operands if origin else ()
    return number is source or any(_comes_from(one, source, depth - 1) for one in operands)


def _is_data(value: Value) -> bool:
    """Indices and batches lose little when merged. Layers and names would lose everything."""
    if isinstance(value, Tuple):
        parts = exact(value.items)
        return parts is not None and all(map(_is_data, parts))
    is_batch = isinstance(value, Tensor) and value.facts.requires_grad is False
    return is_batch or dim_of(value) is not None


def _is_plain(value: Value, depth: int = 3) -> bool:
    """Whether it is Python's own data, such as a table of names, and no config."""
    if holds_settings(value, 0):
        return False
    if isinstance(value, (Tuple, List, Dict)):
        return depth > 0 and all(_is_plain(part, depth - 1) for part in contents(value))
    return isinstance(value, (Const, Unknown, External)) or _is_data(value)
