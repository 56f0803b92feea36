"""Turns the pieces of output that the client sends into crashes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from torchpit.evidence.crashes.live import LiveReader
from torchpit.evidence.crashes.model import Crash, Execution

_QUIET_SECONDS = 0.3
_MOST_EXECUTIONS = 32


class Terminals:
    def __init__(self, on_crashes: Callable[[list[Crash]], None]) -> None:
        self._on_crashes = on_crashes
        # By execution. The one that has been quiet longest comes first.
        self._readers: dict[str, tuple[LiveReader, asyncio.TimerHandle]] = {}

    def receive(self, execution: Execution, text: str, is_done: bool) -> None:
        reader = self._take(execution.id) or LiveReader(execution)
        self._on_crashes(reader.feed(text))
        if is_done:
            self._on_crashes(reader.finish())
            return
        timer = asyncio.get_running_loop().call_later(
            _QUIET_SECONDS, lambda: self._on_crashes(reader.preview())
        )
        self._readers[execution.id] = reader, timer
        if len(self._readers) > _MOST_EXECUTIONS and (
            oldest := self._take(next(iter(self._readers)))
        ):
            self._on_crashes(oldest.finish())

    def expect_repeats(self) -> None:
        """Makes the same crash news again, now that the user has tried to mend it.

        A reader gives each crash once, but a nested shell is one execution for many runs.
        """
        for execution_id, (reader, timer) in self._readers.items():
            if reader.is_at_rest:
                self._readers[execution_id] = LiveReader(reader.execution), timer

    def _take(self, execution_id: str) -> LiveReader | None:
        if execution_id not in self._readers:
            return None
        reader, timer = self._readers.pop(execution_id)
        timer.cancel()
        return reader
