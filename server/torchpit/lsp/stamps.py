"""Tells whether a file or folder has changed, without reading it."""

from __future__ import annotations

import os
from pathlib import Path

Stamp = tuple[int, ...]  # empty for what is not there


def stamp_of(path: Path) -> Stamp:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
