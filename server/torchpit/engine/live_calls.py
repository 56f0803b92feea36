"""A call while it runs, and what a model may ask of the interpreter through it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, TypeAlias, TypeVar

from torchpit.engine.config_files import ConfigFiles
from torchpit.engine.world import World
from torchpit.facts.autograd_graph import Node
from torchpit.facts.calls import Call
from torchpit.facts.conditions import Truth
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance, ModuleScope, Scope
from torchpit.facts.sequences import Items
from torchpit.facts.values import NONE
from torchpit.source.files import Site, SourceFile

A = TypeVar("A")
T = TypeVar("T")
Handler: TypeAlias = Callable[["LiveCall"], Value]


class Imports(Protocol):
    """What a program can ask of the import system while it runs."""

    def import_module(self, call: LiveCall, dotted: str, package: str | None) -> Value: ...
    def search_too(self, file: SourceFile, ending: str, *, is_first: bool) -> None: ...
    def may_import_neighbours(self, file: SourceFile) -> None: ...
    def run_modules_naming(self, name: str, until: Callable[[], bool]) -> None: ...


class Machine(Protocol):
    """Python's own operations. Each takes the call on whose behalf it runs."""

    world: World

    @property
    def configs(self) -> ConfigFiles: ...
    @property
    def importer(self) -> Imports: ...
    def invoke(self, callee: Value, call: LiveCall) -> Value: ...
    def attribute(self, owner: Value, name: str, call: LiveCall) -> Value: ...
    def has_attribute(self, owner: Value, name: str, call: LiveCall) -> Truth: ...
    def set_attribute(self, owner: Value, name: str, value: Value, call: LiveCall) -> None: ...
    def item(self, owner: Value, index: Value, call: LiveCall) -> Value: ...
    def operate(self, operator: str, left: Value, right: Value, call: LiveCall) -> Value: ...
    def truth(self, value: Value, call: LiveCall) -> Truth: ...
    def items(self, iterable: Value, call: LiveCall) -> Items: ...
    def imported(self, dotted: str, call: LiveCall) -> Value: ...
    def run_program(self, file: SourceFile, name: str, call: LiveCall) -> Value: ...
    def ask_configs(self, question: Callable[[ConfigFiles, A], T], given: A) -> T: ...
    def module_at(self, path: Path) -> ModuleScope | None: ...
    def for_each(self, iterable: Value, body: Callable[[Value], None], call: LiveCall) -> None: ...


class LiveCall:
    """The fields of a `Call`, with the means to run more code. No value or event may hold one."""

    __slots__ = ("_record", "machine", "world", *Call.__slots__)

    def __init__(
        self,
        machine: Machine,
        site: Site,
        scope: Scope,
        parent: Call | None,
        args: Sequence[Value] = (),
        kwargs: dict[str, Value] | None = None,
    ) -> None:
        self.machine, self.world, self.site, self.scope = machine, machine.world, site, scope
        self.parent = parent
        self.args = tuple(args)
        self.kwargs = kwargs or {}
        self.has_unknown_args = False
        self.rest: Items = ()
        self.written: Sequence[tuple[Site, Value]] = ()
        self.module: Instance | None = None
        self._record: Call | None = None

    @property
    def record(self) -> Call:
        """What the trace keeps. It is made at its first use, so set every field before that."""
        if self._record is None:
            self._record = Call(
                self.site,
                self.scope,
                self.parent,
                self.args,
                self.kwargs,
                self.has_unknown_args,
                self.rest,
                self.written,
                self.module,
            )
        return self._record

    def argument(self, position: int, keyword: str = "", default: Value = NONE) -> Value:
        return (
            self.args[position] if position < len(self.args) else self.kwargs.get(keyword, default)
        )

    def as_maker_of(self, instance: Instance) -> LiveCall:
        """The call that made it, to do more in that call's name; this one if none is known."""
        if (made := instance.made_by) is None:
            return self
        call = LiveCall(self.machine, made.site, made.scope, made.parent)
        call.args, call.kwargs, call.written = made.args, made.kwargs, made.written
        call.has_unknown_args, call.rest = made.has_unknown_args, made.rest
        call.module, call._record = made.module, made
        return call

    def with_args(self, *args: Value, **kwargs: Value) -> LiveCall:
        """A call that the library makes at the same place, on behalf of this one."""
        inner = LiveCall(self.machine, self.site, self.scope, self.record, args, kwargs)
        inner.module = self.module
        return inner

    def forwarded(self, *args: Value) -> LiveCall:
        """This call with other positional arguments."""
        twin = LiveCall(self.machine, self.site, self.scope, self.parent, args, self.kwargs)
        twin.has_unknown_args, twin.written = self.has_unknown_args, self.written
        twin.rest, twin.module = self.rest, self.module
        return twin

    def run(self, callee: Value, /, *args: Value, **kwargs: Value) -> Value:
        return self.machine.invoke(callee, self.with_args(*args, **kwargs))

    def run_method(self, owner: Value, name: str, /, *args: Value, **kwargs: Value) -> Value:
        return self.run(self.machine.attribute(owner, name, self), *args, **kwargs)

    def new_node(self, op: str, inputs: Sequence[Node] = ()) -> Node:
        return self.world.note_op(Node(op, self.record, inputs))
