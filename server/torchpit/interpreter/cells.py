"""Runs a notebook from its first cell to its last, allowing for how people really run it."""

from __future__ import annotations

import ast
import builtins
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from torchpit.engine.world import PathEnds
from torchpit.facts.conditions import Condition, Test
from torchpit.facts.faults import Fault
from torchpit.facts.heap import Value
from torchpit.facts.values import NONE
from torchpit.interpreter.frames import Frame
from torchpit.interpreter.names import bind
from torchpit.models.kit.registry import lookup
from torchpit.source import symbols
from torchpit.source.files import SourceFile


def run_notebook(module: Frame) -> None:
    bind(module, "display", lookup("builtins.print"))
    hoisted: Sequence[ast.stmt] = [*_defined_below_their_calls(module.file)]
    for statements in (hoisted, *module.file.parts):
        with suppress(PathEnds):  # a notebook goes on after a cell that raises
            _run_cell(module, statements)


def _run_cell(module: Frame, statements: Sequence[ast.stmt]) -> Value:
    """What follows an error takes effect once that is mended, or never if it is a lesson."""
    world = module.world
    for index, statement in enumerate(statements):
        start = len(world.events)
        module.execute([statement])
        faults = (event for event in world.events[start:] if isinstance(event, Fault))
        if any(fault.raises and not (fault.assumptions or fault.at.is_handled) for fault in faults):
            rest = partial(module.execute, statements[index + 1 :])
            return world.branch(Test(Condition()), rest, lambda: NONE)
    return NONE


def _defined_below_their_calls(file: SourceFile) -> Iterator[ast.FunctionDef]:
    """Their cells were run earlier than they stand."""
    functions = [node for node in file.tree.body if isinstance(node, ast.FunctionDef)]
    counts = Counter(function.name for function in functions)
    for function in functions:
        if counts[function.name] == 1 and not hasattr(builtins, function.name):
            calls = symbols.calls(file, function.name)
            if any(call.receiver is None and call.line < function.lineno for call in calls):
                yield function
