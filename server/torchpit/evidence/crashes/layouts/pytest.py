"""pytest's long, short and line styles. The long one prints a frame's place after its source."""

from __future__ import annotations

import re

from torchpit.evidence.crashes import grammar
from torchpit.evidence.crashes.carets import is_caret_row

_PLACE = re.compile(
    r"(?P<path>[^\s>](?:(?!: ).){0,1000}?\.py|<[^<>]{1,100}>):(?P<line>\d{1,9}):"
    r"(?: in (?P<function>\S+)| (?P<exception>\w+)(?P<message>: .*)?| ?)"
)
_DEFINITION = re.compile(r"\s+(?:async )?def (\w+)")
_END_OF_MESSAGE = ["", "", ""]


def rewrite(lines: list[str]) -> list[str]:
    if not any(line.startswith("E   ") or "= FAILURES =" in line for line in lines):
        return lines
    report = _Report()
    for line in lines:
        report.read(line)
    report.end_entry()
    return report.lines


class _Report:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._function = ""
        self._marked: list[str] = []  # the line after `>`, and its carets
        self._error: list[str] = []  # the lines after `E`

    def read(self, line: str) -> None:
        place = _PLACE.fullmatch(line)
        if line.startswith(">   "):
            self.end_entry()
            self._function = self._drop_listing()
            self._marked = [f" {line[1:]}"]
        elif len(self._marked) == 1 and is_caret_row(line):
            self._marked.append(line)
        elif line.startswith("E   ") or line.rstrip() == "E":
            self._error.append(line[1:])
        elif place and not (place["exception"] or "").endswith("Warning"):
            self._place(place)
        elif line.startswith(("___", "===", "---")) or grammar.link_in(line) or not self._marked:
            self.end_entry()
            self.lines.append(line)

    def _drop_listing(self) -> str:
        """Removes the source above the marked line, and gives its function's name."""
        function = ""
        while self.lines and not self.lines[-1][:4].strip():
            if definition := _DEFINITION.match(self.lines.pop()):
                function = definition[1]
        return function

    def _place(self, place: re.Match[str]) -> None:
        if place["function"]:
            self.end_entry()
        elif place["message"]:  # the line style, which repeats the message
            self._error = [place["exception"] + place["message"]]
        function = place["function"] or self._function
        self.lines += [grammar.frame_line(place["path"], place["line"], function), *self._marked]
        if not place["function"]:
            self.end_entry()
            self.lines.append("_")  # keeps the quoted line from being taken for the next listing

    def end_entry(self) -> None:
        if self._error:
            margin = grammar.indent_of(self._error[0])
            first, *others = (line[margin:] for line in self._error)
            name = "AssertionError: " if first.startswith("assert ") else ""
            self.lines += [name + first, *others, *_END_OF_MESSAGE, "_"]
        self._function, self._marked, self._error = "", [], []
