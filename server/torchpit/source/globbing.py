"""Finds files by pattern again and again, at the cost of one `stat` for each folder.

A folder's stamp changes when a name in it comes or goes, so only such a folder is listed anew.
"""

from __future__ import annotations

import fnmatch
import glob
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from torchpit.source.snapshot import is_skipped_folder

_TICK_SECONDS = 2  # of the coarsest file system: a second change within it leaves the stamp alone


class _Listing(NamedTuple):
    stamp: tuple[int, ...] | None  # None if it is too young to be trusted
    matches: list[str]
    subfolders: list[str]


_Key = tuple[str, str]  # a folder, and a pattern for the names in it


class RepeatedGlob:
    """As `glob`, but `**` goes round no loop of links, and into no virtual environment."""

    def __init__(self) -> None:
        self._old: dict[_Key, _Listing] = {}
        self._new: dict[_Key, _Listing] = {}

    def search(self, patterns: Iterable[tuple[Path, str]]) -> list[list[str]]:
        """The paths that may match each pattern, which comes with the folder where it starts."""
        self._old, self._new = self._new, {}
        return [list(self._below(str(start), Path(text).parts)) for start, text in patterns]

    def _below(self, folder: str, parts: tuple[str, ...]) -> Iterator[str]:
        if not parts:
            yield folder
            return
        found: Iterable[str]
        if parts[:2] == ("**", "**"):
            found, parts = [folder], parts[1:]
        elif parts[0] == "**":
            found, parts = self._at_any_depth(folder, parts[1] if parts[1:] else "*"), parts[2:]
        elif glob.has_magic(parts[0]):
            found, parts = self._listing(folder, parts[0], set()).matches, parts[1:]
        else:
            found, parts = [os.path.join(folder, parts[0])], parts[1:]
        for path in found:
            yield from self._below(path, parts)

    def _at_any_depth(self, top: str, name: str) -> Iterator[str]:
        folders, visited = [top], set[tuple[int, int]]()
        for folder in folders:
            listing = self._listing(folder, name, visited)
            folders += listing.subfolders
            yield from listing.matches

    def _listing(self, folder: str, name: str, visited: set[tuple[int, int]]) -> _Listing:
        try:
            status = os.stat(folder)
            identity = status.st_dev, status.st_ino or hash(folder)  # some drives number no files
            if identity in visited:
                return _Listing(None, [], [])
            visited.add(identity)
            stamp = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
            listing = self._new.get((folder, name)) or self._old.get((folder, name))
            if listing is None or listing.stamp != stamp:
                is_young = abs(time.time() - status.st_mtime) < _TICK_SECONDS
                listing = _Listing(None if is_young else stamp, *_list(folder, name))
        except (OSError, ValueError):
            return _Listing(None, [], [])
        self._new[folder, name] = listing
        return listing


def _list(folder: str, name: str) -> tuple[list[str], list[str]]:
    with os.scandir(folder) as listing:
        entries = [one for one in listing if one.name[0] != "." or name[0] == "."]
    names = sorted(fnmatch.filter([entry.name for entry in entries], name))
    folders = (entry.path for entry in entries if _is_folder(entry))
    searched = sorted(path for path in folders if not is_skipped_folder(Path(path)))
    return [os.path.join(folder, match) for match in names], searched


def _is_folder(entry: os.DirEntry[str]) -> bool:
    """`is_dir` raises for a link that leads to itself."""
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
