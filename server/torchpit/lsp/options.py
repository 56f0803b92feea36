"""What the user chose in the editor, as opposed to the project's settings file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torchpit.lsp.uris import file_path


@dataclass(frozen=True)
class Options:
    shows_hints: bool = True
    checks_workspace: bool = False
    interpreters: tuple[tuple[Path, Path], ...] = ()  # a folder, and its project's Python

    def updated(self, given: object, complain: Callable[[str], None]) -> Options:
        """An option that is missing or wrong keeps its value."""
        changes = {}
        for key, (name, read) in _READERS.items():
            if isinstance(given, dict) and given.get(key) is not None:
                try:
                    changes[name] = read(given[key])
                except ValueError as error:
                    complain(f"Ignored the setting `{key}`: it must be {error}")
        return replace(self, **changes)

    def interpreter_for(self, folder: Path) -> Path | None:
        around = [pair for pair in self.interpreters if folder.is_relative_to(pair[0])]
        return max(around)[1] if around else None


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _interpreters(value: object) -> tuple[tuple[Path, Path], ...]:
    found = []
    for item in value if isinstance(value, list) else [None]:
        match item:
            case {"folder": str(uri), "python": str(python)}:
                if folder := file_path(uri):
                    found.append((folder, folder / python))
            case _:
                raise ValueError("a list of objects with a `folder` URI and a `python` path")
    return tuple(found)


_READERS: dict[str, tuple[str, Callable[[object], Any]]] = {
    "inlayHints": ("shows_hints", _switch),
    "checkWorkspace": ("checks_workspace", _switch),
    "environments": ("interpreters", _interpreters),
}
