"""Turns the pieces of output that the client sends into crashes."""

from __future__ import annotations

import asyncio
from collections.abc import Callable

from torchpit.crashes.model import Crash
from torchpit.crashes.reader import CrashReader

_QUIET_SECONDS = 0.3
_MOST_EXECUTIONS = 32


class _Execution:
    def __init__(self, cwd: str | None) -> None:
        self.cwd = cwd
        self.reader = CrashReader(cwd)
        self.quiet_timer: asyncio.TimerHandle | None = None
        self.is_at_rest = False  # quiet, and not in the middle of a traceback
        # Shown while the terminal was quiet. When the reader confirms one, it may be mended.
        self._shown_early: list[object] = []

    def confirm(self, crashes: list[Crash]) -> list[Crash]:
        """Those of the reader's completed crashes that are news."""
        if self.quiet_timer:
            self.quiet_timer.cancel()
        self.is_at_rest = False
        return [crash for crash in crashes if _identity(crash) not in self._shown_early]

    def preview(self) -> list[Crash]:
        pending = self.reader.pending()
        news = self.confirm(pending)
        self._shown_early = [_identity(crash) for crash in pending]
        self.is_at_rest = all(crash.exception or crash.message for crash in pending)
        return news


def _identity(crash: Crash) -> object:
    # Whatever is printed next, such as a prompt, may be read as more of the message.
    return crash.exception, crash.frames, crash.message.partition("\n")[0]


class Terminals:
    def __init__(self, on_crashes: Callable[[list[Crash]], None]) -> None:
        self._on_crashes = on_crashes
        self._executions: dict[str, _Execution] = {}  # the one that has been quiet longest first

    def receive(self, execution_id: str, text: str, cwd: str | None, is_done: bool) -> None:
        execution = self._executions.pop(execution_id, None) or _Execution(cwd)
        self._on_crashes(execution.confirm(execution.reader.feed(text)))
        if is_done:
            self._finish(execution)
            return
        self._executions[execution_id] = execution
        execution.quiet_timer = asyncio.get_running_loop().call_later(
            _QUIET_SECONDS, lambda: self._on_crashes(execution.preview())
        )
        if len(self._executions) > _MOST_EXECUTIONS:
            self._finish(self._executions.pop(next(iter(self._executions))))

    def expect_repeats(self) -> None:
        """Makes the same crash news again, now that the user has tried to mend it.

        A reader gives each crash once, but a nested shell is one execution for many runs.
        """
        for execution_id, execution in self._executions.items():
            if execution.is_at_rest:
                self._executions[execution_id] = _Execution(execution.cwd)

    def _finish(self, execution: _Execution) -> None:
        self._on_crashes(execution.confirm(execution.reader.finish()))
