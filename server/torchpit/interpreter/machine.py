"""The interpreter's state, and the doors through which its parts and the library reach it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from torchpit.engine.closures import Closures
from torchpit.engine.config_files import ConfigFiles
from torchpit.engine.live_calls import LiveCall
from torchpit.engine.world import World
from torchpit.facts.conditions import Truth
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Function, Instance, ModuleScope
from torchpit.facts.sequences import Items
from torchpit.facts.tracebacks import RecordedTensor, Traceback
from torchpit.interpreter import (
    attributes,
    calls,
    comparisons,
    expressions,
    iteration,
    operators,
    programs,
    statements,
)
from torchpit.interpreter.budget import Budget
from torchpit.interpreter.call_chain import CallChain
from torchpit.interpreter.coverage import Coverage
from torchpit.interpreter.frames import Sites
from torchpit.interpreter.imports import Importer
from torchpit.interpreter.name_uses import Uses
from torchpit.interpreter.shortcuts import Shortcuts
from torchpit.interpreter.summaries import Summaries
from torchpit.source.files import SourceFile
from torchpit.source.snapshot import Snapshot

A = TypeVar("A")
T = TypeVar("T")


class Interpreter:
    expression_handlers = expressions.HANDLERS
    statement_handlers = statements.HANDLERS

    def __init__(
        self,
        snapshot: Snapshot,
        entry: SourceFile,
        budget: Budget,
        crash: Traceback | None = None,
        arguments: tuple[str, ...] = (),
    ) -> None:
        self.importer: Importer = Importer(self, snapshot, entry)
        self.world = World(budget.spend, Closures(self.importer.follow), crash)
        self.chain = crash and CallChain(self, crash.lines)
        self.recorded: dict[tuple[Path, int, str], RecordedTensor] = {}  # by an inspected run
        self.entry_file = entry
        self.budget = budget
        self._configs = ConfigFiles(snapshot, self.importer.finder.answers, entry, arguments)
        self.sites: dict[SourceFile, Sites] = {}
        self.size_bindings: dict[tuple[ast.AST | None, str], list[ast.Name]] = {}
        self.programs: dict[SourceFile, ModuleScope] = {}  # that describe libraries
        self.uses = Uses()
        self.shortcuts = Shortcuts(self)
        self.summaries = Summaries(self)
        self.cleanups: list[Callable[[], object]] = []
        self.running: list[tuple[Function, Value | None]] = []  # each with its first argument
        self.defined: list[Function | Class] = []  # in any file
        # What entry points need: what the entry file defines, and which parts of it ran.
        self.definitions: list[Function | Class] = []
        self.instances: dict[Class, Instance] = {}
        self.coverage = Coverage()

    @property
    def configs(self) -> ConfigFiles:
        self.world.rule_out_snapshot()  # they are found from the script, and its arguments count
        return self._configs

    def ask_configs(self, question: Callable[[ConfigFiles, A], T], given: A) -> T:
        """For a method that changes nothing, so that a snapshot can check its answer."""
        answer = question(self._configs, given)
        if self.world.import_journal:
            self.world.import_journal.config_answers[question, given] = answer
        return answer

    @property
    def own_steps(self) -> int:
        """The steps so far, without those of the modules that were imported on the way."""
        return self.budget.spent - self.importer.steps

    def close(self) -> None:
        """Its parts refer to each other, and would keep the run until the cycle collector came."""
        for part in (self.importer, self.world.closures, self.world, self):
            vars(part).clear()

    @contextmanager
    def cleaning_up(self, cleanup: Callable[[], object]) -> Iterator[None]:
        """A jump out of the block runs `cleanup` first."""
        before, self.cleanups = self.cleanups, [*self.cleanups, cleanup]
        try:
            yield
        finally:
            self.cleanups = before

    def invoke(self, callee: Value, call: LiveCall) -> Value:
        self.budget.spent += 1
        if self.budget.spent > self.budget.checkpoint:
            self.budget.check()
        if self.world.picks.may_add:
            used = calls.values_at_work(callee, call)
            return self.world.picks.using(used, lambda: calls.invoke(self, callee, call))
        return calls.invoke(self, callee, call)

    def attribute(self, owner: Value, name: str, call: LiveCall) -> Value:
        return attributes.read(self, owner, name, call)

    def has_attribute(self, owner: Value, name: str, call: LiveCall) -> Truth:
        return attributes.exists(self, owner, name, call)

    def set_attribute(self, owner: Value, name: str, value: Value, call: LiveCall) -> None:
        attributes.write(self, owner, name, value, call)

    def item(self, owner: Value, index: Value, call: LiveCall) -> Value:
        return operators.item(owner, index, call)

    def operate(self, operator: str, left: Value, right: Value, call: LiveCall) -> Value:
        if operator in comparisons.OPERATORS:
            return comparisons.compare(operator, left, right, call)
        return operators.binary(operator, left, right, call)

    def truth(self, value: Value, call: LiveCall) -> Truth:
        return comparisons.truth(value, call)

    def items(self, iterable: Value, call: LiveCall) -> Items:
        return iteration.items(self, iterable, call)

    def for_each(self, iterable: Value, body: Callable[[Value], None], call: LiveCall) -> None:
        iteration.for_each(self, iterable, body, call)

    def imported(self, dotted: str, call: LiveCall) -> Value:
        """What a name such as `models.cnn.Net` stands for."""
        first, *rest = dotted.split(".")
        found = self.importer.top_module(first)
        for name in rest:
            found = self.attribute(found, name, call)
        return found

    def run_program(self, file: SourceFile, name: str, call: LiveCall) -> Value:
        self.world.rule_out_snapshot()
        return programs.run_program(self, file, name, call)

    def module_at(self, path: Path) -> ModuleScope | None:
        return self.importer.run_file(path)
