"""Crashes from the `# %%` cells of a script, as VS Code's Interactive Window runs them.

The kernel counts a frame's line from the top of its cell. The frame is named `Cell In[3]`, or
the editor has put the script's path in that place and left the number as it was.
"""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from torchpit.evidence.crashes.locate import lines_quoted_by
from torchpit.evidence.crashes.model import Crash, Frame
from torchpit.evidence.crashes.paths import is_cell
from torchpit.source.files import SourceFile

_MARKER = re.compile(r"\s*#\s*(?:%%|<codecell>|In\[\d*\s?\])")


def cell_number_at(script: SourceFile, line: int) -> int:
    """The code above the first marker is cell 0."""
    return sum(marker <= line for marker in _markers(script))


def with_script_lines(crash: Crash, script: SourceFile) -> Crash:
    """As if the whole script had run. A frame whose line is in doubt is left without a file."""
    tops = [0, *_markers(script)]
    printing = crash.cell.number if crash.cell else None

    def rank(frame: Frame, line: int) -> tuple[bool, bool]:
        cell = sum(top <= line for top in tops) - 1
        below = range(tops[cell] + 1, line + 1)
        first = next(row for row in below if script.lines.line(row).strip())
        # The marker is sent with the code or not, and IPython drops the blank lines at the top.
        is_at_its_number = frame.line in (line - tops[cell] + 1, line - first + 1)
        is_top = not crash.is_warning and frame == crash.call_chain[0]
        return is_top and cell == printing, is_at_its_number

    def placed(frame: Frame) -> Frame:
        if not is_cell(frame.path) and Path(frame.path) != script.path:
            return frame
        ranks = {line: rank(frame, line) for line in lines_quoted_by(frame, script)}
        best = [line for line in ranks if ranks[line] == max(ranks.values())]
        if len(best) == 1:
            return replace(frame, path=str(script.path), line=best[0])
        return frame if is_cell(frame.path) else replace(frame, path="Cell In[]")

    return replace(
        crash,
        cell=None,
        frames=tuple(map(placed, crash.frames)),
        outer_frames=tuple(map(placed, crash.outer_frames)),
        forward_frames=tuple(map(placed, crash.forward_frames)),
    )


def _markers(script: SourceFile) -> list[int]:
    return [line for line, text in enumerate(script.lines.lines, 1) if _MARKER.match(text)]
