"""Runs a file: first as `__main__`, then each function that this did not fully reach."""

from __future__ import annotations

import ast
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from torchpit.domain.calls import Call
from torchpit.domain.events import Entry
from torchpit.domain.graph import Graph
from torchpit.domain.heap import ABSENT, Value
from torchpit.domain.objects import Class, Descriptor, Function, Instance, Native
from torchpit.domain.runs import Run
from torchpit.domain.sequences import unknown_items
from torchpit.domain.tensors import Tensor
from torchpit.domain.values import NONE, TRUE, Const, Lazy, Unknown, setting
from torchpit.domain.world import PathEnds
from torchpit.interpreter.budget import MAIN_STEPS, QUICK, Budget, Effort, OutOfSteps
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

_SCRIPT = re.compile(r"^(?:if +__name__\b|\w+\(\))", re.MULTILINE)
_LEAST_LINES = 300  # so that a short file's few functions are followed as far as a long one's
_CHEAP_CONSTRUCTION = 1_000


def interpret(
    snapshot: Snapshot, file: SourceFile, should_stop: Callable[[], bool], effort: Effort = QUICK
) -> Run:
    """Raises `Cancelled`."""
    load_core()
    machine = Interpreter(snapshot, file, Budget(should_stop, effort))
    entries = _Entries(machine, file)
    module = Frame(machine, file, new_module("__main__", file.path))
    entries.attempt(MAIN_STEPS, lambda: module.execute(file.tree.body))
    called_from_main = frozenset(machine.called)
    entries.run_functions()
    return Run(
        file,
        tuple(machine.importer.files),
        dict(machine.importer.finder.answers),
        machine.world.events,
        machine.world.escapes,
        machine.observations,
        called_from_main,
        frozenset(entries.cut_short),
    )


class _Specimen(NamedTuple):
    """An object built from unknown arguments, on which each of its class's methods runs."""

    instance: Instance
    entry: Entry
    graph: Graph  # has the nodes of its parameters


class _Entries:
    def __init__(self, machine: Interpreter, file: SourceFile) -> None:
        self._machine, self._world, self._file = machine, machine.world, file
        self._tried: set[ast.AST] = set()
        self._main_instances: dict[Class, Instance] = {}
        self._specimens: dict[Class, _Specimen] = {}
        self._generous_until = 0
        self.cut_short: set[Entry] = set()

    @cached_property
    def _mentions(self) -> Counter[str]:
        return Counter(re.findall(r"(?<!super\()\b[^\W\d]\w*", self._file.text))

    def attempt(self, steps: int, run: Callable[[], object]) -> bool:
        """Whether the steps were enough."""
        self._machine.budget.allow(steps)
        try:
            with suppress(PathEnds):
                run()
        except (OutOfSteps, RecursionError):
            self.cut_short.add(self._world.entry)
            return False
        return True

    def run_functions(self) -> None:
        """In a script one of them may be the whole program, behind a decorator such as Hydra's."""
        machine, effort = self._machine, self._machine.budget.effort
        self._main_instances = dict(machine.instances)
        is_script = _SCRIPT.search(self._file.text) is not None and not machine.world.model_events
        lines = max(self._file.text.count("\n"), _LEAST_LINES)
        extra = effort.entry if is_script else 0
        self._generous_until = self._machine.own_steps + effort.entries_by_line * lines + extra
        machine.shortcuts.limits_detours = not is_script
        self._run_unreached(0)

    def _steps_for_a_function(self) -> int:
        effort = self._machine.budget.effort
        return min(
            max(self._generous_until - self._machine.own_steps, effort.frugal_entry), effort.entry
        )

    def _run_unreached(self, start: int) -> None:
        """Functions that nothing mentions go first, as they may reach the others."""
        machine = self._machine
        functions = [d for d in machine.definitions[start:] if isinstance(d, Function)]
        for function in sorted(functions, key=self._is_mentioned):
            node = function.node
            is_covered = node in machine.reached and not machine.has_skipped_branch(node)
            if node not in self._tried and not is_covered:
                self._tried.add(node)
                self._run_function(function)

    def _is_mentioned(self, function: Function) -> bool:
        """Whether the file may call it in some way that was not followed."""
        if function.owner is not None and self._mentions[function.owner.name] > 1:
            return True
        is_called_implicitly = function.name == "forward" or function.name.startswith("__")
        return not is_called_implicitly and self._mentions[function.name] != 1

    def _run_function(self, function: Function) -> None:
        machine, world, owner = self._machine, self._world, function.owner
        defined = len(machine.definitions)
        call = Call(machine, Site(self._file, function.node), function.closure, None)
        specimen = self._specimens.get(owner) if owner and function.name != "__init__" else None
        entry = Entry(call.site, specimen.entry if specimen else None)
        with world.separate_run(entry, specimen.graph if specimen else None):
            # Whatever the script switched off is not this function's doing.
            world.heap.write(world.modes, "grad", TRUE)
            kind = function.decorated.kind if isinstance(function.decorated, Descriptor) else None
            receiver: list[Value] = []
            if owner is not None and kind == "classmethod":
                receiver = [owner]
            elif owner is not None and kind != "staticmethod":
                receiver = [self._instance(owner, function, call)]
            if not (receiver and function.name == "__init__"):
                before = world.heap.mark()
                self.attempt(
                    self._steps_for_a_function(), lambda: self._call(function, call, receiver)
                )
                self._run_unreached(defined)
                world.heap.undo(before)  # also in a new specimen, which the run's own end skips
            else:
                self._run_unreached(defined)

    def _call(self, function: Function, call: Call, receiver: list[Value]) -> None:
        decorated = function.decorated
        # A decorator such as `no_grad` is part of the function.
        is_wrapped = isinstance(decorated, Native) and function in decorated.holds
        if isinstance(decorated, Unknown):
            self._world.heap.write(
                self._world.modes, "grad", Unknown("an unknown decorator's mode")
            )
        if receiver and receiver[0] in self._main_instances.values():
            self._forget_placement(receiver[0], call, is_in_sight=True)
        inner = _with_unknown_arguments(
            call, function, receiver, self._has_outside_caller(function)
        )
        result = self._machine.invoke(decorated if is_wrapped and decorated else function, inner)
        if isinstance(result, Lazy):
            self._machine.items(result, call)

    def _has_outside_caller(self, function: Function) -> bool:
        return not self._is_mentioned(function) and not isinstance(function.decorated, Unknown)

    def _forget_placement(self, module: Value, call: Call, *, is_in_sight: bool) -> None:
        """A caller or a framework that is out of sight may have moved the module."""
        if isinstance(module, Instance) and is_module(module):
            if module.cls.has_unknown_base or not is_in_sight:
                move(call, module, Destination(changes_device=True))

    def _instance(self, cls: Class, method: Function, call: Call) -> Instance:
        """One that the script built, or else one built from unknown arguments."""
        if method.name != "__init__" and cls in self._main_instances:
            return self._main_instances[cls]
        if method.name != "__init__" and cls in self._specimens:
            return self._specimens[cls].instance
        world, start = self._world, self._machine.own_steps
        instance = Instance(cls, call)
        if not self.attempt(
            self._steps_for_a_function(), lambda: self._build(instance, method, call)
        ):
            instance = Instance(cls, call)  # half of its layers would give wrong sizes
        world.heap.write(instance, Instance.IS_OPEN, TRUE)
        # An optimizer made in the method's own run tells more, so cheap objects are rebuilt.
        if is_module(instance) or self._machine.own_steps - start > _CHEAP_CONSTRUCTION:
            self._specimens[cls] = _Specimen(instance, world.entry, world.graph.copy())
        return instance

    def _build(self, instance: Instance, method: Function, call: Call) -> None:
        initialiser = method if method.name == "__init__" else instance.cls.find("__init__")
        with suppress(PathEnds):
            if isinstance(initialiser, Function):
                are_inputs = initialiser is method and self._has_outside_caller(method)
                inner = _with_unknown_arguments(call, initialiser, [instance], are_inputs)
                self._machine.invoke(initialiser, inner)
            elif initialiser is not ABSENT:
                inner = call.forwarded(instance)
                inner.has_unknown_args = True
                self._machine.invoke(initialiser, inner)
        note_built(call, instance, is_symbolic=True)
        # Its other methods, and its users, may have run in any order.
        for name, value in instance.attributes():
            is_plain = isinstance(value, Tensor) and not value.is_parameter
            is_placeholder = is_plain and name in _set_after_construction(instance.cls)
            if name == "training" or value == NONE or is_placeholder:
                self._world.heap.write(instance, name, Unknown("state that other methods set"))
        self._world.heap.write(instance, Instance.IS_OPEN, TRUE)
        self._forget_placement(instance, call, is_in_sight=False)


def _set_after_construction(cls: Class) -> set[str]:
    """The attributes that a method other than `__init__` assigns."""
    bodies = (base.site.node for base in cls.mro if base.site is not None)
    return {name for body in bodies if isinstance(body, ast.ClassDef) for name in _assigned(body)}


def _assigned(definition: ast.ClassDef) -> set[str]:
    return {
        node.attr
        for method in definition.body
        if isinstance(method, ast.FunctionDef) and method.name != "__init__"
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
