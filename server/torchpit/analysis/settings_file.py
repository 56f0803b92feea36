"""Reads `torchpit.toml`, or `[tool.torchpit]` in `pyproject.toml`."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchpit.analysis.settings import Settings, SettingsError
from torchpit.source.snapshot import absolute

_OWN_FILE, _SHARED_FILE = "torchpit.toml", "pyproject.toml"
_MENTION = re.compile(r"^[ \t]*\[*[ \t]*(tool[ \t]*\.[ \t]*)?[\"']?torchpit[\"']?[ \t]*[].=]", re.M)


def settings_for(folder: Path) -> Settings:
    """From the nearest file at or above `folder` that has any. Raises `SettingsError`."""
    for parent in (folder, *folder.parents):
        for path in (parent / _OWN_FILE, parent / _SHARED_FILE):
            try:
                table = _table_in(path)
                if table is not None:
                    return _settings_from(table, parent)
            except SettingsError as error:
                raise SettingsError(f"{path}: {error}") from error
    return Settings()


def _table_in(path: Path) -> Any:
    try:
        data = path.read_bytes()
    except OSError as error:
        if path.name == _OWN_FILE and not isinstance(error, FileNotFoundError | NotADirectoryError):
            raise SettingsError(f"it cannot be read: {error.strerror}") from error
        return None
    is_wide = data[:2] in (b"\xff\xfe", b"\xfe\xff")  # as PowerShell's `>` writes
    text = data.decode("utf-16" if is_wide else "utf-8-sig", "replace")
    if path.name == _SHARED_FILE and not _MENTION.search(text):
        return None  # somebody else's mistakes in that file are not ours to report
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"it is not valid TOML: {error}") from error
    tools = document.get("tool")
    if isinstance(tools, dict) and "torchpit" in tools:
        return tools["torchpit"]
    return document if path.name == _OWN_FILE else None


def _names(value: Any, _: Path) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise SettingsError("must be a list of strings")
    return tuple(value)


def _version(value: Any, _: Path) -> tuple[int, int]:
    found = re.match(r"(\d+)\.(\d+)", value) if isinstance(value, str) else None
    if found is None:
        raise SettingsError('must be a string such as "2.4"')
    return int(found[1]), int(found[2])


def _mappings(value: Any, folder: Path) -> tuple[tuple[str, Path], ...]:
    if not isinstance(value, dict) or not all(isinstance(item, str) for item in value.values()):
        raise SettingsError('must be a table such as { "/cluster/job" = "." }')
    return tuple((remote, absolute(folder / local)) for remote, local in value.items())


def _patterns(value: Any, folder: Path) -> tuple[tuple[Path, str], ...]:
    return tuple((folder, pattern) for pattern in _names(value, folder))


_READERS: dict[str, Callable[[Any, Path], Any]] = {
    "select": _names,
    "ignore": _names,
    "torch-version": _version,
    "path-mappings": _mappings,
    "log-files": _patterns,
}


def _settings_from(table: Any, folder: Path) -> Settings:
    if not isinstance(table, dict):
        raise SettingsError("`tool.torchpit` must be a table")
    values = {}
    for key, value in table.items():
        if key not in _READERS:
            from difflib import get_close_matches

            nearest = get_close_matches(key, list(_READERS), n=1)
            hint = (
                f"did you mean `{nearest[0]}`?" if nearest else f"there are {', '.join(_READERS)}"
            )
            raise SettingsError(f"there is no setting `{key}`; {hint}")
        try:
            values[key.replace("-", "_")] = _READERS[key](value, folder)
        except SettingsError as error:
            raise SettingsError(f"`{key}` {error}") from error
    return Settings(**values)
