"""Tracebacks inside one line: JSON log records, and strings with escaped line ends."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from torchpit.evidence.crashes.episodes import without_escapes
from torchpit.source.positions import split_lines

_TEXT_KEYS = {"log", "message", "msg", "text", "textPayload", "line", "data", "event", "MESSAGE"}
_HAS_ESCAPED_LINES = re.compile(r'call last\):?(?:\\r)?(?:\\n|#012)|(?:\\n|#012) +File \\?"')
_ESCAPED = re.compile(r"""\\r\\n|\\u001b|\\[nt"'\\]|#012""")
_MEANINGS = {r"\r\n": "\n", r"\n": "\n", "#012": "\n", r"\t": "\t", r"\u001b": "\x1b"}
_END_OF_STRING = re.compile(r"""(?<!\\)"(?:[,}\]].*| \w+=.*)?$|(?<=\\n)'\W*$""")


def rewrite(lines: list[str]) -> list[str]:
    return [piece for line in lines for piece in _expanded(line)]


def _expanded(line: str) -> list[str]:
    start = line.find('{"', 0, 200)
    if start >= 0 and line.rstrip().endswith("}") and not line.startswith("    "):
        try:
            texts = list(_texts(json.loads(line[start:]), is_text=False))
        except (ValueError, RecursionError):
            texts = []
        if texts and "Error" not in line[:start]:
            return [piece for text in texts for piece in _lines_of(text)]
    if match := _HAS_ESCAPED_LINES.search(line):
        last = max(line.rfind("\\n", 0, len(line) - 4), match.start())
        line = line[:last] + _END_OF_STRING.sub("", line[last:])
        return _lines_of(_ESCAPED.sub(lambda found: _MEANINGS.get(found[0], found[0][1]), line))
    return [line]


def _texts(value: object, is_text: bool) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, key in _TEXT_KEYS)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, is_text=True)
    elif isinstance(value, str) and (is_text or "\n" in value or "Error: " in value):
        yield value


def _lines_of(text: str) -> list[str]:
    # JSON can spell half of a surrogate pair, which no output could encode.
    text = text.encode(errors="replace").decode()
    return [without_escapes(line) for line in split_lines(text.rstrip("\r\n"))]
