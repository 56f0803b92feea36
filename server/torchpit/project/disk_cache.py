"""Keeps each entry file's outcome between runs. Trouble with the disk only costs time."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from hashlib import blake2b
from pathlib import Path

import torchpit_rules
from torchpit import __version__

_DAY = 24 * 60 * 60
_KEPT_SECONDS = 30 * _DAY
_SUFFIX = ".outcome"


def default_folder() -> Path | None:
    """Never in the project, where a download could bring a cache with fixes of its own."""
    if chosen := os.environ.get("TORCHPIT_CACHE_DIR"):
        return Path(chosen)
    from platformdirs import user_cache_path

    with suppress(RuntimeError):  # the user has no home
        return user_cache_path("torchpit", appauthor=False) / "outcomes"
    return None


class DiskCache:
    """A file for each entry and each `context`: all that bears on it besides the workspace."""

    def __init__(self, folder: Path, context: object) -> None:
        self._folder = folder
        self._context = repr((_build(), sys.version, context))

    def _file(self, entry: Path) -> Path:
        key = f"{self._context}{entry}".encode(errors="surrogatepass")
        return self._folder / f"{blake2b(key, digest_size=16).hexdigest()}{_SUFFIX}"

    def read(self, entry: Path) -> bytes | None:
        with suppress(OSError):
            return self._file(entry).read_bytes()
        return None

    def write(self, entry: Path, record: bytes) -> None:
        file = self._file(entry)
        draft = file.with_suffix(f".{os.getpid()}{_SUFFIX}")
        with suppress(OSError):
            self._folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            draft.write_bytes(record)
            draft.replace(file)

    def prune(self) -> None:
        """Once a day, removes what was written long ago."""
        stamp, now = self._folder / "pruned", time.time()
        with suppress(OSError):
            if stamp.exists() and stamp.stat().st_mtime > now - _DAY:
                return
            stamp.touch()
            for file in self._folder.glob(f"*{_SUFFIX}"):
                if file.stat().st_mtime < now - _KEPT_SECONDS:
                    file.unlink()


@cache
def _build() -> str:
    """Changes with torchpit's own code, as an install from git keeps its version number."""
    folders = (str(Path(__file__).parents[1]), *torchpit_rules.__path__)
    stamps = sorted(stamp for folder in folders for stamp in _stamps(folder))
    return f"{__version__} {blake2b(repr(stamps).encode()).hexdigest()}"


def _stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith((".py", ".txt")):
                yield entry.path, entry.stat().st_mtime_ns, entry.stat().st_size
            elif entry.name not in ("__pycache__", "examples") and entry.is_dir():
                yield from _stamps(entry.path)
