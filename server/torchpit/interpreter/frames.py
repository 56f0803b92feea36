"""Where code runs: its file, its variables and the places to which it can jump."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from torchpit.domain.calls import Call
from torchpit.domain.heap import Value
from torchpit.domain.objects import Function, Scope
from torchpit.domain.values import NONE
from torchpit.domain.world import Region
from torchpit.source.files import Located, Site, SourceFile

if TYPE_CHECKING:
    from torchpit.interpreter.machine import Interpreter


class ModuleScope(Scope):
    """A module or package of the workspace."""

    __slots__ = ("folder", "name", "star_imports")

    def __init__(self, name: str, folder: Path | None) -> None:
        super().__init__(None)
        self.name = name
        self.folder = folder  # of a package: where its submodules are
        self.star_imports: list[Value] = []


class Deferred(Value):
    """An import that is followed when its name is first read."""

    __slots__ = ("load",)

    def __init__(self, load: Callable[[], Value]) -> None:
        self.load = load


class Target(NamedTuple):
    region: Region
    cleanups: int  # how many were pending when it began


class Frame:
    def __init__(
        self,
        machine: Interpreter,
        file: SourceFile,
        scope: Scope,
        call: Call | None = None,
        function: Function | None = None,
    ) -> None:
        self.machine, self.world = machine, machine.world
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
        return Frame(self.machine, self.file, Scope(self.scope), self.call, self.function)

    def site(self, node: Located) -> Site:
        return Site(self.file, node)

    def call_at(self, node: Located, *args: Value) -> Call:
        return Call(self.machine, Site(self.file, node), self.scope, self.call, args)

    def evaluate(self, node: ast.expr) -> Value:
        return self.machine.evaluate(self, node)

    def execute(self, body: Sequence[ast.stmt]) -> Value:
        for statement in body:
            self.machine.execute(self, statement)
        return NONE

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
