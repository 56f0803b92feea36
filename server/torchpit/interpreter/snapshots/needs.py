"""What importing a module has asked of a run, in terms that any other run understands."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from torchpit.engine.import_journal import ImportJournal
from torchpit.source.files import Site, SourceFile

if TYPE_CHECKING:
    from torchpit.interpreter.machine import Interpreter
    from torchpit.interpreter.snapshots.effects import ModuleSnapshot


class Needs:
    """With the snapshots that were taken on them. It holds nothing of a run."""

    def __init__(
        self,
        machine: Interpreter,
        journal: ImportJournal,
        loaded: Sequence[SourceFile],
        began: int,
        steps: int,
    ) -> None:
        """Of an import that has just ended, and that `began` at this serial number."""
        stems = {module: stem for stem, module in machine.importer.modules.items()}
        self.modules, self.searches = journal.modules, journal.searches
        self.config_answers = journal.config_answers
        self.steps = steps
        self.histories = tuple(journal.histories)
        self.variables: dict[tuple[Path, str], None] = {
            (stems[module], name): None
            for module, name in journal.variables
            if module.serial < began and module in stems
        }
        # A function of a file that has not run yet has no past.
        new = set(loaded)
        self.functions: dict[Site, None] = {s: None for s in journal.functions if s.file not in new}
        self.skipped: set[ast.AST] = machine.coverage.asked & {s.node for s in self.functions}
        self.files = new | {site.file for site in self.functions}
        self.snapshots: list[ModuleSnapshot] = []
        self.digests: set[int] = set()  # of the keys so far
        self.misses = 0  # imports in a row that no snapshot served

    def are_met_by(self, machine: Interpreter) -> bool:
        """Whether the same modules have run so far, and its imports lead to the same files."""
        importer = machine.importer
        return (
            all((stem in importer.modules) is had for stem, had in self.modules.items())
            and all(stem in importer.modules for stem, _ in self.variables)
            and machine.entry_file not in self.files
            and all(importer.snapshot.find(file.path) is file for file in self.files)
            and all(machine.ask_configs(*q) == answer for q, answer in self.config_answers.items())
            and importer.finder.agrees_with(self.searches)
            and not (
                self.histories and any(isinstance(e, self.histories) for e in machine.world.events)
            )
        )

    def is_like(self, other: Needs) -> bool:
        own = self.modules, self.searches, self.config_answers
        return own == (other.modules, other.searches, other.config_answers)

    def cover(self, other: Needs) -> bool:
        return (
            self.is_like(other)
            and self.variables.keys() >= other.variables.keys()
            and self.functions.keys() >= other.functions.keys()
            and self.skipped >= other.skipped
            and self.files >= other.files
            and set(self.histories) >= set(other.histories)
        )

    def include(self, older: Needs) -> None:
        """The same import may read other things each time, and settles on their sum."""
        self.variables |= older.variables
        self.functions |= older.functions
        self.skipped |= older.skipped
        self.files |= older.files
        self.histories = tuple({*self.histories, *older.histories})

    def note_in(self, journal: ImportJournal, machine: Interpreter) -> None:
        modules = machine.importer.modules
        journal.modules |= self.modules
        journal.searches |= self.searches
        journal.variables |= {(modules[stem], name): None for stem, name in self.variables}
        journal.functions |= self.functions
        journal.histories.update(self.histories)
