"""Changes to text."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from torchpit.source.positions import LineTable, Span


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
