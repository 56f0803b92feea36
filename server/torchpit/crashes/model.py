"""A crash as the terminal printed it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Frame:
    path: str  # as printed; it may belong to another machine
    line: int
    function: str = ""
    code: str | None = None  # the first quoted line, stripped
    columns: tuple[int, int] | None = None  # the part of `code` that carets mark
    is_user_code: bool = True


@dataclass(frozen=True)
class Crash:
    exception: str
    message: str
    frames: tuple[Frame, ...]  # outermost first
    cwd: str | None = None  # where the command ran, if known

    @property
    def user_frame(self) -> Frame | None:
        """The innermost frame in the user's own code."""
        return next((frame for frame in reversed(self.frames) if frame.is_user_code), None)
