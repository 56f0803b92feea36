"""Follows a traceback's calls where the source alone does not say what is called.

Two frames in a row say that a call on the first one's line led to the second one's function. If
that call is out of sight, there are two cases:

- It called the function itself, as `model(x)` does on a model from a registry. The function takes
  the place of the unknown callee, and gets the real arguments.
- A library called it, as with `trainer.fit(model)` or a `main()` under Hydra. The function runs
  there with unknown arguments, on the object that the library was given.
"""

from __future__ import annotations

import ast
from itertools import pairwise
from typing import TYPE_CHECKING

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.events.core import Entry
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Bound, Class, Descriptor, Function, Instance, Native
from torchpit.facts.tracebacks import TracebackLine
from torchpit.facts.values import NONE, External, Unknown
from torchpit.interpreter.symbolic_arguments import build_symbolic_instance, with_unknown_arguments
from torchpit.models.kit.classes import OPAQUE_MODULE, TENSOR
from torchpit.source.files import Site

if TYPE_CHECKING:
    from torchpit.interpreter.machine import Interpreter

_CALLED_WITH_THE_OBJECT = ("forward", "__call__")


class CallChain:
    def __init__(self, machine: Interpreter, lines: tuple[TracebackLine, ...]) -> None:
        self._machine, self._lines = machine, lines
        self._functions: dict[TracebackLine, Function] = {}
        self._instances: dict[tuple[Entry, Class], Instance] = {}

    def note_defined(self, function: Function) -> None:
        """An inner function is defined after the one around it, and takes its place."""
        self._functions.update({line: function for line in self._lines if _is_of(line, function)})

    def has_run(self, function: Function) -> bool:
        return any(_is_of(line, function) for line in self._lines)

    def invoke(self, callee: Value, call: LiveCall) -> Value:
        machine, known = self._machine, call.world.resolve(callee)
        if _is_out_of_sight(known):
            for caller, line in pairwise(self._lines):
                function = self._function_at(line) if caller.is_in(call.site) else None
                if function is None or any(function is one for one, _ in machine.running):
                    continue
                if not line.is_direct:
                    self._call_back(function, known, call)
                elif not isinstance(known, External) and _is_the_call(caller, call.site, function):
                    return machine.invoke(self._callee(function, known, call), call)
        return machine.invoke(callee, call)

    def _function_at(self, line: TracebackLine) -> Function | None:
        if line not in self._functions:
            self._machine.importer.run_file(line.path)
        return self._functions.get(line)

    def _callee(self, function: Function, unknown: Value, call: LiveCall) -> Value:
        if function.owner is None:
            return function.decorated if isinstance(function.decorated, Native) else function
        if function.name == "__init__":
            return function.owner
        instance = _given_instance(function.owner, _within(unknown)) or self._built(
            function.owner, call
        )
        if function.name in _CALLED_WITH_THE_OBJECT and call.site.callee != function.name:
            return instance
        return self._machine.attribute(instance, function.name, call)

    def _built(self, cls: Class, call: LiveCall) -> Instance:
        """An object that was made out of sight, once for all its calls."""
        key = call.world.entry, cls
        if key not in self._instances:
            made = LiveCall(call.machine, cls.site or call.site, call.scope, None)
            with call.world.heap.permanently():
                self._instances[key] = instance = Instance(cls, made.record)
                build_symbolic_instance(instance, cls.find("__init__"), made, are_inputs=False)
        return self._instances[key]

    def _call_back(self, function: Function, library: Value, call: LiveCall) -> None:
        given = _within(library, *call.args, *call.kwargs.values())
        instance = function.owner and _given_instance(function.owner, given)

        def run(_: Value) -> None:
            inner = with_unknown_arguments(call, function, [instance] if instance else [], False)
            inner.written = ()
            self._machine.invoke(function, inner)

        if instance and not isinstance(function.decorated, Descriptor):
            # What it keeps on its object is still there at the next step.
            self._machine.for_each(Unknown("a library's steps"), run, call)
        elif function in given and function.owner is None:
            run(NONE)


def _is_of(line: TracebackLine, function: Function) -> bool:
    return line.function in ("", function.name) and line.is_in(function.site)


def _is_out_of_sight(callee: Value) -> bool:
    is_opaque = isinstance(callee, Instance) and callee.cls is OPAQUE_MODULE
    return is_opaque or isinstance(callee, (Unknown, External))


def _within(*values: Value) -> list[Value]:
    """The values, and what the calls out of sight that made them were given."""
    found = list(values)
    for value in found:
        parts: tuple[Value, ...] = ()
        if isinstance(value, Bound):
            parts = (value.receiver,)
        elif isinstance(value, Unknown):
            parts = (*value.wraps, *(value.member_of or ())[:1])
        found += [part for part in parts if not any(part is other for other in found)]
    return found


def _given_instance(cls: Class, given: list[Value]) -> Instance | None:
    return next((one for one in given if isinstance(one, Instance) and cls in one.cls.mro), None)


def _is_the_call(caller: TracebackLine, site: Site, function: Function) -> bool:
    """Whether no other call on its line can be the one that led to the function."""
    if caller.end is not None and site.span.end.line == caller.line:
        return site.span.end.column == caller.end
    signature = function.node.args
    most = len(signature.posonlyargs + signature.args) - (function.owner is not None)

    def fits(node: ast.Call) -> bool:
        name = getattr(node.func, "attr", "")
        if name != function.name and TENSOR.find(name) is not ABSENT:
            return False
        has_enough = len(node.args) + len(node.keywords) >= most - len(signature.defaults)
        return has_enough and (len(node.args) <= most or signature.vararg is not None)

    calls = list(site.file.calls_over(caller.line))
    return (list(filter(fits, calls)) if calls[1:] else calls) == [site.node]
