"""Finds and reads `torchpit.toml`, or `[tool.torchpit]` in `pyproject.toml`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from torchpit.project.settings import Settings, SettingsError
from torchpit.project.settings_table import settings_from
from torchpit.source.decoding import unicode_text
from torchpit.source.toml import parse_toml

FILE_NAMES = _OWN_FILE, _SHARED_FILE = "torchpit.toml", "pyproject.toml"
_MENTION = re.compile(r"^[ \t]*\[*[ \t]*(tool[ \t]*\.[ \t]*)?[\"']?torchpit[\"']?[ \t]*[].=]", re.M)


class SettingsFiles:
    """Each folder's settings, from the nearest file at or above it that has any."""

    def __init__(self, adjust: Callable[[Settings], Settings] = replace) -> None:
        """`adjust` lays the choices of a command line or an editor over those of every file."""
        self._adjust = adjust
        self._by_folder: dict[Path, Settings] = {}
        self.mistakes: list[str] = []  # a file that has one is passed over

    def at(self, folder: Path) -> Settings:
        unread = []
        while folder not in self._by_folder:
            unread.append(folder)
            own = self.stored_in(folder)
            if own is not None or folder.parent == folder:
                self._by_folder[folder] = replace(self._adjust(own or Settings()), nearest=self.at)
            else:
                folder = folder.parent
        self._by_folder |= dict.fromkeys(unread, self._by_folder[folder])
        return self._by_folder[folder]

    def used(self) -> list[Path]:
        return sorted({settings.file for settings in self._by_folder.values() if settings.file})

    def stored_in(self, folder: Path) -> Settings | None:
        for path in (folder / _OWN_FILE, folder / _SHARED_FILE):
            try:
                if (table := _table_in(path)) is not None:
                    return settings_from(table, path)
            except SettingsError as error:
                self.mistakes.append(f"{path}: {error}")
                break
        return None


def _table_in(path: Path) -> Any:
    if not os.path.isfile(path):
        return None
    try:
        text = _decoded(path.read_bytes())
    except OSError as error:
        if path.name == _OWN_FILE:
            raise SettingsError(f"it cannot be read: {error.strerror}") from error
        return None
    if path.name == _SHARED_FILE and not _MENTION.search(text):
        return None  # somebody else's mistakes in that file are not ours to report
    document = _parsed(text)
    tools = document.get("tool")
    if isinstance(tools, dict) and "torchpit" in tools:
        if path.name == _OWN_FILE and (outside := document.keys() - {"tool"}):
            raise SettingsError(f"`{min(outside)}` stands outside `[tool.torchpit]`")
        return tools["torchpit"]
    return document if path.name == _OWN_FILE else None


def _decoded(data: bytes) -> str:
    # Text in another encoding does no harm in a comment. `settings_from` refuses it elsewhere.
    text = unicode_text(data).rstrip("\x1a\0")
    return re.sub(r"\r+\n|\r", "\n", text)


def _parsed(text: str) -> dict[str, Any]:
    try:
        return parse_toml(text)
    except RecursionError as error:
        raise SettingsError("it is nested too deeply") from error
    except ValueError as error:
        raise SettingsError(f"it is not valid TOML: {error}{_likely_cause(text, error)}") from error


def _likely_cause(text: str, error: ValueError) -> str:
    """Names what a parser's message leaves hard to see."""
    at = re.search(r"at line (\d+)", str(error))
    line = text.split("\n")[int(at[1]) - 1] if at else ""
    if line.startswith("```"):
        return "; remove the Markdown fence"
    if re.search("[“”‘’]", line):
        return "; use straight quotes"
    if odd := next((c for c in line if c != "\t" and not c.isprintable()), None):
        return f"; that line holds the invisible character U+{ord(odd):04X}"
    return "; write paths with `/`" if "\\" in line else ""
