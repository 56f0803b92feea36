"""Where code runs: its file, its variables and the places to which it can jump."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from torchpit.engine.live_calls import LiveCall
from torchpit.engine.observations import UNOBSERVED, note, observe, observe_read
from torchpit.engine.world import Region
from torchpit.facts.calls import Call
from torchpit.facts.heap import Value
from torchpit.facts.objects import Function, Instance, ModuleScope, Scope
from torchpit.facts.values import NONE, Integer, Unknown
from torchpit.source.files import Located, Site, SourceFile

if TYPE_CHECKING:
    from torchpit.interpreter.machine import Interpreter


class Target(NamedTuple):
    region: Region
    cleanups: int  # how many were pending when it began


class Sites(dict[Located, Site]):
    """The sites of one file, each made once."""

    def __init__(self, file: SourceFile) -> None:
        self._file = file

    def __missing__(self, node: Located) -> Site:
        site = self[node] = tuple.__new__(Site, (self._file, node))  # twice as quick as `Site()`
        return site


class Frame:
    __slots__ = (
        "_budget",
        "_handlers",
        "_sites",
        "annotated",
        "call",
        "closure",
        "file",
        "function",
        "functions",
        "machine",
        "on_break",
        "on_continue",
        "on_return",
        "on_yield",
        "outer_names",
        "scope",
        "world",
    )
    is_program = False  # that describes a library; see `programs.py`

    def __init__(
        self,
        machine: Interpreter,
        file: SourceFile,
        scope: Scope,
        call: Call | None = None,
        function: Function | None = None,
    ) -> None:
        self.machine, self.world, self._budget = machine, machine.world, machine.budget
        self._handlers = machine.expression_handlers
        if file not in machine.sites:
            machine.sites[file] = Sites(file)
        self._sites = machine.sites[file]
        self.file, self.scope, self.call, self.function = file, scope, call, function
        self.closure = scope  # what a function defined here sees: a class body is not part of it
        self.outer_names: dict[str, Scope] = {}  # declared `global` or `nonlocal`
        self.on_return: Target | None = None
        self.on_break: Target | None = None
        self.on_continue: Target | None = None
        self.on_yield: Callable[[Value], None] | None = None
        # What a class body declares.
        self.annotated: list[str] = []
        self.functions: list[Function] = []

    @property
    def module(self) -> ModuleScope:
        scope = self.scope
        while scope.parent is not None:
            scope = scope.parent
        assert isinstance(scope, ModuleScope)
        return scope

    def nested(self) -> Frame:
        """A frame with variables of its own, for a comprehension or a class body."""
        return type(self)(self.machine, self.file, Scope(self.scope), self.call, self.function)

    def site(self, node: Located) -> Site:
        return self._sites[node]

    def call_at(self, node: Located, *args: Value) -> LiveCall:
        return LiveCall(self.machine, self._sites[node], self.scope, self.call, args)

    def as_value(self, function: Function) -> Value:
        """What a `def` or a lambda gives."""
        return function

    def evaluate(self, node: ast.expr) -> Value:
        budget = self._budget  # `spend`, without the call
        budget.spent += 1
        if budget.spent > budget.checkpoint:
            budget.check()
        handler = self._handlers.get(type(node))
        return Unknown("syntax that is not followed") if handler is None else handler(self, node)

    def execute(self, body: Sequence[ast.stmt]) -> Value:
        handlers, budget = self.machine.statement_handlers, self._budget
        for statement in body:
            budget.spent += 1
            if budget.spent > budget.checkpoint:
                budget.check()
            if (handler := handlers.get(type(statement))) is not None:
                handler(self, statement)
        return NONE

    def observe(self, node: Located, value: Value, read_from: Value | None = None) -> None:
        """Records what a name or an attribute holds."""
        if type(value) not in UNOBSERVED:
            world, site = self.world, self._sites[node]
            if read_from is not None and type(value) is not Instance and world.passes:
                if world.backwards or world.journal:
                    observe_read(world, site, read_from, value)
            observe(world, site, value)
        elif type(value) is Integer and value.origin and not value.origin.operands:
            note(self.world, self.world.observations.settings, self._sites[node], value)

    def target(self, region: Region) -> Target:
        return Target(region, len(self.machine.cleanups))

    def jump(self, target: Target, value: Value = NONE) -> NoReturn:
        """Runs the `finally` blocks and `with` exits on the way, then leaves."""
        pending = self.machine.cleanups
        try:
            for depth in reversed(range(target.cleanups, len(pending))):
                self.machine.cleanups = pending[:depth]
                pending[depth]()
        finally:
            self.machine.cleanups = pending
        self.world.leave(target.region, value)
