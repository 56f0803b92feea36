"""Which torch the project uses, read from package metadata without importing anything."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

NEWEST_KNOWN = (2, 13)
_ENVIRONMENTS = (".venv", "venv", "env", ".conda")
_SEES_BASE = re.compile(r"^include-system-site-packages *= *true", re.MULTILINE | re.IGNORECASE)


def installed_torch_version(roots: tuple[Path, ...]) -> tuple[int, int]:
    """That of the project's own environment, else of the one that runs torchpit."""
    return torch_version_in(package_folders(roots))


def torch_version_in(folders: Iterable[Path]) -> tuple[int, int]:
    """That in the first of these folders of packages that has one."""
    for folder in folders:
        for metadata in folder.glob("torch-*.*-info"):
            if found := re.match(r"torch-(\d+)\.(\d+)", metadata.name):
                return int(found[1]), int(found[2])
    return NEWEST_KNOWN


def package_folders(roots: tuple[Path, ...]) -> Iterator[Path]:
    for environment in (root / name for root in roots for name in _ENVIRONMENTS):
        yield from _folders_in(environment)
    yield from (Path(entry) for entry in sys.path if entry.endswith("-packages"))
    if sys.flags.no_site:  # as in the VS Code extension
        yield from package_folders_of(Path(sys.executable))


def package_folders_of(python: Path) -> Iterator[Path]:
    """Where an interpreter would look. It is not run."""
    # Not resolved: a venv's interpreter is a link to its base. Conda on Windows has no `bin`.
    prefix = python.parent.parent if python.parent.name in ("bin", "Scripts") else python.parent
    yield from _folders_in(prefix)
    with suppress(OSError, ValueError):
        config = (prefix / "pyvenv.cfg").read_text(encoding="utf-8")
        home = re.search(r"^home *= *(.+)", config, re.MULTILINE)
        if home and _SEES_BASE.search(config):
            base = Path(home[1].strip())
            yield from _folders_in(base.parent if base.name == "bin" else base)


def _folders_in(prefix: Path) -> Iterator[Path]:
    for pattern in ("lib/python*/site-packages", "local/lib/python*/*-packages"):
        yield from prefix.glob(pattern)
    yield prefix / "Lib" / "site-packages"
