"""The one place that converts between ways of counting lines and columns."""

from __future__ import annotations

import re
from bisect import bisect_right
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Literal, NamedTuple

Encoding = Literal["utf-8", "utf-16", "utf-32"]

# Not `str.splitlines`: it also breaks at form feeds and U+2028, which Python and LSP do not.
_LINE_END = re.compile(r"\r\n|\r|\n")


class Position(NamedTuple):
    line: int  # from 1
    column: int  # from 0, in code points


class Span(NamedTuple):
    path: Path
    start: Position
    end: Position  # exclusive

    def covers(self, position: Position) -> bool:
        return self.start <= position <= self.end


def split_lines(text: str) -> list[str]:
    """The lines of `text`, without their ends."""
    return _LINE_END.split(text) if "\r" in text else text.split("\n")


def _width(character: str, encoding: Encoding) -> int:
    code = ord(character)
    if encoding == "utf-32" or code < 0x80:
        return 1
    if encoding == "utf-16":
        return 2 if code > 0xFFFF else 1
    return 2 if code < 0x800 else 3 if code <= 0xFFFF else 4


class LineTable:
    """A text's lines, with conversions of positions in it."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.lines = split_lines(text)

    @cached_property
    def _starts(self) -> list[int]:
        if "\r" in self.text:
            return [0, *(end.end() for end in _LINE_END.finditer(self.text))]
        return [*accumulate((len(line) + 1 for line in self.lines[:-1]), initial=0)]

    def line(self, number: int) -> str:
        """A line without its end; empty if there is no such line."""
        return self.lines[number - 1] if 1 <= number <= len(self.lines) else ""

    def offset(self, position: Position) -> int:
        if position.line > len(self.lines):
            return len(self.text)
        return self._starts[position.line - 1] + min(position.column, len(self.line(position.line)))

    def position(self, offset: int) -> Position:
        line = bisect_right(self._starts, offset)
        return Position(line, offset - self._starts[line - 1])

    def between(self, start: Position, end: Position) -> str:
        return self.text[self.offset(start) : self.offset(end)]

    def to_units(self, position: Position, encoding: Encoding) -> int:
        """The column of `position`, counted in the code units of `encoding`."""
        before = self.line(position.line)[: position.column]
        return len(before) if before.isascii() else sum(_width(c, encoding) for c in before)

    def from_units(self, line: int, units: int, encoding: Encoding) -> Position:
        """The position `units` code units into a line, or the line's end if that is nearer."""
        text = self.line(line)
        if text.isascii():
            return Position(line, min(units, len(text)))
        for column, character in enumerate(text):
            units -= _width(character, encoding)
            if units < 0:
                return Position(line, column)
        return Position(line, len(text))
