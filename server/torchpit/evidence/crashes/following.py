"""Follows log files through growth, truncation and rotation."""

from __future__ import annotations

import os
import stat
import time
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from torchpit.evidence.crashes.live import LiveReader
from torchpit.evidence.crashes.model import Crash, Execution
from torchpit.source.decoding import LineDecoder
from torchpit.source.globbing import RepeatedGlob

_MOST_LOGS = 64  # the newest
_MOST_BYTES_AT_ONCE = 4 << 20  # a crash ends its log, so a larger growth is skipped to its end
_FINGERPRINT_BYTES = 64
_SEARCH_SECONDS_PER_POLL = 0.007  # of processor time; a longer search is made less often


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
        self._searched: tuple[tuple[Path, str], ...] = ()
        self._glob = RepeatedGlob()
        self._last_cost = self._debt = 0.0

    def poll(self, patterns: Iterable[tuple[Path, str]]) -> list[Crash]:
        """Each pattern comes with the folder to which it is relative."""
        self._debt -= _SEARCH_SECONDS_PER_POLL
        if (wanted := tuple(patterns)) != self._searched or self._debt <= 0:
            start = time.thread_time()
            self._search(wanted)
            cost = time.thread_time() - start
            # One long search, such as the first, says nothing of the next.
            self._debt, self._last_cost = min(cost, self._last_cost), cost
        crashes: list[Crash] = []
        for path, log in self._logs.items():
            with suppress(OSError):
                if status := _status_of_file(path):
                    crashes += log.poll(status)
        return crashes

    def _search(self, patterns: tuple[tuple[Path, str], ...]) -> None:
        found = self._glob.search((folder, os.path.expanduser(text)) for folder, text in patterns)
        logs: dict[str, _Log] = {}
        for pattern, paths in zip(patterns, found, strict=True):
            is_new = pattern not in self._known_patterns
            self._known_patterns.add(pattern)
            for age, (path, status) in enumerate(_newest_first(paths)):
                offset = status.st_size if is_new and age else 0
                logs[path] = self._logs.get(path) or logs.get(path) or _Log(path, offset)
        self._logs, self._searched = logs, patterns


def _newest_first(paths: list[str]) -> list[tuple[str, os.stat_result]]:
    found = [(path, status) for path in paths if (status := _status_of_file(path))]
    return sorted(found, key=lambda item: -item[1].st_mtime_ns)[:_MOST_LOGS]


def _status_of_file(path: str) -> os.stat_result | None:
    """None for all but a regular file: reading a pipe would block."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status if stat.S_ISREG(status.st_mode) else None
