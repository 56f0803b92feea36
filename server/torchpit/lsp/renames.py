"""Finds a file again after it, or a folder above it, has been renamed.

By its inode, because no client reports a `git mv` in a terminal, and many report no rename at all.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from torchpit.source.snapshot import Snapshot

Inodes = Mapping[Path, tuple[int, int]]  # with the device


def inodes_of(paths: Iterable[Path]) -> Inodes:
    """Of those that are on the disk."""
    found = {}
    for path in paths:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            continue
        if status.st_ino:  # some network drives have none
            found[path] = status.st_dev, status.st_ino
    return found


def new_names(before: Inodes, snapshot: Snapshot) -> dict[Path, Path]:
    gone = before.keys() - inodes_of(before).keys()
    if not gone:
        return {}
    name_of = {inode: path for path, inode in inodes_of(snapshot.python_files).items()}
    return {path: name_of[before[path]] for path in gone if before[path] in name_of}
