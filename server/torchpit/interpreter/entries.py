"""Runs a file: first as `__main__`, then each function that this did not fully reach.

The run as `__main__` has real arguments, and keeps its state. Each other entry starts from that
state and is undone afterwards, so entries do not see each other's writes. Its arguments are
unknown, and a method runs on an instance that the script built, or else on a symbolic one that is
built once from unknown arguments. Functions that nothing in the file mentions go first, as they
may reach the others with better facts.

If the steps run out before the script trains, it runs once more and takes only the arms that its
defaults choose. That run counts if it gets to train.

An entry other than `__main__` may take paths that no real caller does. Its events say so through
`Entry.function`, and a fault that needs such a path rests on a guess.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from torchpit.engine.escapes import escape
from torchpit.engine.live_calls import LiveCall
from torchpit.engine.shared_lines import add_assumptions_of_shared_lines
from torchpit.engine.world import PathEnds
from torchpit.facts.autograd_graph import Graph
from torchpit.facts.events.core import Entry
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Descriptor, Function, Instance, Native
from torchpit.facts.releasing import release
from torchpit.facts.runs import Run
from torchpit.facts.tracebacks import RecordedTensors, Traceback
from torchpit.facts.values import TRUE, Lazy, Unknown
from torchpit.interpreter.budget import MAIN_STEPS, QUICK, Budget, Effort, OutOfSteps
from torchpit.interpreter.cells import run_notebook
from torchpit.interpreter.changed_state import ChangedState
from torchpit.interpreter.frames import Frame
from torchpit.interpreter.imports import new_module
from torchpit.interpreter.machine import Interpreter
from torchpit.interpreter.stack import with_room
from torchpit.interpreter.symbolic_arguments import (
    build_symbolic_instance,
    forget_placement,
    with_unknown_arguments,
)
from torchpit.models.kit.registry import load_core
from torchpit.models.torch.nn.tree import IS_RUN_BY_OTHERS, is_module
from torchpit.source import symbols
from torchpit.source.files import SourceFile
from torchpit.source.snapshot import Snapshot
from torchpit.source.syntax import argument_of

_LEAST_LINES = 500  # so that a short file's few functions are followed as far as a long one's
_CHEAP_CONSTRUCTION = 1_000


def interpret(
    snapshot: Snapshot,
    file: SourceFile,
    should_stop: Callable[[], bool],
    effort: Effort = QUICK,
    crash: Traceback | None = None,
    arguments: tuple[str, ...] = (),
    recorded: RecordedTensors = (),
) -> Run:
    """Raises `Cancelled`."""
    load_core()
    started: list[_Entries] = []

    def run_main(*, takes_defaults: bool) -> tuple[Interpreter, _Entries]:
        machine = Interpreter(snapshot, file, Budget(should_stop, effort), crash, arguments)
        machine.recorded.update(recorded)
        entries, world = _Entries(machine, file), machine.world
        started.append(entries)
        module = Frame(machine, file, new_module("__main__", file.path))
        script = partial(module.execute, file.tree.body)
        main = partial(run_notebook, module) if file.notebook else script
        with world.picks.taking_defaults() if takes_defaults else nullcontext():
            with_room(partial(entries.attempt, MAIN_STEPS, main))
        return machine, entries

    try:
        machine, entries = run_main(takes_defaults=False)
        if entries.cut_short and not machine.world.training_events and crash is None:
            second = run_main(takes_defaults=True)
            if second[0].world.training_events:
                machine, entries = second
        called_from_main = frozenset(machine.coverage.called)
        if crash is None or not crash.is_reached_by(machine.world.ops):
            with_room(entries.run_functions)
        add_assumptions_of_shared_lines(machine.world.events, machine.world.ops)
        started.remove(entries)
        return entries.finish(called_from_main)
    finally:
        for unwanted in started:
            release(unwanted.finish(frozenset()))


def _starts_a_program(statement: ast.stmt) -> bool:
    """A test of `__name__`, or a call such as `main()`."""
    if isinstance(statement, ast.If):
        return any(getattr(node, "id", None) == "__name__" for node in ast.walk(statement.test))
    call = statement.value if isinstance(statement, ast.Expr) else None
    is_plain_call = isinstance(call, ast.Call) and not call.args and not call.keywords
    return is_plain_call and isinstance(getattr(call, "func", None), ast.Name)


class SymbolicInstance(NamedTuple):
    """An object built from unknown arguments, on which each of its class's methods runs."""

    instance: Instance
    entry: Entry
    graph: Graph  # has the nodes of its parameters


class _Entries:
    def __init__(self, machine: Interpreter, file: SourceFile) -> None:
        self._machine, self._world, self._file = machine, machine.world, file
        self._tried: set[ast.AST] = set()
        self._main_instances: dict[Class, Instance] = {}
        self._symbolic_instances: dict[Class, SymbolicInstance] = {}
        self._generous_until = 0
        self.cut_short: set[Entry] = set()

    @cached_property
    def _mentions(self) -> set[str]:
        """The names that are used or defined twice. The class in `super(Net, self)` is no use."""
        file = self._file
        in_super = filter(None, (argument_of(c, "", 0) for c in symbols.calls(file, "super")))
        uses = symbols.counted(file, "variable", "attribute", "string")
        uses -= Counter(symbols.name_of(one) for one in in_super if one.callee is None)
        defined = symbols.counted(file, "definition")
        return {*uses, *(name for name in defined if defined[name] > 1)}

    @cached_property
    def _changed(self) -> ChangedState:
        return ChangedState(self._world, self._machine.definitions)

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

    def finish(self, called_from_main: frozenset[tuple[Path, int]]) -> Run:
        machine, world, importer = self._machine, self._world, self._machine.importer
        run = Run(
            self._file,
            tuple(dict.fromkeys([*importer.files, *importer.consulted.values()])),
            dict(importer.finder.answers),
            world.events,
            world.ops,
            world.checks,
            world.escapes,
            world.observations,
            called_from_main,
            frozenset(self.cut_short),
            tuple(machine.configs.read.values()),
            tuple((path, *problem) for path, problem in machine.configs.problems.items()),
            definitions=tuple(machine.defined),
            conditions=tuple(world.conditions),
        )
        machine.close()
        return run

    def run_functions(self) -> None:
        """In a script one of them may be the whole program, behind a decorator such as Hydra's."""
        machine, effort = self._machine, self._machine.budget.effort
        self._main_instances = dict(machine.instances)
        is_script = (
            any(map(_starts_a_program, self._file.tree.body)) and not machine.world.model_events
        )
        lines = max(self._file.text.count("\n"), _LEAST_LINES)
        extra = effort.entry if is_script else 0
        self._generous_until = self._machine.own_steps + effort.entries_by_line * lines + extra
        machine.shortcuts.limits_cross_file_calls = not is_script and not machine.chain
        before = self._world.heap.mark()
        self._run_unreached(0)
        self._world.heap.undo(before)

    def _steps_for(self, function: Value) -> int:
        if self._machine.chain:
            return MAIN_STEPS
        effort = self._machine.budget.effort
        node = function.node if isinstance(function, Function) else None
        lines = (node.end_lineno or node.lineno) - node.lineno if node else 0
        frugal = effort.frugal_entry + effort.entries_by_line * lines
        return min(max(self._generous_until - self._machine.own_steps, frugal), effort.entry)

    def _run_unreached(self, start: int) -> None:
        """Functions that nothing mentions go first, as they may reach the others."""
        machine = self._machine
        functions = [d for d in machine.definitions[start:] if isinstance(d, Function)]
        if machine.chain:
            functions = list(filter(machine.chain.has_run, functions))
        is_first = True
        for function in sorted(functions, key=self._is_mentioned):
            node, coverage = function.node, machine.coverage
            is_covered = node in coverage.reached and not coverage.has_skipped_branch(node)
            if node not in self._tried and not is_covered:
                if is_first:
                    self._changed.forget_variables(start)
                is_first = False
                self._tried.add(node)
                self._run_function(function)

    def _is_mentioned(self, function: Function) -> bool:
        """Whether the file may call it in some way that was not followed."""
        if function.owner is not None and function.owner.name in self._mentions:
            return True
        is_called_implicitly = function.name == "forward" or function.name.startswith("__")
        is_lambda = isinstance(function.node, ast.Lambda)
        return not is_called_implicitly and (is_lambda or function.name in self._mentions)

    def _run_function(self, function: Function) -> None:
        machine, world, owner = self._machine, self._world, function.owner
        defined = len(machine.definitions)
        call = LiveCall(machine, function.site, function.closure, None)
        symbolic = (
            self._symbolic_instances.get(owner) if owner and function.name != "__init__" else None
        )
        entry = Entry(call.site, symbolic.entry if symbolic else None)
        with world.separate_run(entry, symbolic.graph if symbolic else None):
            # Whatever the script switched off is not this function's doing.
            world.heap.write(world.modes, "grad", TRUE)
            kind = function.decorated.kind if isinstance(function.decorated, Descriptor) else None
            receiver: list[Value] = []
            if owner is not None and kind == "classmethod":
                receiver = [owner]
            elif owner is not None and kind != "staticmethod":
                receiver = [self._instance(owner, function, call)]
            before = world.heap.mark()
            if not (receiver and function.name == "__init__"):
                self.attempt(
                    self._steps_for(function), partial(self._call, function, call, receiver)
                )
            self._run_unreached(defined)
            world.heap.undo(before)  # also in a new instance, which the run's own end leaves alone

    def _call(self, function: Function, call: LiveCall, receiver: list[Value]) -> None:
        decorated = function.decorated
        # A decorator such as `no_grad` is part of the function.
        is_wrapped = isinstance(decorated, Native) and function in decorated.holds
        if isinstance(decorated, Unknown):
            self._world.heap.write(
                self._world.modes, "grad", Unknown("an unknown decorator's mode")
            )
        if receiver and isinstance(owner := receiver[0], (Instance, Class)):
            is_built = isinstance(owner, Instance) and self._main_instances.get(owner.cls) is owner
            self._changed.forget_attributes(owner, is_symbolic=not is_built)
        inner = with_unknown_arguments(call, function, receiver, self._has_outside_caller(function))
        run = partial(self._machine.invoke, decorated if is_wrapped and decorated else function)
        # A library's base class may say what its framework does with the method's result.
        caller = function.owner and function.owner.find(f"<calls:{function.name}>")
        if isinstance(caller, Native) and receiver and isinstance(receiver[0], Instance):
            method = self._world.closures.native(function.name, lambda _: run(inner))
            result = call.run(caller, receiver[0], method)
        else:
            result = run(inner)
        if isinstance(result, Lazy):
            self._machine.items(result, call)

    def _has_outside_caller(self, function: Function) -> bool:
        return not self._is_mentioned(function) and not isinstance(function.decorated, Unknown)

    def _instance(self, cls: Class, method: Function, call: LiveCall) -> Instance:
        """One that the script built, or else one built from unknown arguments."""
        if method.name != "__init__" and cls in self._main_instances:
            instance = self._main_instances[cls]
            if cls.find(IS_RUN_BY_OTHERS) == TRUE:
                self.attempt(MAIN_STEPS, partial(escape, self._world, [instance]))
            elif cls.has_unknown_base:
                self.attempt(MAIN_STEPS, partial(forget_placement, instance, call))
            return instance
        if method.name != "__init__" and cls in self._symbolic_instances:
            return self._symbolic_instances[cls].instance
        world, start = self._world, self._machine.own_steps
        instance, mark = Instance(cls, call.record), world.heap.mark()
        initialiser = method if method.name == "__init__" else cls.find("__init__")
        are_inputs = initialiser is method and self._has_outside_caller(method)
        build = partial(build_symbolic_instance, instance, initialiser, call, are_inputs)
        if not self.attempt(self._steps_for(initialiser), build):
            world.heap.undo(mark)  # half of its layers would give wrong sizes
        world.heap.write(instance, Instance.IS_OPEN, TRUE)
        # An optimizer made in the method's own run tells more, so cheap objects are rebuilt.
        if is_module(instance) or self._machine.own_steps - start > _CHEAP_CONSTRUCTION:
            self._symbolic_instances[cls] = SymbolicInstance(
                instance, world.entry, world.graph.copy()
            )
        return instance
