"""Runs a file: first as `__main__`, then each function that this did not fully reach."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from torchpit.domain.calls import Call
from torchpit.domain.events import Entry
from torchpit.domain.heap import ABSENT, Value
from torchpit.domain.objects import Class, Descriptor, Function, Instance, Native
from torchpit.domain.runs import Run
from torchpit.domain.sequences import unknown_items
from torchpit.domain.tensors import Tensor
from torchpit.domain.values import NONE, TRUE, Const, Lazy, Unknown, setting
from torchpit.domain.world import PathEnds
from torchpit.interpreter.budget import MAIN_STEPS, Budget, OutOfSteps
from torchpit.interpreter.frames import Frame
from torchpit.interpreter.imports import new_module
from torchpit.interpreter.machine import Interpreter
from torchpit.library.nn.building import note_built
from torchpit.library.nn.module import move
from torchpit.library.nn.tree import is_module
from torchpit.library.ops.casts import Destination
from torchpit.library.registry import load_core
from torchpit.source.files import Site, SourceFile
from torchpit.source.snapshot import Snapshot


def interpret(snapshot: Snapshot, file: SourceFile, should_stop: Callable[[], bool]) -> Run:
    """Raises `Cancelled`."""
    load_core()
    machine = Interpreter(snapshot, file, Budget(should_stop))
    entries = _Entries(machine, file)
    module = Frame(machine, file, new_module("__main__", file.path))
    entries.attempt(MAIN_STEPS, lambda: _run_top_level(module))
    called_from_main = frozenset(machine.called)
    entries.main_instances = dict(machine.instances)
    entries.run_unreached(0)
    return Run(
        file,
        tuple(machine.importer.files),
        tuple(machine.importer.missed),
        machine.world.events,
        machine.world.escapes,
        machine.observations,
        called_from_main,
        frozenset(entries.cut_short),
    )


def _run_top_level(module: Frame) -> None:
    for statements in module.file.parts:
        with suppress(PathEnds):  # a notebook goes on after a cell that raises
            module.execute(statements)


class _Entries:
    def __init__(self, machine: Interpreter, file: SourceFile) -> None:
        self._machine, self._world, self._file = machine, machine.world, file
        self._tried: set[ast.AST] = set()
        self._set_after_construction = cache(_set_after_construction)  # each method asks again
        self._mentions = Counter(re.findall(r"(?<!super\()\b[^\W\d]\w*", file.text))
        self.main_instances: dict[Class, Instance] = {}
        self.cut_short: set[Entry] = set()

    def attempt(self, steps: int, run: Callable[[], object]) -> None:
        self._machine.budget.allow(steps)
        try:
            with suppress(PathEnds):
                run()
        except (OutOfSteps, RecursionError):
            self.cut_short.add(self._world.entry)

    def run_unreached(self, start: int) -> None:
        """Functions that nothing mentions go first, as they may reach the others."""
        functions = [d for d in self._machine.definitions[start:] if isinstance(d, Function)]
        for function in sorted(functions, key=self._is_mentioned):
            node = function.node
            skipped = self._machine.skipped.get(node, set()) - self._machine.reached
            if node not in self._tried and (node not in self._machine.reached or skipped):
                self._tried.add(node)
                self._run_function(function)

    def _is_mentioned(self, function: Function) -> bool:
        """Whether the file may call it in some way that was not followed."""
        if function.owner is not None and self._mentions[function.owner.name] > 1:
            return True
        is_called_implicitly = function.name == "forward" or function.name.startswith("__")
        return not is_called_implicitly and self._mentions[function.name] != 1

    def _run_function(self, function: Function) -> None:
        machine, world = self._machine, self._world
        defined = len(machine.definitions)
        site = Site(self._file, function.node)
        call = Call(machine, site, function.closure, None)
        with world.separate_run(Entry(site)):
            # Whatever the script switched off is not this function's doing.
            world.heap.write(world.modes, "grad", TRUE)
            self.attempt(machine.budget.steps_for_a_function(), lambda: self._call(function, call))
            self.run_unreached(defined)

    def _call(self, function: Function, call: Call) -> None:
        owner, decorated = function.owner, function.decorated
        kind = decorated.kind if isinstance(decorated, Descriptor) else None
        receiver: list[Value] = []
        if owner is not None and kind != "staticmethod":
            if function.name == "__init__":
                receiver = [Instance(owner, call)]
            else:
                receiver = [owner if kind == "classmethod" else self._instance(owner, call)]
                self._forget_placement(receiver[0], call)
        # A decorator such as `no_grad` is part of the function.
        is_wrapped = isinstance(decorated, Native) and function in decorated.holds
        if isinstance(decorated, Unknown):
            self._world.heap.write(
                self._world.modes, "grad", Unknown("an unknown decorator's mode")
            )
        has_outside_caller = not self._is_mentioned(function) and not isinstance(decorated, Unknown)
        inner = _with_unknown_arguments(call, function, receiver, has_outside_caller)
        result = self._machine.invoke(decorated if is_wrapped and decorated else function, inner)
        if isinstance(result, Lazy):
            self._machine.items(result, call)

    def _forget_placement(self, module: Value, call: Call) -> None:
        """A caller or a framework that is out of sight may have moved the module."""
        if isinstance(module, Instance) and is_module(module):
            if module.cls.has_unknown_base or self.main_instances.get(module.cls) is not module:
                move(call, module, Destination(changes_device=True))

    def _instance(self, cls: Class, call: Call) -> Instance:
        """One that the script built, or else one built from unknown arguments."""
        if cls in self.main_instances:
            return self.main_instances[cls]
        instance = Instance(cls, call)
        initialiser = cls.find("__init__")
        with suppress(PathEnds):
            if isinstance(initialiser, Function):
                self._machine.invoke(
                    initialiser, _with_unknown_arguments(call, initialiser, [instance], False)
                )
            elif initialiser is not ABSENT:
                inner = call.forwarded(instance)
                inner.has_unknown_args = True
                self._machine.invoke(initialiser, inner)
        note_built(call, instance, is_symbolic=True)
        # Its other methods, and its users, may have run in any order.
        replaced = self._set_after_construction(cls)
        for name, value in instance.attributes():
            is_placeholder = (
                isinstance(value, Tensor) and not value.is_parameter and name in replaced
            )
            if name == "training" or value == NONE or is_placeholder:
                self._world.heap.write(instance, name, Unknown("state that other methods set"))
        self._world.heap.write(instance, Instance.IS_OPEN, TRUE)
        return instance


def _set_after_construction(cls: Class) -> set[str]:
    """The attributes that a method other than `__init__` assigns."""
    methods = (
        statement
        for base in cls.mro
        if base.site is not None and isinstance(base.site.node, ast.ClassDef)
        for statement in base.site.node.body
        if isinstance(statement, ast.FunctionDef) and statement.name != "__init__"
    )
    return {
        node.attr
        for method in methods
        for node in ast.walk(method)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    }


def _with_unknown_arguments(
    call: Call, function: Function, receiver: list[Value], are_inputs: bool
) -> Call:
    """A parameter's default is what usually comes, and never switches a branch off."""

    def argument(name: str) -> Value:
        default = function.defaults.get(name)
        if isinstance(default, Const):
            value = setting(f"{name}=", default)
            if isinstance(value, Unknown):
                value.is_input = are_inputs and default == NONE
            return value
        if isinstance(default, (Class, Function, Native)):
            return default
        return Unknown("a parameter whose caller is not known", is_input=are_inputs)

    signature = function.node.args
    positional = [*signature.posonlyargs, *signature.args][len(receiver) :]
    inner = call.forwarded(*receiver, *(argument(parameter.arg) for parameter in positional))
    inner.kwargs = {parameter.arg: argument(parameter.arg) for parameter in signature.kwonlyargs}
    inner.has_unknown_args = bool(signature.vararg or signature.kwarg)
    inner.rest = unknown_items("an argument out of sight") if signature.vararg else ()
    return inner
