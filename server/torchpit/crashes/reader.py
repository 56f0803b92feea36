"""Terminal output, in pieces of any size, to crashes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import BinaryIO

from torchpit.crashes.decoding import decoded_blocks
from torchpit.crashes.episodes import Episodes
from torchpit.crashes.folding import Folder, with_forward_call
from torchpit.crashes.model import Crash
from torchpit.crashes.tracebacks import read_printed
from torchpit.crashes.wrappers import unwrapped


class CrashReader:
    """Reads one command's output, and gives each problem in it once."""

    def __init__(self, cwd: str | None = None) -> None:
        self._cwd = cwd
        self._episodes = Episodes()
        self._folder = Folder()

    def feed(self, text: str) -> list[Crash]:
        """The crashes that this text completes.

        More of a message, a chained error or another rank's copy can always follow, so a crash is
        complete only after some dozens of ordinary lines. Until then `pending` has it.
        """
        return self._read(self._episodes.feed(text), self._folder)

    def pending(self) -> list[Crash]:
        """What `finish` would return now. Consumes nothing."""
        return self._read(self._episodes.copy().finish(), self._folder.copy())

    def finish(self) -> list[Crash]:
        """The crashes that `feed` has not returned, now that the output has ended."""
        return self._read(self._episodes.finish(), self._folder)

    def _read(self, episodes: Iterable[list[str]], folder: Folder) -> list[Crash]:
        return [
            replace(crash, cwd=self._cwd)
            for lines in episodes
            for crash in folder.fold(_crashes_in(lines))
        ]


def read_crashes(stream: BinaryIO, cwd: str | None = None) -> list[Crash]:
    """The crashes in a log or an executed notebook, in any common encoding."""
    reader = CrashReader(cwd)
    crashes = [crash for text in decoded_blocks(stream) for crash in reader.feed(text)]
    return crashes + reader.finish()


def _crashes_in(lines: list[str]) -> list[Crash]:
    printed = read_printed(lines)
    crashes = unwrapped(printed)
    for entry in printed:
        if entry.is_forward_call:
            crashes = with_forward_call(crashes, entry.crash)
    return crashes
