"""On Windows the command prints to pipes, also where it would have had the console."""

from __future__ import annotations

import codecs
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress

from torchpit.cli.wrapper.relay import Relay


def is_console(stream: int) -> bool:
    with suppress(OSError, ValueError):  # `isatty` also holds for NUL
        return bool(os.get_terminal_size(stream))
    return False


def as_a_shell_finds(command: Sequence[str]) -> list[str]:
    """`CreateProcess` looks beside our own interpreter before `PATH`, and finds no `.cmd`."""
    return [shutil.which(command[0]) or command[0], *command[1:]]


def environment() -> dict[str, str]:
    """On a pipe Python holds lines back, and raises for what the ANSI code page lacks."""
    as_on_console = {"PYTHONIOENCODING": "utf-8:surrogateescape", "PYTHONUNBUFFERED": "1"}
    return {**(as_on_console if is_console(1) else {}), **os.environ}


class ConsoleRelay(Relay):
    """A console takes text. Python prints UTF-8 to us, and other programs its code page."""

    def __init__(self, stream: int, listener: Callable[[bytes], None]) -> None:
        super().__init__(stream, os.pipe(), listener)
        self._decoder = codecs.getincrementaldecoder("utf-8")()
        self._console = open(stream, "wb", closefd=False)  # noqa: SIM115  # it takes UTF-8

    def pass_on(self, data: bytes) -> None:
        try:
            text = self._decoder.decode(data)
        except UnicodeDecodeError as error:
            self._decoder.reset()
            text = error.object.decode(os.device_encoding(self.stream) or "oem", "replace")
        self._console.write(text.encode())
        self._console.flush()
