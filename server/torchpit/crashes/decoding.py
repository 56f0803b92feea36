"""Bytes of unknown encoding to text."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

# A progress bar or a logger prints few lines that differ in more than their digits.
SAME_DIGITS = bytes.maketrans(b"023456789", b"1" * 9)

_BLOCK = 1 << 18
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_RUNS_OF_HIGH_BYTES = re.compile(rb"[\x80-\xff]{2}")


def decoded_blocks(stream: BinaryIO) -> Iterator[str]:
    block = stream.read(_BLOCK)
    while 0 < len(block) < 64 and (more := stream.read(_BLOCK)):  # a raw pipe gives what it has
        block += more
    if wide := _wide_encoding(block):
        decoder = codecs.getincrementaldecoder(wide)("replace")
        while block:
            yield decoder.decode(block)
            block = stream.read(_BLOCK)
        return
    lines, block = LineDecoder(), block.removeprefix(codecs.BOM_UTF8)
    while block:
        yield lines.decode(block)
        block = stream.read(_BLOCK)
    yield lines.finish()


class LineDecoder:
    """Holds back the end of a piece until its line is whole."""

    def __init__(self) -> None:
        self._rest = b""

    def decode(self, piece: bytes) -> str:
        piece = self._rest + piece
        end = max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1
        end = end or (len(piece) if len(piece) > _BLOCK else 0)
        self._rest = piece[end:]
        return _decode_lines(piece[:end])

    def finish(self) -> str:
        rest, self._rest = self._rest, b""
        return _decode_lines(rest)


def _wide_encoding(head: bytes) -> str | None:
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    even, odd = head[0:2000:2].count(0), head[1:2000:2].count(0)
    if max(even, odd) > min(len(head), 2000) / 4 and min(even, odd) < max(even, odd) / 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _decode_lines(data: bytes) -> str:
    # Programs that share a log do not always share an encoding, so each line is judged alone.
    try:
        return data.decode()
    except UnicodeDecodeError:
        forms, lines = data.translate(SAME_DIGITS).splitlines(), data.splitlines(keepends=True)
    encodings = {form: _encoding_of(form) for form in set(forms)}
    needed = {encoding for form, encoding in encodings.items() if not form.isascii()}
    if len(needed) == 1:
        return data.decode(needed.pop(), "replace")
    pairs = zip(forms, lines, strict=True)
    return "".join(line.decode(encodings[form], "replace") for form, line in pairs)


def _encoding_of(line: bytes) -> str:
    as_utf8 = line.decode(errors="replace")
    damaged = as_utf8.count("\ufffd")
    if damaged * 4 <= len(as_utf8) - len(as_utf8.encode("ascii", "ignore")):
        return "utf-8"
    # Western text has its accented letters one at a time.
    for encoding in ("gbk", "cp932", "cp1251") if _RUNS_OF_HIGH_BYTES.search(line) else ():
        with suppress(UnicodeDecodeError):
            line.decode(encoding)
            return encoding
    return "cp1252"
