"""Reads output that is still being written, and gives each crash as soon as it can be told."""

from __future__ import annotations

from dataclasses import replace

from torchpit.evidence.crashes.model import Crash, Execution
from torchpit.evidence.crashes.reader import CrashReader


class LiveReader:
    def __init__(self, execution: Execution) -> None:
        self.execution = execution
        self.is_at_rest = False  # quiet, and not in the middle of a traceback
        self._reader = CrashReader(execution.cwd)
        # Given while the output was quiet. When the reader confirms one, it may be mended.
        self._given_early: list[object] = []

    def feed(self, text: str) -> list[Crash]:
        return self._news(self._reader.feed(text))

    def preview(self) -> list[Crash]:
        """For when the output has gone quiet: a crashed job can hang for long before it ends."""
        pending = self._reader.pending()
        news = self._news(pending)
        self._given_early = [_identity(crash) for crash in pending]
        self.is_at_rest = all(crash.exception or crash.message for crash in pending)
        return news

    def finish(self) -> list[Crash]:
        return self._news(self._reader.finish())

    def _news(self, crashes: list[Crash]) -> list[Crash]:
        self.is_at_rest = False
        news = (crash for crash in crashes if _identity(crash) not in self._given_early)
        return [replace(one, execution=self.execution, cell=self.execution.cell) for one in news]


def _identity(crash: Crash) -> object:
    # Whatever is printed next, such as a prompt, may be read as more of the message.
    return crash.exception, crash.frames, crash.message.partition("\n")[0]
