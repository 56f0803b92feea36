"""Stops following the calls that cost much and tell little. They become calls out of sight.

Three kinds are cut: a helper that has run many times, a long call from a library's function into
another file, and a script's side work. That is each forward pass which is no part of its usual
training step, as it runs without gradients or only under another flag. Such passes often come
first, and would use up the steps before the training loop is reached.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import attrgetter
from typing import TYPE_CHECKING, TypeGuard

from torchpit.engine.escapes import escape, forget_items
from torchpit.engine.joins import dim_of, one_of
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.conditions import is_unusual
from torchpit.facts.configs import holds_settings
from torchpit.facts.events.core import Unseen
from torchpit.facts.heap import Location, Value
from torchpit.facts.objects import Function, Instance, ModuleScope, Scope
from torchpit.facts.sequences import List, Tuple
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import Dict, Either, Unknown
from torchpit.interpreter.budget import DEEPEST_CALL, OutOfSteps
from torchpit.models.kit.programs import Program
from torchpit.models.kit.unseen import call_unseen, opaque_result
from torchpit.models.torch.nn.tree import is_module

if TYPE_CHECKING:
    from torchpit.interpreter.machine import Interpreter

_SHORT_FUNCTION = 20  # lines
_WATCHED_CALLS = 2  # of a costly helper, to learn what it changes and gives
_CHEAP_CALL = 30  # steps; to forget what such a call may change costs more than to follow it
_WORTH_OF_A_FACT = 8  # a helper that gives a tensor or a size may take this many times the steps


def _is_informative(result: Value) -> bool:
    if isinstance(result, Tuple):
        return any(isinstance(part, Value) and _is_informative(part) for part in result.items)
    if isinstance(result, Dict):
        return any(isinstance(entry, (Tensor, Array)) for entry in result.slots.values())
    return isinstance(result, (Tensor, Array)) or dim_of(result) is not None


def _converts_a_config(function: Function, call: LiveCall) -> bool:
    """Such a helper runs once for each key, and all that follows rests on it."""
    lines = (function.node.end_lineno or 0) - function.node.lineno
    return lines < _SHORT_FUNCTION and any(map(holds_settings, (*call.args, *call.kwargs.values())))


class _Record:
    """What the calls of one function have cost and done so far."""

    __slots__ = (
        "changes",
        "exceeded_cross_file_budget",
        "hands_back",
        "has_effects",
        "has_model",
        "steps",
        "watched",
    )

    def __init__(self) -> None:
        self.steps = 0
        self.has_model = False  # it built or ran a layer, or trained
        self.exceeded_cross_file_budget = False
        self.watched = 0
        self.changes: dict[Location, None] = {}
        self.has_effects = False
        self.hands_back = True  # its first argument, as a registry's decorator does


_UNCALLED = _Record()
_LESSONS = tuple(name for name in _Record.__slots__ if name != "steps")
_lessons = attrgetter(*_LESSONS)


class Account:
    """What the calls inside one call added to the records, for a replay to add again."""

    __slots__ = ("depth", "functions", "side_steps", "skipped", "steps")

    def __init__(self) -> None:
        self.functions: set[ast.AST] = set()
        self.depth = 0  # of the deepest, in the whole stack while it runs and afterwards below it
        self.steps: Counter[_Record] = Counter()  # of the helpers that were followed
        self.skipped: dict[ast.AST, bool] = {}  # the others, with whether they have unseen branches
        self.side_steps = 0


class Shortcuts:
    def __init__(self, machine: Interpreter) -> None:
        self._machine, self._world, self._budget = machine, machine.world, machine.budget
        self._records: dict[ast.AST, _Record] = {}
        self.limits_cross_file_calls = False
        self.side_steps = 0
        self._in_side_work = False
        self._account: Account | None = None

    @property
    def stage(self) -> tuple[bool, bool]:
        """What decides whether a forward pass is followed."""
        return self._in_side_work, self.side_steps > self._budget.effort.side_work

    @contextmanager
    def keeping_account(self) -> Iterator[Account]:
        self._account = account = Account()
        side_steps, stage = self.side_steps, self.stage
        try:
            yield account
        finally:
            self._account = None
        account.side_steps = self.side_steps - side_steps
        account.depth = max(account.depth - len(self._machine.running), 0)
        if self.stage != stage:
            self._world.rule_out_replay()

    def can_repeat(self, account: Account) -> bool:
        """Whether each of its calls would be followed, or cut, as it was then."""
        machine, effort = self._machine, self._budget.effort
        return (
            all(r.has_model or r.steps + more <= effort.helper for r, more in account.steps.items())
            and all(
                machine.coverage.has_skipped_branch(n) is was for n, was in account.skipped.items()
            )
            and (not account.side_steps or self.side_steps + account.side_steps <= effort.side_work)
            and len(machine.running) + account.depth < DEEPEST_CALL
            and account.functions.isdisjoint(function.node for function, _ in machine.running)
        )

    def repeat(self, account: Account) -> None:
        for record, steps in account.steps.items():
            record.steps += steps
        self.side_steps += account.side_steps
        if outer := self._account:
            outer.functions |= account.functions
            outer.depth = max(outer.depth, len(self._machine.running) + account.depth)
            outer.steps.update(account.steps)
            outer.skipped |= account.skipped

    def steps_of(self, function: ast.AST) -> int:
        return self._records.get(function, _UNCALLED).steps

    def lessons_of(self, function: ast.AST) -> tuple[object, ...]:
        """All that its calls have shown, apart from their cost."""
        return _lessons(self._records.get(function, _UNCALLED))

    def would_follow_alike(self, function: ast.AST, before: int, more: int) -> bool:
        """Whether calls that took `more` steps, after earlier ones took `before`, would now too."""
        least, most = sorted((before, self.steps_of(function)))
        limit = self._budget.effort.helper
        return least == most or most + more <= limit or least > limit

    def take_in(self, function: ast.AST, steps: int, lessons: tuple[object, ...]) -> None:
        """Of calls that another run followed."""
        record = self._records.setdefault(function, _Record())
        record.steps += steps
        for name, lesson in zip(_LESSONS, lessons, strict=True):
            setattr(record, name, lesson)

    def follows_defaults_only(self, callee: Value) -> TypeGuard[Either]:
        """Whether a call of one of several models leaves out those that other flags choose."""
        if self.side_steps <= self._budget.effort.side_work or not isinstance(callee, Either):
            return False
        return callee.test.rests_on_defaults and all(map(is_module, callee.leaves))

    def call(self, function: Function, call: LiveCall, run: Callable[[], Value]) -> Value:
        if account := self._account:
            account.functions.add(function.node)
            account.depth = max(account.depth, len(self._machine.running))
        if journal := self._world.import_journal:
            journal.functions[function.site] = None
        if isinstance(function.site.file, Program):
            return run()
        if self._machine.chain and self._machine.chain.has_run(function):
            return run()
        if self._world.has_configs and _converts_a_config(function, call):
            return run()
        record = self._records.get(function.node)
        if record is None:
            record = self._records[function.node] = _Record()
        if self.limits_cross_file_calls and function.site.file is not self._machine.entry_file:
            return self._call_in_other_file(record, function, call, run)
        if record.has_model:
            is_side_work = self._is_side_work(function)
            return self._run_side_work(record, function, call, run) if is_side_work else run()
        if record.watched >= _WATCHED_CALLS:
            return self._skip(record, function, call)
        start, model_events = self._machine.own_steps, self._world.model_events
        is_costly = record.steps > self._budget.effort.helper
        result = self._watch(record, function, call, run) if is_costly else run()
        steps = self._machine.own_steps - start
        if steps <= _CHEAP_CALL:
            steps = 0
        elif _is_informative(result):
            steps //= _WORTH_OF_A_FACT
        record.steps += steps
        record.has_model = self._world.model_events > model_events
        if account:
            account.steps[record] += steps
            if record.has_model and self._is_side_work(function):  # as its next call will be
                self._world.rule_out_replay()
        return result

    def _is_side_work(self, function: Function) -> bool:
        world = self._world
        if function.name != "forward" or self._in_side_work or world.entry.function or world.crash:
            return False
        return world.is_on("grad") is False or is_unusual(world.guard)

    def _run_side_work(
        self, record: _Record, function: Function, call: LiveCall, run: Callable[[], Value]
    ) -> Value:
        """A forward pass neither moves nor freezes its model, so nothing escapes if it is cut."""
        if self.side_steps > self._budget.effort.side_work:
            self._forget_changes(record)
            self._world.emit(Unseen(call.record, "forward", call.args[1:]))
            return opaque_result(call, "a call that is not followed again")
        start, self._in_side_work = self._machine.own_steps, True
        try:
            return self._watch(record, function, call, run)
        finally:
            self.side_steps += self._machine.own_steps - start
            self._in_side_work = False

    def _watch(
        self, record: _Record, function: Function, call: LiveCall, run: Callable[[], Value]
    ) -> Value:
        heap = self._world.heap
        mark = heap.mark()
        result = run()
        record.watched += 1
        changes = heap.changes_since(mark)
        record.has_effects |= bool(changes)
        # A constructor's object is another one each time.
        new = call.args[0] if call.args and function.name == "__init__" else None
        if news := [at for at in changes if at[0] is not new and at not in record.changes]:
            record.changes |= dict.fromkeys(news)
            self._world.rule_out_replay()  # a copy would not add its own objects to these
        record.hands_back &= bool(call.args) and result is call.args[0]
        return result

    def _forget_changes(self, record: _Record) -> None:
        world = self._world
        if record.changes:
            world.rule_out_replay()
        for owner, key in record.changes:
            old = owner.slots.get(key)
            if type(owner) is ModuleScope:
                world.variable(owner, str(key))  # even where it writes nothing
            if isinstance(owner, List):
                forget_items(world, owner)
            elif isinstance(owner, (Scope, Instance, Dict)) and key != Dict.IS_OPEN:
                if isinstance(old, Value) and not isinstance(old, Unknown):
                    world.heap.write(owner, key, one_of([old, Unknown("changed")], "changed"))

    def _skip(self, record: _Record, function: Function, call: LiveCall) -> Value:
        """A helper may change what it changed before, and anything in a branch that never ran."""
        if self._account:
            self._account.skipped[function.node] = self._machine.coverage.has_skipped_branch(
                function.node
            )
        self._forget_changes(record)
        escape(self._world, [owner for owner, _ in record.changes if not isinstance(owner, Scope)])
        if record.has_effects or self._machine.coverage.has_skipped_branch(function.node):
            result = call_unseen(call, function.name)
        else:
            result = opaque_result(call, "a call that is not followed again")
        return call.args[0] if record.hands_back and call.args else result

    def _call_in_other_file(
        self, record: _Record, function: Function, call: LiveCall, run: Callable[[], Value]
    ) -> Value:
        """The other file's own analysis looks at what this leaves out."""
        budget, world = self._budget, self._world
        if record.exceeded_cross_file_budget:
            return call_unseen(call, function.name, function)
        mark, guard = world.heap.mark(), world.guard
        beyond = max(budget.left - budget.effort.cross_file_call, 0)
        budget.allow(budget.left - beyond)
        self.limits_cross_file_calls = False
        try:
            return self.call(function, call, run)
        except OutOfSteps:
            if not beyond:
                raise
        finally:
            self.limits_cross_file_calls = True
            budget.allow(budget.left + beyond)
        world.heap.undo(mark)
        world.guard, record.exceeded_cross_file_budget = guard, True
        return call_unseen(call, function.name, function)
