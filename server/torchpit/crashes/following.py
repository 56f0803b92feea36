"""Follows log files through growth, truncation and rotation."""

from __future__ import annotations

import glob
import os
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from torchpit.crashes.decoding import LineDecoder
from torchpit.crashes.live import LiveReader
from torchpit.crashes.model import Crash, Execution

_MOST_LOGS = 64  # the newest
_MOST_BYTES_AT_ONCE = 4 << 20  # a crash ends its log, so a larger growth is skipped to its end
_FINGERPRINT_BYTES = 64


class _Log:
    def __init__(self, path: str, offset: int) -> None:
        self._path, self._offset = path, offset
        self._last_bytes = b""  # those before the offset: if they change, the file was replaced
        self._stamp: tuple[int, ...] | None = None
        self._begin()

    def _begin(self) -> None:
        self._decoder = LineDecoder()
        self._reader = LiveReader(Execution(uuid.uuid4().hex))

    def poll(self, status: os.stat_result) -> list[Crash]:
        stamp, before = (status.st_ino, status.st_size, status.st_mtime_ns), self._stamp
        if stamp == before:
            return []
        with open(self._path, "rb") as file:
            self._stamp = stamp
            if self._is_replaced(file, status) or (before and before[0] != status.st_ino):
                self._offset, self._last_bytes = 0, b""
                self._begin()
            file.seek(max(self._offset, status.st_size - _MOST_BYTES_AT_ONCE))
            data = file.read(_MOST_BYTES_AT_ONCE)
            self._offset = file.tell()
        self._last_bytes = (self._last_bytes + data)[-_FINGERPRINT_BYTES:]
        return self._reader.feed(self._decoder.decode(data)) + self._reader.preview()

    def _is_replaced(self, file: BinaryIO, status: os.stat_result) -> bool:
        file.seek(self._offset - len(self._last_bytes))
        return status.st_size < self._offset or file.read(len(self._last_bytes)) != self._last_bytes


class LogFollower:
    """Of the logs that a new pattern finds, only the newest is read for its past."""

    def __init__(self) -> None:
        self._logs: dict[str, _Log] = {}
        self._known_patterns: set[tuple[Path, str]] = set()

    def poll(self, patterns: Iterable[tuple[Path, str]]) -> list[Crash]:
        """Each pattern comes with the folder to which it is relative."""
        crashes: list[Crash] = []
        logs: dict[str, _Log] = {}
        for folder, pattern in patterns:
            is_new = (folder, pattern) not in self._known_patterns
            self._known_patterns.add((folder, pattern))
            for age, (path, status) in enumerate(_newest_first(folder, pattern)):
                offset = status.st_size if is_new and age else 0
                logs[path] = self._logs.get(path) or logs.get(path) or _Log(path, offset)
                with suppress(OSError):
                    crashes += logs[path].poll(status)
        self._logs = logs
        return crashes


def _newest_first(folder: Path, pattern: str) -> list[tuple[str, os.stat_result]]:
    found = []
    for name in glob.iglob(os.path.expanduser(pattern), root_dir=folder, recursive=True):
        with suppress(OSError):
            if os.path.isfile(path := os.path.join(folder, name)):
                found.append((path, os.stat(path)))
    return sorted(found, key=lambda item: -item[1].st_mtime_ns)[:_MOST_LOGS]
