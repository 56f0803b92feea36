"""Which torch the project uses, read from package metadata without importing anything."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from pathlib import Path

NEWEST_KNOWN = (2, 13)
_ENVIRONMENTS = (".venv", "venv", "env", ".conda")


def installed_torch_version(roots: tuple[Path, ...]) -> tuple[int, int]:
    """That of the project's own environment, else of the one that runs torchpit."""
    for folder in _package_folders(roots):
        for metadata in folder.glob("torch-*.*-info"):
            if found := re.match(r"torch-(\d+)\.(\d+)", metadata.name):
                return int(found[1]), int(found[2])
    return NEWEST_KNOWN


def _package_folders(roots: tuple[Path, ...]) -> Iterator[Path]:
    for environment in (root / name for root in roots for name in _ENVIRONMENTS):
        yield from environment.glob("lib/python*/site-packages")
        yield environment / "Lib" / "site-packages"
    yield from (Path(entry) for entry in sys.path if entry.endswith("-packages"))
