"""Finds the files of modules, and remembers what it asked, as a result rests on the answers."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path

from torchpit.source.hub import stamp_of
from torchpit.source.snapshot import Snapshot, absolute, is_skipped_folder

Question = tuple[str, str]  # one of `_QUESTIONS`, and a path
_QUESTIONS: dict[str, Callable[[Snapshot, Path], bool]] = {
    "is file": lambda snapshot, path: snapshot.has_file(path),  # a subclass may take notes
    "is folder": lambda snapshot, path: snapshot.has_folder(path),
    "is readable": lambda snapshot, path: snapshot.find(path) is not None,
    # The path ends in the number, so that a new file in the folder changes the answer.
    "has so many modules": lambda snapshot, path: (
        str(len(snapshot.python_files_in(path.parent, 1))) == path.name
    ),
    "holds modules": lambda snapshot, path: bool(snapshot.python_files_in(path, 1)),
    # The path is a name in the Hub's cache, and ends in its stamp.
    "is cached as": lambda _, path: stamp_of(path.parent.as_posix()) == path.name,
}
# A folder of one of these names in a project holds data or logs, or is the package's own source.
_NEVER_LOCAL = {"torch", "torchvision", "numpy", "einops", "tqdm", *sys.stdlib_module_names}
# Frameworks that the tables describe better than their source does, each with a module of its own.
_FRAMEWORKS = {"accelerate": "accelerator", "lightning": "fabric", "pytorch_lightning": "trainer"}


class Answers(dict[Question, bool]):
    """Asks each question of one snapshot once."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def __missing__(self, question: Question) -> bool:
        kind, path = question
        known = self._snapshot.exists if kind in ("is file", "is folder") else self
        if question not in known:
            known[question] = _QUESTIONS[kind](self._snapshot, Path(path))
        return self.setdefault(question, known[question])

    def agree_with(self, earlier: Mapping[Question, bool]) -> bool:
        return all(self[question] is answer for question, answer in earlier.items())


class ModuleFinder:
    """For the imports of one script. A stem is a module's path without a suffix."""

    def __init__(self, snapshot: Snapshot, script: Path) -> None:
        self._snapshot, self._script = snapshot, script
        self.answers = Answers(snapshot)
        self._stems: dict[tuple[str, str], Path | None] = {}

    @cached_property
    def _search_path(self) -> list[Path]:
        """The script's folder, then those above it, since scripts often extend `sys.path`."""
        roots, script = self._snapshot.roots, self._script
        above = [p for p in script.parents[1:] if any(p.is_relative_to(root) for root in roots)]
        package_top = script.parent
        while self.answers["is file", str(package_top / "__init__.py")] and package_top.name:
            package_top = package_top.parent
        folders = list(dict.fromkeys([script.parent, package_top, *above, *roots]))
        return [*folders, *filter(self.is_folder, (folder / "src" for folder in folders))]

    def search_too(self, importer: Path, ending: str, *, is_first: bool) -> None:
        """Adds the folder with this ending that is nearest to the file which names it.

        Installed packages stay out of sight, also inside the workspace.
        """
        roots = self._snapshot.roots
        for base in (*importer.parents, *self._search_path):
            folder = absolute(base / ending)
            is_own = any(map(folder.is_relative_to, roots)) and not is_skipped_folder(folder)
            if is_own and self.is_folder(folder):
                self._search_path.insert(0 if is_first else 1, folder)
                self._stems = {key: stem for key, stem in self._stems.items() if stem}
                return

    def agrees_with(self, searches: Mapping[tuple[Callable[..., object], object], object]) -> bool:
        """Whether each method gives this result for its argument. If not, none counts as made."""
        stems = self._stems.copy()
        if all(method(self, given) == found for (method, given), found in searches.items()):
            return True
        self._stems = stems
        return False

    def modules_in(self, folder: Path) -> list[Path]:
        paths = self._snapshot.python_files_in(folder, 1)
        self.answers["has so many modules", str(folder / str(len(paths)))] = True
        return [path.with_suffix("") for path in paths if path.name != "__init__.py"]

    def top_stem(self, dotted: str) -> Path | None:
        """Where the first part of an absolute import is, if that is in the workspace."""
        first, _, rest = dotted.partition(".")
        key = first, rest.partition(".")[0]
        if key not in self._stems:
            stems = (
                () if first in _NEVER_LOCAL else (folder / first for folder in self._search_path)
            )
            stem = next((s for s in stems if self._is_package(s, key[1])), None)
            self._stems[key] = None if stem and self._is_framework(stem) else stem
        return self._stems[key]

    def is_installed(self, dotted: str) -> bool:
        """Whether it is not Python's own, and the workspace has no copy of its package."""
        first = dotted.partition(".")[0]
        if first in sys.stdlib_module_names or self.top_stem(dotted):
            return False
        is_never_followed = first in _NEVER_LOCAL or first in _FRAMEWORKS
        copies = (self.file_of(folder / first) for folder in self._search_path)
        return not (is_never_followed and any(copies))

    def _is_framework(self, stem: Path) -> bool:
        """A checkout or a vendored copy, seen from a script outside it."""
        if stem.name not in _FRAMEWORKS or self._script.is_relative_to(stem):
            return False
        return self.file_of(stem / _FRAMEWORKS[stem.name]) is not None

    def _is_package(self, stem: Path, inner: str) -> bool:
        if self.file_of(stem) is not None:
            return True
        if not self.is_folder(stem):
            return False
        if inner:
            return self.file_of(stem / inner) is not None or self.is_folder(stem / inner)
        return self.answers["holds modules", str(stem)]

    def file_of(self, stem: Path) -> Path | None:
        for path in (os.path.join(stem, "__init__.py"), f"{stem}.py"):
            if self.answers["is file", path]:
                return Path(path) if self.answers["is readable", path] else None
        return None

    def is_folder(self, path: Path) -> bool:
        return self.answers["is folder", str(path)]


def relative_stem(importer: Path, level: int) -> Path:
    """The package that `level` dots name."""
    return importer.parents[min(level, len(importer.parents)) - 1]
