"""The process's streams and exit status. All text passes through `Console`, which disarms it."""

from __future__ import annotations

import os
import sys
import unicodedata
from enum import Enum, IntEnum
from pathlib import Path
from typing import BinaryIO, Literal, TextIO

# These reorder the text around them, so that code can look like other code.
_DIRECTION_CONTROLS = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


class ExitStatus(IntEnum):
    CLEAN = 0
    FINDINGS = 1
    BAD_INPUT = 2
    INTERRUPTED = 130


class BadInput(Exception):
    """The command cannot go on. The message names the cause."""


class Style(Enum):
    BOLD = "1"
    RED = "1;31"
    GREEN = "1;32"
    YELLOW = "1;33"
    BLUE = "1;34"
    CYAN = "1;36"


Piece = str | tuple[str, Style]


class Console:
    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream  # None if the process was started without it
        self._encoding = stream.encoding if stream else "ascii"
        self.is_terminal = stream is not None and stream.isatty()
        self._has_colour = self.is_terminal and _wants_colour()
        self._status_width = 0

    def line(self, *pieces: Piece) -> None:
        self._write("".join(map(self._render, pieces)) + "\n")

    def lines(self, text: str) -> None:
        """Writes text whose line breaks are torchpit's own."""
        self._write("".join(self.printable(line) + "\n" for line in text.rstrip().split("\n")))

    def status(self, text: str) -> None:
        """A line that the next one overwrites, on a terminal. An empty one wipes it."""
        if self.is_terminal and os.environ.get("TERM") != "dumb" and (text or self._status_width):
            self._write(f"\r{self.printable(text):{self._status_width}}\r")
            self._status_width = len(text)

    def raw(self, data: bytes) -> None:
        """A file's own bytes, for another program to read. A terminal still gets only text."""
        if data and self.is_terminal:
            self.lines(data.decode(self._encoding, "replace").replace("\r\n", "\n"))
        elif data:
            self._write(data)

    def tell(self, level: Literal["error", "warning", "note"], message: str) -> None:
        style = {"error": Style.RED, "warning": Style.YELLOW, "note": Style.CYAN}[level]
        self.line((f"torchpit: {level}:", style), " ", message)

    def printable(self, text: str) -> str:
        """`text` with an escape for each character that the stream cannot show as it is."""
        if not text.isprintable():
            text = "".join(map(_disarmed, text))
        return text.encode(self._encoding, "backslashreplace").decode(self._encoding)

    def width(self, text: str) -> int:
        """How many cells `text` takes when this console writes it."""
        return sum(map(_cells, self.printable(text)))

    def _render(self, piece: Piece) -> str:
        if isinstance(piece, str):
            return self.printable(piece)
        text, style = self.printable(piece[0]), piece[1]
        return f"\x1b[{style.value}m{text}\x1b[0m" if self._has_colour else text

    def _write(self, text: str | bytes) -> None:
        if self._stream is None:
            return
        try:
            if isinstance(text, bytes):
                self._stream.buffer.write(text)
            else:
                self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            # Python would flush the rest at exit, and fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if not isinstance(error, BrokenPipeError):
                raise BadInput(f"cannot write the output: {error.strerror}") from error


def standard_input() -> BinaryIO:
    if sys.stdin is None:
        raise BadInput("cannot read standard input: it is closed")
    return sys.stdin.buffer


def shown_path(path: Path) -> str:
    """Relative to the working directory, if it lies under it."""
    here = Path.cwd()
    return str(path.relative_to(here) if path.is_relative_to(here) else path)


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _wants_colour() -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if os.name == "nt":  # the classic console prints colour codes as text
        return "WT_SESSION" in os.environ or "TERM_PROGRAM" in os.environ
    return os.environ.get("TERM") != "dumb"


def _disarmed(character: str) -> str:
    if character == "\t":
        return "    "
    is_control = unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp")
    return ascii(character)[1:-1] if is_control or character in _DIRECTION_CONTROLS else character


def _cells(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1
