"""The code behind the values that a run makes, such as a generator or a `functools.partial`.

That code closes over live calls, and through them over the whole interpreter. So it is kept here,
by its value, and not in the value: this table ends with the run, and the values stay in the trace.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from torchpit.facts.heap import Value
from torchpit.facts.objects import Deferred, Native
from torchpit.facts.values import Lazy, Unknown

if TYPE_CHECKING:
    from torchpit.engine.live_calls import Handler

ForEach: TypeAlias = Callable[[Callable[[Value], None]], None]


class Closures:
    def __init__(self, follow_import: Callable[[Deferred], Value]) -> None:
        self.follow_import = follow_import
        self.handlers: dict[Native, Handler] = {}
        self.for_each: dict[Lazy, ForEach] = {}
        # Each describes an element better than `member` can. Its argument: the element is no row.
        self.make_part: dict[Unknown, Callable[[bool], Unknown]] = {}

    def tables(self) -> tuple[dict[Any, Any], ...]:
        return self.handlers, self.for_each, self.make_part

    def native(
        self, name: str, handler: Handler, *, binds: bool = False, holds: tuple[Value, ...] = ()
    ) -> Native:
        native = Native(name, binds=binds, holds=holds)
        self.handlers[native] = handler
        return native

    def lazy(self, for_each: ForEach, *holds: Value) -> Lazy:
        lazy = Lazy(holds)
        self.for_each[lazy] = for_each
        return lazy
