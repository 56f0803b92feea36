"""The config files that one run reads, and the arguments with which its script is started."""

from __future__ import annotations

import ast
import os
from collections.abc import Hashable, Iterator
from pathlib import Path

from torchpit.facts.heap import Value
from torchpit.source.files import SourceFile, UnreadableSource, is_config
from torchpit.source.hub import cached_file, stamp_of
from torchpit.source.modules import Answers
from torchpit.source.snapshot import Snapshot, absolute, shown_from


def _does_work(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Expr):
        return isinstance(statement.value, ast.Call)
    return isinstance(statement, ast.If | ast.For | ast.While | ast.With)


class ConfigFiles:
    def __init__(
        self, snapshot: Snapshot, answers: Answers, script: SourceFile, arguments: tuple[str, ...]
    ) -> None:
        self._snapshot, self._answers = snapshot, answers
        self.script, self.arguments = script.path, arguments
        self._is_library = not any(map(_does_work, script.tree.body))
        around = [root for root in snapshot.roots if self.script.is_relative_to(root)]
        self._roots = around or [self.script.parent]
        self.read: dict[Path, SourceFile] = {}
        self.problems: dict[Path, tuple[int, str]] = {}  # why a file's values are not known
        self.settings: dict[Hashable, Value] = {}  # so that a key is one value, however it is read
        self.registered: dict[str, Value] = {}  # what the program has told its config library

    def find(self, name: str) -> Path | None:
        """A relative path starts where the script does: in its folder, or else in one above."""
        return next((p for p in self._places(name) if self._answers["is file", str(p)]), None)

    def has_folder(self, name: str) -> bool:
        return any(self._answers["is folder", str(path)] for path in self._places(name))

    def _places(self, name: str) -> Iterator[Path]:
        starts = (p for p in self.script.parents if any(map(p.is_relative_to, self._roots)))
        paths = () if "\0" in name else dict.fromkeys(absolute(start / name) for start in starts)
        return filter(self._is_in_workspace, paths)

    def _is_in_workspace(self, path: Path) -> bool:
        """Also behind any link: messages quote values, and may end up in a public log."""
        roots = (*self._roots, *self._snapshot.roots)
        try:
            real = Path(os.path.realpath(path))
        except ValueError:  # no file can have this name
            return False
        return any(real.is_relative_to(os.path.realpath(root)) for root in roots)

    def open(self, name: str) -> SourceFile | None:
        """None unless it is there and parses."""
        path = self.find(name) if is_config(Path(name)) else None
        if path is None:
            return None
        self._answers["is readable", str(path)]
        try:
            file = self.read[path] = self._snapshot.read(path)
        except UnreadableSource as error:
            self.problems[path] = 1, str(error)
            return None
        if file.parsed.problems:
            self.problems[path] = file.parsed.problems[0]
        return None if file.parsed.problems else file

    def open_downloaded(self, repository: str, name: str) -> SourceFile | None:
        """A file in the local cache of the Hugging Face Hub."""
        whole = f"{repository}@{name}"
        if Path(whole).as_posix() != whole:
            return None
        self._answers["is cached as", f"{whole}/{stamp_of(whole)}"] = True
        path = cached_file(whole)
        file = self._snapshot.find(path) if path else None
        if file is not None:
            self.read[file.path] = file
        return file

    def is_shared(self, path: Path) -> bool:
        """Whether scripts out of sight load it too."""
        return self._is_library and path != self.script

    def source_of(self, path: Path) -> str:
        return f"in `{shown_from(self.script.parent, path)}`"
