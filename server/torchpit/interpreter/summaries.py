"""Replays a call that is like an earlier one, in place of running it again.

A training script runs its model once for each pass of each loop around it, and each run does the
same with another batch. So the first is recorded, and its summary has three parts:

- a *signature*, which describes the arguments apart from their identity;
- an *environment*: the model, the globals and all else that lasts and that the call may have read;
- *effects*: its result, events, graph nodes and observations, as a template to copy.

A later call with an equal signature, in an unchanged environment, gets a copy of the effects in
which its own arguments stand. The trace is then the one that running it would give, and the same
steps are charged, so no budget ends elsewhere. Whatever would break that is not summarised: a
fault, a change to a lasting object, a backward pass, a module that is imported on the way.

Recording costs a part of a run, and a first replay more than a whole one. So only the outermost
promising call is recorded: a long one, with little state in its arguments, in loops that will run
it at least twice more. If it proves useless, the calls inside it get their turn.
"""

from __future__ import annotations

import ast
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from torchpit.engine.live_calls import LiveCall
from torchpit.engine.replay.effects import Effects, Recording
from torchpit.engine.replay.journal import NotRepeatable
from torchpit.engine.replay.signatures import Signature
from torchpit.facts.conditions import is_unusual
from torchpit.facts.events.core import Pass
from torchpit.facts.heap import Location, Value
from torchpit.facts.objects import Function, Instance
from torchpit.facts.tensors import Tensor
from torchpit.interpreter.names import give_name
from torchpit.interpreter.shortcuts import Account
from torchpit.models.kit.programs import Program
from torchpit.models.torch.nn.tree import is_module

if TYPE_CHECKING:
    from torchpit.interpreter.machine import Interpreter

_Run: TypeAlias = Callable[[], Value]

_LEAST_STEPS = 250  # a shorter call runs as quickly as it is compared and copied
_MOST_PARTS = 48  # of a signature; more state than this is hardly ever the same twice
_LEAST_PASSES = 2  # that are still to come; a single replay costs more than it saves
_MOST_MISSES = 4  # recordings of one function that failed, or that nothing has used
_MOST_SUMMARIES = 8
_MOST_CHANGING = 24


class _Summary(NamedTuple):
    effects: Effects
    steps: int
    account: Account
    is_of_later_pass: bool  # in which fewer things are faults


class _History:
    """Of one function's calls; a module's method has one for each module."""

    __slots__ = ("changing", "summaries")

    def __init__(self) -> None:
        self.summaries: list[_Summary] = []
        self.changing: tuple[Location, ...] = ()


class Summaries:
    def __init__(self, machine: Interpreter) -> None:
        self._machine, self._world = machine, machine.world
        self._histories: defaultdict[tuple[ast.AST, Value | None], _History] = defaultdict(_History)
        self._costs: dict[ast.AST, int] = {}  # the most steps that a call has taken
        self._misses: Counter[ast.AST] = Counter()  # on all modules, as layers are much alike
        # How many loops are around the running model. Its own run another layer in each pass.
        self._outer_loops: int | None = None

    def call(self, function: Function, call: LiveCall, run: _Run) -> Value:
        """Of a function inside a loop."""
        machine, world, node = self._machine, self._world, function.node
        if not self._may_reuse():
            return run()
        steps, training_events = machine.own_steps, world.training_events
        cost = self._costs.get(node)
        is_promising = function.name == "forward" if cost is None else cost >= _LEAST_STEPS
        outer_loops = self._outer_loops
        if outer_loops is None and function.name == "forward":
            self._outer_loops = len(world.passes)
        try:
            result = self._reuse_or_record(function, call, run) if is_promising else run()
        finally:
            self._outer_loops = outer_loops
        if world.training_events > training_events or function.name == "__init__":
            self._costs[node] = -1
        elif cost != -1:
            self._costs[node] = max(cost or 0, machine.own_steps - steps)
        return result

    def _reuse_or_record(self, function: Function, call: LiveCall, run: _Run) -> Value:
        world, node, receiver = self._world, function.node, call.argument(0)
        history = self._histories[node, receiver if is_module(receiver) else None]
        to_come = _passes_to_come(world.passes[: self._outer_loops])
        is_hopeful = to_come >= _LEAST_PASSES and self._misses[node] < _MOST_MISSES
        records = is_hopeful and world.journal is None
        if not records and not history.summaries:
            return run()
        try:
            inputs = self._signature(function, call, history)
        except NotRepeatable:
            self._misses[node] = _MOST_MISSES
            return run()
        for summary in reversed(history.summaries):
            if self._fits(summary, inputs):
                # The first replay costs more than a run, so it must be likely that others follow.
                if to_come and not summary.effects.is_prepared:
                    self._prepare(node, summary, history)
                if not summary.effects.is_prepared:
                    return run()
                self._misses[node] = 0
                return self._replay(summary, inputs)
        self._misses[node] += records
        return self._record(history, inputs, run) if records else run()

    def _prepare(self, node: ast.AST, summary: _Summary, history: _History) -> None:
        try:
            summary.effects.prepare(self._world)
        except NotRepeatable:
            history.summaries.remove(summary)
            self._misses[node] = _MOST_MISSES

    def _may_reuse(self) -> bool:
        """A crash or a recording gives facts to one call in particular."""
        machine, world = self._machine, self._world
        is_steered = machine.chain or machine.recorded or machine.shortcuts.limits_cross_file_calls
        is_apart = world.is_hypothetical or world.import_journal
        return machine.budget.effort.reuses and not is_steered and not is_apart

    def _signature(self, function: Function, call: LiveCall, history: _History) -> Signature:
        world, listed = self._world, function.node.args
        if not isinstance(function.site.file, Program):  # the call would do this first
            for parameter, value in zip(listed.posonlyargs + listed.args, call.args, strict=False):
                if type(value) is Tensor:
                    give_name(value, parameter.arg)
        arguments = call.args, call.kwargs, call.rest, call.has_unknown_args
        given = function, call.record, arguments, world.modes.slots
        inputs = Signature(world, *given, changing=history.changing, most_parts=_MOST_PARTS)
        inputs.key += world.entry, world.picks.assumed, len(world.picks.made), world.is_handled
        inputs.key += world.is_timed, world.has_configs, is_unusual(world.guard)
        inputs.key += world.returns is None, self._machine.shortcuts.stage
        return inputs

    def _is_later_pass(self) -> bool:
        return any(one.index for one in self._world.passes)

    def _fits(self, summary: _Summary, inputs: Signature) -> bool:
        return (
            summary.effects.hold_for(self._world, inputs)
            and summary.steps <= self._machine.budget.left
            and self._machine.shortcuts.can_repeat(summary.account)
            and (not summary.is_of_later_pass or self._is_later_pass())
        )

    def _replay(self, summary: _Summary, inputs: Signature) -> Value:
        machine = self._machine
        result, (own, defined, instances) = summary.effects.repeat(self._world, inputs)
        machine.definitions += own
        machine.defined += defined
        machine.instances.update(instances)
        machine.shortcuts.repeat(summary.account)
        machine.budget.spend(summary.steps)
        return result

    def _record(self, history: _History, inputs: Signature, run: _Run) -> Value:
        machine, world = self._machine, self._world
        spent, instances = machine.budget.spent, dict(machine.instances)
        own, defined = len(machine.definitions), len(machine.defined)
        unchanging = self._one_time_work()
        recording = Recording(world, inputs)
        try:
            with machine.shortcuts.keeping_account() as account:
                result = run()
        finally:
            recording.close()
        steps = machine.budget.spent - spent
        kept = [at for at in recording.changed_elsewhere if isinstance(at[0], Instance)]
        if kept and len(kept) + len(history.changing) <= _MOST_CHANGING:
            history.changing += tuple(kept)
        elif steps >= _LEAST_STEPS and unchanging == self._one_time_work():
            built = [
                pair for pair in machine.instances.items() if instances.get(pair[0]) != pair[1]
            ]
            with suppress(NotRepeatable):
                more = machine.definitions[own:], machine.defined[defined:], built
                effects = Effects(recording, result, more)
                history.summaries.append(_Summary(effects, steps, account, self._is_later_pass()))
                del history.summaries[:-_MOST_SUMMARIES]
        return result

    def _one_time_work(self) -> object:
        machine, world = self._machine, self._world
        loaded = len(machine.importer.files), len(machine.programs), len(machine.configs.read)
        return loaded, len(world.picks.made), world.is_timed, world.has_configs


def _passes_to_come(passes: tuple[Pass, ...]) -> int:
    """Of the innermost loop, if each loop has a first and a later pass."""
    count = 0
    for one in passes:
        count = count if one.count == 1 else 2 * count + (one.index == 0)
    return count
