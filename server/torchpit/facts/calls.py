"""A call with its arguments, and what the library may ask of the interpreter."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Protocol

from torchpit.facts.conditions import Truth
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance, Scope
from torchpit.facts.sequences import Items
from torchpit.source.files import Site

if TYPE_CHECKING:
    from torchpit.engine.world import World


class Machine(Protocol):
    """Python's own operations. Each takes the call on whose behalf it runs."""

    world: World

    def invoke(self, callee: Value, call: Call) -> Value: ...
    def attribute(self, owner: Value, name: str, call: Call) -> Value: ...
    def has_attribute(self, owner: Value, name: str, call: Call) -> Truth: ...
    def set_attribute(self, owner: Value, name: str, value: Value, call: Call) -> None: ...
    def item(self, owner: Value, index: Value, call: Call) -> Value: ...
    def operate(self, operator: str, left: Value, right: Value, call: Call) -> Value: ...
    def truth(self, value: Value, call: Call) -> Truth: ...
    def items(self, iterable: Value, call: Call) -> Items: ...
    def for_each(self, iterable: Value, body: Callable[[Value], None], call: Call) -> None: ...


class Call:
    """A call, an operator or a subscript, as it ran once."""

    __slots__ = (
        "args",
        "has_unknown_args",
        "kwargs",
        "machine",
        "module",
        "parent",
        "rest",
        "scope",
        "site",
        "world",
        "written",
    )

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
        self.parent = parent  # the call inside which this one runs
        self.args = tuple(args)
        self.kwargs = kwargs or {}
        self.has_unknown_args = False  # `*` or `**` passed something that cannot be listed
        self.rest: Items = ()  # what `*` passed after `args`
        self.written: Sequence[tuple[Site, Value]] = ()  # each argument's expression
        self.module: Instance | None = None  # the layer that makes this call, or is called

    def with_args(self, *args: Value, **kwargs: Value) -> Call:
        """A call that the library makes at the same place, on behalf of this one."""
        inner = Call(self.machine, self.site, self.scope, self, args, kwargs)
        inner.module = self.module
        return inner

    def forwarded(self, *args: Value) -> Call:
        """This call with other positional arguments."""
        twin = Call(self.machine, self.site, self.scope, self.parent, args, self.kwargs)
        twin.has_unknown_args, twin.written = self.has_unknown_args, self.written
        twin.rest, twin.module = self.rest, self.module
        return twin

    def run(self, callee: Value, /, *args: Value, **kwargs: Value) -> Value:
        return self.machine.invoke(callee, self.with_args(*args, **kwargs))

    def run_method(self, owner: Value, name: str, /, *args: Value, **kwargs: Value) -> Value:
        return self.run(self.machine.attribute(owner, name, self), *args, **kwargs)

    def sites(self) -> list[Site]:
        """Where this call and those around it are written, innermost first."""
        return list(dict.fromkeys(call.site for call in self.stack()))

    def stack(self) -> Iterator[Call]:
        """This call and those around it, innermost first."""
        call: Call | None = self
        while call is not None:
            yield call
            call = call.parent
