"""Turns a table of TOML into settings, or says what is wrong with it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from torchpit.project.patterns import PathPattern
from torchpit.project.settings import FileIgnore, Settings, SettingsError, require_rules
from torchpit.rulekit import Severity
from torchpit.source.snapshot import absolute

_AS_IN_RUFF = {"src": "source-roots", "extend-exclude": "exclude", "extend-ignore": "ignore"}


def settings_from(table: Any, file: Path) -> Settings:
    if not isinstance(table, dict):
        raise SettingsError("`tool.torchpit` must be a table")
    values = {}
    for key, value in table.items():
        if key not in _READERS:
            raise SettingsError(f"there is no setting `{key}`; {_hint_for(key, value)}")
        try:
            if "\ufffd" in str(value):
                raise SettingsError("holds text that is not UTF-8; save the file as UTF-8")
            values[key.replace("-", "_")] = _READERS[key](value, file.parent)
        except SettingsError as error:
            raise SettingsError(f"`{key}` {error}") from error
    return Settings(**values, file=file)


def _hint_for(key: str, value: Any) -> str:
    if isinstance(value, dict) and value.keys() & _READERS.keys():
        return f"move what is in it up, out of the table `{key}`"
    return _nearest(_AS_IN_RUFF.get(key, key), _READERS)


def _nearest(name: str, valid: Collection[str]) -> str:
    from difflib import get_close_matches

    nearest = get_close_matches(name.lower(), valid, n=1)
    return f"did you mean `{nearest[0]}`?" if nearest else f"there are {', '.join(valid)}"


def _strings(value: Any) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(item, str) for item in value):
        raise SettingsError("must be a list of strings")
    return tuple(value)


def _table(value: Any, kind: type, example: str) -> dict[str, Any]:
    if not isinstance(value, dict) or not all(isinstance(item, kind) for item in value.values()):
        raise SettingsError(f"must be a table such as {{ {example} }}")
    return value


def _rules(value: Any, _: Path) -> tuple[str, ...]:
    names = _strings(value)
    try:
        require_rules(names)
    except SettingsError as error:
        raise SettingsError(f"has a mistake: {error}") from error
    return names


def _file_ignores(value: Any, folder: Path) -> tuple[FileIgnore, ...]:
    return tuple(
        FileIgnore(
            PathPattern(folder, key.removeprefix("!")), _rules(names, folder), key[:1] == "!"
        )
        for key, names in _table(value, list, '"tests/*" = ["shapes"]').items()
    )


def _severities(value: Any, folder: Path) -> tuple[tuple[str, Severity], ...]:
    levels = {level.value: level for level in Severity}
    chosen = _table(value, str, 'checkpoints = "info"')
    _rules(list(chosen), folder)
    for name, level in chosen.items():
        if level not in levels:
            is_off = level in ("off", "ignore", "none")
            hint = f"put `{name}` in `ignore`" if is_off else _nearest(level, levels)
            raise SettingsError(f"has no level `{level}`; {hint}")
    return tuple((name, levels[level]) for name, level in chosen.items())


def _version(value: Any, _: Path) -> tuple[int, int]:
    found = re.match(r"\s*(\d{1,3})\.(\d{1,3})", value) if isinstance(value, str) else None
    if found is None:
        raise SettingsError('must be a string such as "2.4"')
    return int(found[1]), int(found[2])


def _mappings(value: Any, folder: Path) -> tuple[tuple[str, Path], ...]:
    pairs = _table(value, str, '"/cluster/job" = "."').items()
    return tuple((remote, absolute(folder / local)) for remote, local in pairs)


def _source_roots(value: Any, folder: Path) -> tuple[Path, ...]:
    from glob import escape, glob

    roots: list[Path] = []
    for name in _strings(value):
        pattern = os.path.join(escape(str(folder)), name.replace("\\", "/"), "")
        if "\0" in name or not (found := sorted(glob(pattern))):
            raise SettingsError(f"names `{name}`, which is not a folder")
        roots += map(absolute, found)
    return tuple(roots)


def _arguments(value: Any, folder: Path) -> tuple[tuple[PathPattern, tuple[str, ...]], ...]:
    lines = _table(value, str, '"train.py" = "--config configs/large.yaml"').items()
    try:
        return tuple((PathPattern(folder, key), tuple(shlex.split(line))) for key, line in lines)
    except ValueError as error:
        raise SettingsError(f"cannot be split into words: {error}") from error


_READERS: dict[str, Callable[[Any, Path], Any]] = {
    "select": _rules,
    "extend-select": _rules,
    "ignore": _rules,
    "per-file-ignores": _file_ignores,
    "severity": _severities,
    "exclude": lambda value, folder: tuple(PathPattern(folder, one) for one in _strings(value)),
    "source-roots": _source_roots,
    "arguments": _arguments,
    "torch-version": _version,
    "path-mappings": _mappings,
    "log-files": lambda value, folder: tuple((folder, one) for one in _strings(value)),
}
