"""Lines that a terminal, a multiplexer or a mail program broke at its width."""

from __future__ import annotations

import re
from itertools import pairwise

from torchpit.evidence.crashes import grammar
from torchpit.evidence.crashes.carets import display_width, is_caret_row

_WIDTHS = range(40, 400)
_USUAL_WIDTHS = (80, 100, 120, 132)
_MOST_PIECES = 200
_FILLS_THE_ROW = re.compile(r"[-=_*─]{5}|_ _ _|[│╮╯|] *$|%\]$|\d%\||it/s|s/it| {3}$")
_WHOLE_FRAME = re.compile(r'File "[^"]+", line \d+,? in \S+$')
_PROCESS_PREFIX = re.compile(r"\[\w+\]:|\d+: |\d{4}-\d\d-\d\d|[IWEF]\d{4} \d")


def rewrite(lines: list[str]) -> list[str]:
    width = _width(lines)
    if width is None:
        return _with_whole_frames(lines)
    joined: list[list[str]] = []
    for row, line in enumerate(lines):
        above = lines[row - 1]
        pieces = joined[-1] if joined else []
        if 0 < len(pieces) < _MOST_PIECES and _goes_on("".join(pieces[-4:]), above, line, width):
            is_wide = display_width(line[0]) == 2  # it did not fit in the last cell
            pieces.append(line if is_wide or _cells(above) == width else f" {line}")
        else:
            joined.append([line])
    return ["".join(pieces) for pieces in joined]


def _cells(line: str) -> int:
    is_plain = line.isascii() or len(line) > _WIDTHS.stop
    return len(line) if is_plain else sum(map(display_width, line))


def _width(lines: list[str]) -> int | None:
    """The length of the longest lines, if they end where no line would end by itself."""
    width = max(map(_cells, lines))
    if width not in _WIDTHS:
        return None
    breaks = [
        (above, below)
        for above, below in pairwise(lines)
        if _cells(above) == width
        and _goes_on(above, above, below, width)
        and not _WHOLE_FRAME.search(above)
    ]
    different = {re.sub(r"\d", "", above) for above, _ in breaks}  # ranks print equally long lines
    if len(different) > 1 or any(_is_broken_frame(above) for above, _ in breaks):
        return width
    is_mid_sentence = any(
        above[-1] != "." and re.match(r"[a-z]| \S", below) for above, below in breaks
    )
    return width if is_mid_sentence and width in _USUAL_WIDTHS else None


def _goes_on(so_far: str, above: str, below: str, width: int) -> bool:
    # One cell less is a line whose last character, a space, was trimmed.
    if not below or not width - 1 <= _cells(above) <= width:
        return False
    if is_caret_row(below):
        return not above.strip(" ^~")
    if _FILLS_THE_ROW.search(above) or _PROCESS_PREFIX.match(below) or below[0] == "\t":
        return False
    if below.startswith("    ") and _WHOLE_FRAME.search(so_far):
        return False
    starts_anew = below.lstrip().startswith('File "') or grammar.is_header(below)
    return not (starts_anew or grammar.raised_in(below) or _is_located_warning(below))


def _is_located_warning(line: str) -> bool:
    return line.startswith("/") and grammar.warned_in(line) is not None


def _is_broken_frame(line: str) -> bool:
    return 'File "' in line and not grammar.FRAME.search(line)


def _with_whole_frames(lines: list[str]) -> list[str]:
    """Mends `File` lines that were wrapped between words, where the width tells nothing."""
    mended: list[str] = []
    for line in lines:
        above = mended[-1].rstrip() if mended else ""
        if above.endswith("File") or _is_broken_frame(above):
            gap = " " if above.endswith(("File", ",", "line")) else ""
            whole = above + gap + line.strip()
            if not grammar.FRAME.search(line) and grammar.FRAME.search(whole):
                mended[-1] = whole
                continue
        mended.append(line)
    return mended
