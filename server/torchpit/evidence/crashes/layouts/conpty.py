"""Lines that ConPTY, the terminal layer of Windows, wrapped at the bottom row.

It scrolls with CRLF, moves the cursor back to the last column of the row above, and prints that
row's last character again. Once the cursor's move is dropped, the copy cannot be told from text.
So this works on the raw stream, before it is cut into lines.
"""

from __future__ import annotations

import re

_STYLES = r"(?:\x1b\[[\d;?]{0,20}[mhl]){0,4}"  # colours, and hiding the cursor
_WRAP = re.compile(rf"\r\n{_STYLES}\x1b\[\d{{1,3}};\d{{2,3}}H{_STYLES}([^\x1b\r\n])")
_START_OF_WRAP = re.compile(
    r"\r(?:\n(?:\x1b\[[\d;?]{0,20}[mhlH]){0,9}(?:\x1b(?:\[[\d;?]{0,20})?)?)?\Z"
)
_STYLE = re.compile(r"\x1b\[[\d;?]*[mhl]")
_CONTEXT = 256  # longer than any match


class Unwrapper:
    def __init__(self) -> None:
        self._before = ""  # the end of what it has given
        self._held = ""

    def feed(self, piece: str) -> str:
        """Holds back a line end until the text after it shows whether it is one."""
        text = self._held + piece
        start = _START_OF_WRAP.search(text, max(len(text) - _CONTEXT, 0))
        end = start.start() if start else len(text)
        text, self._held = text[:end], text[end:]
        before, self._before = self._before, (self._before + text[-_CONTEXT:])[-_CONTEXT:]

        def unwrapped(wrap: re.Match[str]) -> str:
            above = (before + text[max(wrap.start() - _CONTEXT, 0) : wrap.start()])[-_CONTEXT:]
            return "" if _STYLE.sub("", above).endswith(wrap[1]) else wrap[0]

        return _WRAP.sub(unwrapped, text) if "\x1b" in text else text

    def finish(self) -> str:
        held, self._held = self._held, ""
        return held
