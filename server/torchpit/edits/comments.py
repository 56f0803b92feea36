"""Finds comments, also in a file that does not parse."""

from __future__ import annotations

import re
from collections import Counter

from torchpit.edits.text import TextEdit, apply_edits
from torchpit.source.files import SourceFile

# A comment, a string or a line continuation. `tokenize` gives up at the first half-typed line.
TOKEN = re.compile(
    r"""
      \#[^\r\n]*
    | \"\"\"(?:\\.|[^\\])*?\"\"\"
    | '''(?:\\.|[^\\])*?'''
    | "(?:\\\r\n|\\.|[^"\\\r\n])*"?
    | '(?:\\\r\n|\\.|[^'\\\r\n])*'?
    | \\(?:\r\n|\r|\n)
    """,
    re.VERBOSE | re.DOTALL,
)


def comments_lost(file: SourceFile, edits: list[TextEdit]) -> list[str]:
    """Those that edits of a file remove, and do not write again."""
    if not any("#" in file.lines.line(row) for edit in edits for row in _rows_of(edit)):
        return []
    before, after = (_comments_in(text) for text in (file.text, apply_edits(file.text, edits)))
    return list((before - after).elements())


def _rows_of(edit: TextEdit) -> range:
    return range(edit.span.start.line, edit.span.end.line + 1)


def _comments_in(text: str) -> Counter[str]:
    return Counter(token for token in TOKEN.findall(text) if token.startswith("#"))
