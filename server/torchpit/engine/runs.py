"""Everything that the interpreter learnt from one file."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from torchpit.engine.observations import Observations
from torchpit.facts.autograd_graph import Node
from torchpit.facts.checks import Check
from torchpit.facts.events.core import Entry, Event
from torchpit.facts.heap import Value
from torchpit.source.files import SourceFile
from torchpit.source.modules import Question


class Run(NamedTuple):
    file: SourceFile
    files_read: tuple[SourceFile, ...]
    answers: dict[Question, bool]  # that the imports got from the workspace
    events: list[Event]
    ops: list[Node]
    checks: list[Check]
    escapes: dict[Value, dict[Entry, int]]
    observations: Observations
    called_from_main: frozenset[tuple[Path, int]]  # functions, by file and line
    cut_short: frozenset[Entry]  # by the budget
