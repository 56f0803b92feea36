"""Finds the files to check in a folder."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from torchpit.project.gitignore import IgnoreFile
from torchpit.project.settings import Settings
from torchpit.source.snapshot import SUFFIXES, is_skipped_folder


def files_to_check(folder: Path, settings: Settings) -> Iterator[Path | Skipped]:
    """The scripts and notebooks below a folder, in order, and the folders that cannot be read.

    Leaves out what git ignores or the settings exclude, hidden folders and virtual environments.
    Links to folders are not followed.
    """
    pending = [(folder, _ignore_files_above(folder))]
    while pending:
        parent, ignores = pending.pop()
        try:
            with os.scandir(parent) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            yield Skipped(parent, error.strerror or str(error))
            continue
        names = {entry.name for entry in entries}
        if ".git" in names:  # another repository's patterns end here
            ignores = _read(parent, ".git/info/exclude")
        if ".gitignore" in names:
            ignores = [*ignores, *_read(parent, ".gitignore")]
        folders = []
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if not is_folder and not _is_source(entry):
                continue
            path = Path(entry.path)
            if _is_ignored(entry.path, is_folder, ignores) or settings.of(path).excludes(path):
                continue
            if not is_folder:
                yield path
            elif not is_skipped_folder(path):
                folders.append((path, ignores))
        pending += reversed(folders)


def _is_source(entry: os.DirEntry[str]) -> bool:
    """Not the likes of `._train.py` from macOS, or `.#train.py` from Emacs."""
    return entry.name.endswith(SUFFIXES) and not entry.name.startswith(("._", ".#"))


def _ignore_files_above(folder: Path) -> list[IgnoreFile]:
    """Those of its repository. None if they ignore the folder itself, which was asked for."""
    top = next((p for p in (folder, *folder.parents) if os.path.exists(p / ".git")), folder)
    ignores = _read(top, ".git/info/exclude") if top != folder else []
    for name in folder.relative_to(top).parts:
        ignores += _read(top, ".gitignore")
        top /= name
        if _is_ignored(str(top), True, ignores):
            ignores = []
    return ignores


def _is_ignored(path: str, is_folder: bool, ignores: list[IgnoreFile]) -> bool:
    verdicts = (file.ignores(path, is_folder) for file in reversed(ignores))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _read(folder: Path, name: str) -> list[IgnoreFile]:
    try:
        data = (folder / name).read_bytes() if os.path.isfile(folder / name) else None
    except OSError:
        return []
    return [IgnoreFile(folder, data.decode("utf-8-sig", "surrogateescape"))] if data else []


class Skipped(NamedTuple):
    """A file that could not be read or parsed at all."""

    path: Path
    reason: str
