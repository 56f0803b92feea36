"""The columns that a row of carets marks in the line above it."""

from __future__ import annotations

import re
import unicodedata
from itertools import accumulate

_CARETS = re.compile(r"\s*([~^]+)\s*")
_INSIDE_WORD = re.compile(r"\w\w")


def is_caret_row(line: str) -> bool:
    return _CARETS.fullmatch(line) is not None


def display_width(character: str) -> int:
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def marked_columns(quoted: str, row: str) -> tuple[int, int] | None:
    """In code points of the stripped line. `quoted` must still have its indentation."""
    match = _CARETS.fullmatch(row)
    code = quoted.strip()
    indent = len(quoted) - len(quoted.lstrip())
    if match is None or not indent:  # a paste that lost the indentation has moved the carets
        return None
    start, end = match.start(1) - indent, match.end(1) - indent
    readings = [(start, end)]
    if not code.isascii():
        # Early 3.11 and 3.12 releases count code points; later ones count terminal cells.
        cells = [0, *accumulate(map(display_width, code))]
        if start in cells and end in cells:
            readings.insert(0, (cells.index(start), cells.index(end)))
    possible = [(first, last) for first, last in readings if 0 <= first < last <= len(code)]
    whole = [span for span in possible if _is_whole(code, *span)]
    return whole[0] if whole else None


def _is_whole(code: str, start: int, end: int) -> bool:
    """Whether the range can be an expression, or the first line of one."""
    marked = code[start:end]
    if marked != marked.strip() or marked[0] in ",=)]}":
        return False
    if any(_INSIDE_WORD.fullmatch(code, max(edge - 1, 0), edge + 1) for edge in (start, end)):
        return False
    bare = re.sub(r"""'[^']*'|"[^"]*\"""", "", marked)
    depth = sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}"))
    return depth == 0 or (depth > 0 and code[end:].lstrip()[:1] in ("", "#"))
