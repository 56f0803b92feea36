"""debugpy and faulthandler print the error first, and then its frames from the inside out."""

from __future__ import annotations

import re

from torchpit.evidence.crashes import grammar

_DEBUGPY = re.compile(r"Exception has occurred: ([\w.]+)")
_FAULTHANDLER = "Fatal Python error: "
_MOST_LINES_BEFORE_FRAMES = 40


def rewrite(lines: list[str]) -> list[str]:
    rewritten: list[str] = []
    row = 0
    while row < len(lines):
        line = lines[row]
        row += 1
        ahead = lines[row : row + _MOST_LINES_BEFORE_FRAMES]
        if debugged := _DEBUGPY.match(line):
            start = next((i for i, text in enumerate(ahead) if grammar.FRAME.search(text)), None)
            first, *others = ahead[: 1 if start is None else start] or [""]
            frames, row = _frames(lines, row + (1 if start is None else start))
            rewritten += [grammar.HEADER, *frames, f"{debugged[1]}: {first}", *others]
        elif _FAULTHANDLER in line:
            rest = lines[row : row + 500]  # other threads' stacks can come first
            start = next((i for i, text in enumerate(rest) if "Current thread" in text), None)
            frames = [] if start is None else _frames(lines, row + start + 1)[0]
            rewritten += [*([grammar.HEADER] if frames else []), *frames, line]
        else:
            rewritten.append(line)
    return rewritten


def _frames(lines: list[str], row: int) -> tuple[list[str], int]:
    """The frames from `row` on, outermost first, and the row after them."""
    frames: list[list[str]] = []
    while row < len(lines) and len(frames) < 200:
        if grammar.FRAME.search(lines[row]):
            frames.append([lines[row]])
        elif frames and lines[row].startswith("    "):
            frames[-1].append(lines[row])
        else:
            break
        row += 1
    return [line for frame in reversed(frames) for line in frame], row
