"""Changes to text."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from torchpit.source.positions import LineTable, Position, Span, split_lines


class TextEdit(NamedTuple):
    span: Span
    text: str


def apply_edits(text: str, edits: Iterable[TextEdit]) -> str:
    """`text` after edits that do not overlap."""
    lines = LineTable(text)
    for span, replacement in sorted(edits, reverse=True):
        text = text[: lines.offset(span.start)] + replacement + text[lines.offset(span.end) :]
    return text


def combined(edits: Iterable[TextEdit]) -> list[TextEdit] | None:
    """In order, with edits that touch joined into one, so that no client has to order them.

    Insertions at one place keep the order in which they come. None if two edits overlap.
    """
    result: list[TextEdit] = []
    for span, text in sorted(dict.fromkeys(edits), key=lambda edit: edit.span):
        last = result[-1].span if result else None
        if last is None or last.path != span.path or last.end < span.start:
            result.append(TextEdit(span, text))
        elif last.end == span.start:
            result[-1] = TextEdit(last._replace(end=span.end), result[-1].text + text)
        else:
            return None
    return result


def moved(span: Span, edits: Iterable[TextEdit]) -> Span:
    """Where `span` lies after edits of its file. It takes in the edits that touch it."""
    start, end = span.start, span.end
    for (_, first, last), text in sorted(edits, reverse=True):
        if first > end:
            continue
        lines = split_lines(text)
        column = len(lines[-1]) + (first.column if len(lines) == 1 else 0)
        new_last = Position(first.line + len(lines) - 1, column)
        start = _shifted(start, last, new_last) if last < start else min(start, first)
        end = _shifted(max(end, last), last, new_last)
    return Span(span.path, start, end)


def _shifted(position: Position, old: Position, new: Position) -> Position:
    """`position` lies at or after `old`, which has moved to `new`."""
    if position.line == old.line:
        return Position(new.line, position.column + new.column - old.column)
    return Position(position.line + new.line - old.line, position.column)
