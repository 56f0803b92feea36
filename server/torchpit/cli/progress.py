"""A bar on standard error, which appears only on a terminal and once a run has become long."""

from __future__ import annotations

import time

from torchpit.cli.console import Console

_SECONDS_BEFORE_IT_SHOWS = 1.0
_SECONDS_BETWEEN_UPDATES = 0.1
_WIDTH = 24


class ProgressBar:
    def __init__(self, err: Console) -> None:
        self._err = err
        self._next_update = time.monotonic() + _SECONDS_BEFORE_IT_SHOWS

    def update(self, done: int, total: int) -> None:
        if done < total and (now := time.monotonic()) >= self._next_update:
            self._next_update = now + _SECONDS_BETWEEN_UPDATES
            bar = "=" * (_WIDTH * done // total) + ">"
            self._err.status(f"Checking [{bar:{_WIDTH}}] {done}/{total} files")

    def clear(self) -> None:
        self._err.status("")
