"""Follows lines from one revision of a file to another."""

from __future__ import annotations

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from pathlib import Path

from torchpit.edits.text import TextEdit
from torchpit.source.files import SourceFile
from torchpit.source.positions import Position, Span

# Line by line, so that a half-typed string above cannot change how a line reads.
_BEFORE_COMMENT = re.compile(r"""(?:[^#"']+|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?)*""")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_MOST_LINE_PAIRS = 1_000_000  # beyond this, an exact comparison may take seconds


class LineDiff:
    """Indentation, comments and blank lines count for nothing."""

    def __init__(self, old: str, new: str) -> None:
        (self._old, self._old_code), (self._new, self._new_code) = _read(old), _read(new)
        old_lines, new_lines = list(self._old_code), list(self._new_code)
        pairs = _matching(list(self._old_code.values()), list(self._new_code.values()))
        self._moved_to = {old_lines[before]: new_lines[after] for before, after in pairs}

    def line(self, line: int) -> int | None:
        """Where a line is now, or None if its code has changed."""
        return self._moved_to.get(line)

    def lines(self, first: int, last: int) -> tuple[int, int] | None:
        """Where a run of lines is now, or None if code in it was changed, added or removed."""
        new_first, new_last = self.line(first), self.line(last)
        if new_first is None or new_last is None:
            return None
        before = _between(self._old_code, first, last)
        after = _between(self._new_code, new_first, new_last)
        return (new_first, new_last) if before == after else None

    def span(self, span: Span) -> Span | None:
        moved = self.lines(span.start.line, span.end.line)
        if moved is None:
            return None
        return Span(span.path, self._on(moved[0], span.start), self._on(moved[1], span.end))

    def _on(self, line: int, position: Position) -> Position:
        old, new = self._old.span_of_line(position.line), self._new.span_of_line(line)
        column = position.column + new.start.column - old.start.column
        return Position(line, max(0, min(column, new.end.column)))


diff_between = lru_cache(maxsize=8)(LineDiff)


def edits_between(file: SourceFile, text: str) -> list[TextEdit]:
    """Small edits that make `text` of a file, so that the editor keeps its cursors and marks."""
    old, new = _LINE.findall(file.text), _LINE.findall(text)
    edits, last = [], (-1, -1)
    for pair in [*_matching(old, new), (len(old), len(new))]:
        before, after = "".join(old[last[0] + 1 : pair[0]]), "".join(new[last[1] + 1 : pair[1]])
        if before != after:
            start = file.lines.offset(Position(last[0] + 2, 0))
            head, tail = _equal_ends(before, after)
            if "\r" in (before[:head][-1:], before[: len(before) - tail][-1:]):
                head = tail = 0  # no position lies within a CRLF
            ends = map(file.lines.position, (start + head, start + len(before) - tail))
            edits.append(TextEdit(Span(file.path, *ends), after[head : len(after) - tail]))
        last = pair
    return edits


@lru_cache(maxsize=8)
def _read(content: str) -> tuple[SourceFile, dict[int, str]]:
    """The code of each line. The file is our own, as a shared one would keep its tree alive."""
    file, code = SourceFile(Path(), content), {}
    for number, line in enumerate(file.lines.lines, start=1):
        match = _BEFORE_COMMENT.match(line) if "#" in line else None
        if text := (match[0] if match else line).strip(" \t\f\ufeff"):
            code[number] = text
    return file, code


def _between(code: dict[int, str], first: int, last: int) -> list[str]:
    return [code[line] for line in range(first, last + 1) if line in code]


def _equal_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many items are the same at the start, and how many of the rest at the end."""
    shorter = min(len(old), len(new))
    head = next((i for i in range(shorter) if old[i] != new[i]), shorter)
    return head, next((i for i in range(shorter - head) if old[~i] != new[~i]), shorter - head)


def _matching(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The indices of equal items. Most edits are small, so the equal ends are taken first."""
    head, tail = _equal_ends(old, new)
    before, after = old[head : len(old) - tail], new[head : len(new) - tail]
    is_large = len(before) * len(after) > _MOST_LINE_PAIRS
    middle = SequenceMatcher(None, before, after, autojunk=is_large).get_matching_blocks()
    blocks = [
        (0, 0, head),
        *((head + a, head + b, size) for a, b, size in middle),
        (len(old) - tail, len(new) - tail, tail),
    ]
    return [(a + i, b + i) for a, b, size in blocks for i in range(size)]
