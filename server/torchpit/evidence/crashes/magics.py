"""Gives back the line that the user wrote, where a traceback quotes what IPython made of it."""

from __future__ import annotations

import ast
import re
from dataclasses import replace

from torchpit.evidence.crashes.model import Crash, Frame
from torchpit.source.positions import split_lines
from torchpit.source.repair import parse_or_none

_MAGIC_CALL = re.compile(r"(.*?)get_ipython\(\)\.run_(line|cell)_magic(\(.*\))")
_TIMED = ("<timed exec>", "<timed eval>", "<magic-timeit>")


def with_magics_undone(crash: Crash) -> Crash:
    if not any("get_ipython" in (frame.code or "") for frame in crash.call_chain):
        return crash
    return replace(crash, frames=_undone(crash.frames), outer_frames=_undone(crash.outer_frames))


def _undone(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """IPython's own frames, between a magic and the code that it runs, are left out."""
    kept: list[Frame] = []
    body: list[str] = []
    magic_at, cell = None, ""
    for frame in frames:
        if frame.path in _TIMED and cell:
            if magic_at is not None:
                del kept[magic_at + (not body) :]
                magic_at = None
            if 0 < frame.line <= len(body):
                code = body[frame.line - 1].strip()
                kept.append(Frame(cell, frame.line + 1, frame.function, code))
        elif frame.is_user_code and (magic := _magic_in(frame.code or "")):
            magic_at, cell, (line, body) = len(kept), frame.path, magic
            kept.append(replace(frame, code=line, columns=None))
        else:
            kept.append(frame)
    return tuple(kept)


def _magic_in(code: str) -> tuple[str, list[str]] | None:
    """The magic's line, and the lines under it if it is a cell's."""
    found = _MAGIC_CALL.fullmatch(code) if "get_ipython" in code else None
    tree = parse_or_none(found[3]) if found else None
    nodes = ast.walk(tree) if tree else ()
    texts = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    if found is None or len(texts) != (2 if found[2] == "line" else 3):
        return None
    if found[2] == "line":
        return f"{found[1]}%{texts[0]} {texts[1]}", []
    return f"%%{texts[0]} {texts[1]}", split_lines(texts[2].lstrip("\n"))
