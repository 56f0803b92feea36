"""Finds statements and strings in text that Python's own tokenizer would give up on."""

from __future__ import annotations

import re
from collections.abc import Iterator

_TOKEN = re.compile(
    r"""\#.*|\"\"\"|'''|"(?:\\.|[^"\\])*"?|'(?:\\.|[^'\\])*'?|[(\[{]|[)\]}]|\\$""",
)
_CLOSING = {quote: re.compile(rf"\\.|{quote}") for quote in ('"""', "'''")}
_TRIPLE_QUOTE = re.compile("\"\"\"|'''")
_BLOCK_START = re.compile(r"@|(?:def|async def|class|import|while|try|with)\b|if __name__")


def top_level_blocks(lines: list[str]) -> list[int]:
    """The rows at which the text can be cut into parts that parse alone."""
    strings = list(_long_strings(lines))
    # After a quote that is not closed, there is no telling what is a string.
    is_balanced = not strings or strings[-1].stop <= len(lines)
    hidden = {row for rows in strings for row in rows[1:]} if is_balanced else set()
    starts, is_decorated = [0], False
    for row, line in enumerate(lines):
        if row not in hidden and _BLOCK_START.match(line):
            if row and not is_decorated:
                starts.append(row)
            is_decorated = line.startswith("@")
    return starts


def unclosed_string(lines: list[str]) -> int | None:
    """The row of a triple quote that lacks its partner, and so turns the later ones around."""
    strings = list(_long_strings(lines))
    if not strings or strings[-1].stop <= len(lines):
        return None
    for rows in strings[:-1]:
        above, closing = lines[rows[-2]], _TRIPLE_QUOTE.split(lines[rows[-1]])
        is_docstring = above.rstrip().endswith(":") and not closing[0].strip(" \trRfFuU")
        if is_docstring or closing[1][:1].isalnum() or re.search(r"[=(] ?[rfb]?$", closing[0]):
            return rows.start
    return strings[-1].start


def _long_strings(lines: list[str]) -> Iterator[range]:
    """The rows of each string of several lines. One that never ends reaches past the text."""
    start, quote = 0, ""
    for row, line in enumerate(lines):
        if '"""' in line or "'''" in line:
            was_open = bool(quote)
            is_closed = was_open and quote in _CLOSING[quote].findall(line)
            quote = scan_line(line, quote)[1]
            if is_closed:
                yield range(start, row + 1)
            if is_closed or not was_open:
                start = row
    if quote:
        yield range(start, len(lines) + 1)


def statement_rows(lines: list[str]) -> list[range]:
    """The rows of each statement or header. An open bracket ends where the indentation does."""
    found: list[range] = []
    depth, quote, continued = 0, "", False
    for row, line in enumerate(lines):
        stripped = line.lstrip()
        if not quote and (not stripped or stripped.startswith("#")):
            continue
        is_inside = depth > 0 and (
            stripped[:1] in ")]}"
            or len(indentation(line)) > len(indentation(lines[found[-1].start]))
        )
        if quote or continued or is_inside:
            found[-1] = range(found[-1].start, row + 1)
        else:
            found.append(range(row, row + 1))
            depth = 0
        change, quote, continued = scan_line(line, quote)
        depth = max(depth + change, 0)
    return found


def scan_line(line: str, quote: str) -> tuple[int, str, bool]:
    """The change in bracket depth, the open triple quote, and whether a backslash ends the line."""
    depth, at = 0, 0
    while True:
        if quote:
            closing = next((m for m in _CLOSING[quote].finditer(line, at) if m[0] == quote), None)
            if closing is None:
                return depth, quote, False
            quote, at = "", closing.end()
        match = _TOKEN.search(line, at)
        if match is None or match[0] == "\\":
            return depth, "", match is not None
        token, at = match[0], match.end()
        if token in ('"""', "'''"):
            quote = token
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))


def indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
