"""Bytes of unknown encoding to text. charset-normalizer names every encoding.

It is asked two things. The head of a stream tells whether all of it is in UTF-16 or UTF-32.
Otherwise the lines can be told apart as bytes, and need not agree: programs that share a log do
not always share an encoding, and one line that is cut inside a character must not garble the rest.
"""

from __future__ import annotations

import codecs
import math
from collections.abc import Iterator
from typing import BinaryIO

# A progress bar or a logger prints few lines that differ in more than their digits.
SAME_DIGITS = bytes.maketrans(b"023456789", b"1" * 9)

_BLOCK = 1 << 18
_HEAD = 2000
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]
# GB2312 is GBK without its rare characters, whose bytes also spell Western words such as `Léa`.
_NARROW = ["utf_8", "gb2312", "cp1252"]
_NO_SURROGATES = bytes.maketrans(bytes(range(0xD8, 0xE0)), b"N" * 8)  # a head may end inside a pair


def decoded_blocks(stream: BinaryIO) -> Iterator[str]:
    decoder = LineDecoder()
    while block := stream.read(_BLOCK):
        yield decoder.decode(block)
    yield decoder.finish()


def unicode_text(data: bytes) -> str:
    """For a file whose format allows no code page. What does not fit becomes U+FFFD."""
    head = (data * 2)[:_HEAD]  # or the end of a lone line could be cut off
    return data.decode(_wide_encoding(head) or "utf_8_sig", "replace")


class LineDecoder:
    """Decodes one stream in pieces of any size. It may hold back a line until that is whole."""

    def __init__(self) -> None:
        self._head = self._rest = b""
        self._wide: codecs.IncrementalDecoder | None = None

    def decode(self, piece: bytes) -> str:
        if self._wide is None and len(self._head) < _HEAD:
            so_far = self._head + piece
            self._head = so_far[:_HEAD]
            if encoding := _wide_encoding(self._head):
                self._wide, piece = codecs.getincrementaldecoder(encoding)("replace"), so_far
        if self._wide:
            return self._wide.decode(piece)
        piece = self._rest + piece
        end = max(piece.rfind(b"\n"), piece.rfind(b"\r")) + 1
        end = end or (len(piece) if len(piece) > _BLOCK else 0)
        self._rest = piece[end:]
        return _decode_lines(piece[:end])

    def finish(self) -> str:
        rest, self._rest = self._rest, b""
        return self._wide.decode(b"", final=True) if self._wide else _decode_lines(rest)


def _wide_encoding(head: bytes) -> str | None:
    from charset_normalizer import from_bytes

    sample = head[: len(head) // 4 * 4].translate(_NO_SURROGATES)
    matches = from_bytes(sample, cp_isolation=_WIDE, threshold=math.inf)
    # Nearly any bytes can be read as UTF-16, but then they have no lines.
    return next((one.encoding for one in matches if one.bom or "\n" in str(one)), None)


def _decode_lines(data: bytes) -> str:
    if _narrow_encoding(data) == "utf_8":
        return data.decode("utf_8_sig", "replace")
    forms, lines = data.translate(SAME_DIGITS).splitlines(), data.splitlines(keepends=True)
    encodings = dict(_encodings([form for form in dict.fromkeys(forms) if not form.isascii()]))
    pairs = zip(forms, lines, strict=True)
    return "".join(line.decode(encodings.get(form) or "utf_8", "replace") for form, line in pairs)


def _encodings(lines: list[bytes]) -> Iterator[tuple[bytes, str | None]]:
    """Asks about many lines at once where it can, as asking is slow. Windows-1252 fits any mix."""
    encoding = _narrow_encoding(b"\n".join(lines))
    if len(lines) == 1 or encoding not in ("cp1252", None):
        yield from ((line, encoding) for line in lines)
    else:
        step = math.ceil(len(lines) / 16)
        for start in range(0, len(lines), step):
            yield from _encodings(lines[start : start + step])


def _narrow_encoding(data: bytes) -> str | None:
    from charset_normalizer import from_bytes

    # It takes colours, bars and formulas for signs of a wrong encoding, and would then misread
    # good UTF-8. So it rates only a blank, and goes by the encodings that fit all of the bytes.
    best = from_bytes(
        b" " + data, steps=1, chunk_size=1, cp_isolation=_NARROW, preemptive_behaviour=False
    ).best()
    return best.encoding if best else None
