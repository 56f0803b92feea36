"""Collects the frames of one traceback, also when several processes print it at once."""

from __future__ import annotations

import re
from dataclasses import replace

from torchpit.evidence.crashes import grammar
from torchpit.evidence.crashes.carets import marked_columns
from torchpit.evidence.crashes.model import Frame

_MOST_FRAMES = 400
_REPEATED_NAME = re.compile(r"([\w.]{1,200}?(?:Error|Exception))\1+(?:: )+")
_NOT_CODE = re.compile(r"[│└|^~]|\[Previous line|\.\.\.|\(Triggered internally|-> |\d+%\|")


class Stack:
    def __init__(self, has_header: bool) -> None:
        self.has_header = has_header
        self.copies = 1  # how many processes are printing it
        self.is_interleaved = False
        self.indent = 0  # of its `File` lines
        self._frames: list[Frame] = []
        self._places: set[tuple[str, int]] = set()
        self._quoted: list[str] = []
        self._wants_code = False

    def __bool__(self) -> bool:
        return bool(self._frames)

    @property
    def first(self) -> Frame:
        return self._frames[0]

    @property
    def frames(self) -> tuple[Frame, ...]:
        if not self.is_interleaved:
            return tuple(self._frames)
        return tuple(replace(frame, columns=None) for frame in self._frames)

    def add_copy(self) -> None:
        self.copies += 1
        self.is_interleaved = True

    def add_frame(self, frame: Frame, indent: int) -> None:
        # Whichever copy is ahead prints the next frame first; the others only repeat it.
        if self.is_interleaved and (frame.path, frame.line) in self._places:
            return
        if len(self._frames) >= _MOST_FRAMES:
            del self._frames[_MOST_FRAMES // 2]
        self._places.add((frame.path, frame.line))
        self._frames.append(frame)
        self.indent = indent
        self._wants_code = True

    def add_text(self, line: str, below: str) -> None:
        """A line between frames, with the line below it, which may hold carets."""
        code = self._unseen_part(line) if self.is_interleaved else line.strip()
        if not self._wants_code or not code or _NOT_CODE.match(code):
            return
        if self.indent and not grammar.indent_of(line):
            return  # other output that got in between
        self._wants_code = False
        self._quoted = [*self._quoted[-50:], code]
        self._frames[-1] = replace(
            self._frames[-1],
            code=code.removesuffix(grammar.CROPPED),
            columns=marked_columns(line, below),
            is_cropped=code.endswith(grammar.CROPPED),
        )

    def untangled(self, line: str) -> str:
        """Python writes an error's name, colon and message one by one, so copies mix in a line."""
        line = self._unseen_part(line)
        if match := _REPEATED_NAME.match(line):
            line = f"{match[1]}: {line[match.end() :]}"
        name, _, message = line.partition(": ")
        message = message.removeprefix(name).lstrip(": ^~").partition(f"{name}: ")[0]
        message = message.removesuffix(name).partition(f": {message[:30]}")[0]
        if len(message) < 10:
            return line
        return f"{name}: {_once(message)}"

    def _unseen_part(self, line: str) -> str:
        code = line.strip(" ^~")
        for known in self._quoted:
            code = code.removeprefix(known).removesuffix(known).strip(" ^~")
        return _once(code)


def _once(text: str) -> str:
    """One copy of a text that several processes wrote side by side."""
    return text[: (text + text).find(text, 1)] if len(text) > 5 else text
