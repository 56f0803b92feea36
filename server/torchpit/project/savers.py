"""Finds the scripts that may write the checkpoint which another one reads."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from torchpit.project.relevance import imported_stems
from torchpit.source.files import SourceFile
from torchpit.source.modules import ModuleFinder
from torchpit.source.snapshot import Snapshot

_MOST_NEIGHBOURS = 60
_MOST_MODULES = 40  # that are searched behind one script
MOST_SAVERS = 4  # each costs a run, and among many nothing tells which one wrote the file
_SAVES = re.compile(r"\b(torch|th|T)\.save\b")
# At the top level: a test of `__name__`, a loop, a `with` or a call.
_DOES_WORK = re.compile(r"^(if __name__|(for|while|with) .*:|[a-z_][\w.]*\()", re.MULTILINE)


def is_script(file: SourceFile) -> bool:
    return file.path.name != "__init__.py" and bool(_DOES_WORK.search(file.text))


class SaverSearch:
    """From the text alone. Its result rests on `searched` and on the answers of `finder`."""

    def __init__(self, snapshot: Snapshot, loader: SourceFile) -> None:
        self._snapshot, self._loader = snapshot, loader
        self.finder = ModuleFinder(snapshot, loader.path)
        self.searched: dict[SourceFile, None] = {}

    def scripts(self) -> list[SourceFile]:
        """Those beside the loader that lead to a `torch.save`, or else those a folder higher."""
        for folder in self._loader.path.parents[:2]:
            if not any(map(folder.is_relative_to, self._snapshot.roots)):
                break
            stems = self.finder.modules_in(folder)
            if len(stems) > _MOST_NEIGHBOURS:
                break
            others = (file for file in self._read(stems) if file is not self._loader)
            if found := [file for file in others if is_script(file) and self._saves(file)]:
                return found if len(found) <= MOST_SAVERS else []
        return []

    def _read(self, stems: Iterable[Path]) -> list[SourceFile]:
        files = list(map(self._snapshot.read, filter(None, map(self.finder.file_of, stems))))
        self.searched.update(dict.fromkeys(files))
        return files

    def imported_by(self, file: SourceFile) -> list[SourceFile]:
        return list(dict.fromkeys(self._read(imported_stems(file, self.finder))))

    def _saves(self, script: SourceFile) -> bool:
        files = [script]
        for file in files:
            if ".save" in file.text and _SAVES.search(file.text):
                return True
            if len(files) < _MOST_MODULES:
                files += [module for module in self.imported_by(file) if module not in files]
        return False
