"""rich's boxed tracebacks, and what its log handler wraps into a column."""

from __future__ import annotations

import re

from torchpit.evidence.crashes import grammar, messages
from torchpit.evidence.crashes.carets import is_caret_row

_TOP = re.compile(r"[╭┌+][─-]+ Traceback \(most")
_BOTTOM = re.compile(r"[╰└+][─-]{10,}[╯┘+]$")
_PLACE = re.compile(r"(?P<path>\S.*?): ?(?P<line>\d{1,9}) ?in ?(?P<function>\S+)|in \S+:\d+")
_FAILING = re.compile(r"(?:❱|>|\\u2771|\?) +\d+ (.*)")
_SMALLEST_COLUMN = 9  # the width of a level's name


def rewrite(lines: list[str]) -> list[str]:
    rewritten: list[str] = []
    row = 0
    while row < len(lines):
        line = lines[row]
        if _TOP.search(line) or (line.startswith("│ ") and line.rstrip().endswith("│")):
            row = _read_box(lines, row, rewritten)
        elif line.strip() == grammar.HEADER and grammar.indent_of(line) >= _SMALLEST_COLUMN:
            row = _read_column(lines, row, rewritten)
        else:
            rewritten.append(line)
            row += 1
    return rewritten


def _read_box(lines: list[str], row: int, out: list[str]) -> int:
    top = _TOP.search(lines[row])
    width = len(lines[row].rstrip()) - (top.start() if top else 0)
    if top:
        out.append(grammar.HEADER)
        row += 1
    inside = []
    while row < len(lines) and (line := lines[row].strip()).startswith(("│", "|")):
        inside.append(line[2:-1].removesuffix(" "))
        row += 1
    out += _frames(inside)
    if row == len(lines) or not _BOTTOM.match(lines[row].strip()):
        return row
    return _read_message(lines, row + 1, grammar.indent_of(lines[row]), width, out)


def _frames(inside: list[str]) -> list[str]:
    frames: list[str] = []
    place = ""
    for line, below in zip(inside, [*inside[1:], ""], strict=False):
        if failing := _FAILING.match(line):
            code, *beside = re.split(r" [│╭╰]", failing[1].lstrip("│ "))  # locals, if they fit
            is_cropped = beside or not code.endswith("  ") or re.match(r" {3,}[^\d\s]", below)
            frames.append(f"    {code.strip()}{grammar.CROPPED if is_cropped else ''}")
        elif not line.strip() or line[0] in " │╭╰|+":
            place = ""
        else:
            # A long path is folded anywhere, and other text between words.
            place = (place + (line.rstrip() + " " if line.endswith(" ") else line))[-2000:]
            if (match := _PLACE.fullmatch(place.strip())) and not _goes_on(line, below):
                if match["path"]:
                    frames.append(grammar.frame_line(*match.group("path", "line", "function")))
                else:  # a notebook's cell
                    frames.append(grammar.frame_line("Cell In[]", match[0].rpartition(":")[2]))
                place = ""
    return frames


def _goes_on(line: str, below: str) -> bool:
    return not line.endswith(" ") and below.strip().isidentifier()


def _read_message(lines: list[str], row: int, margin: int, width: int, out: list[str]) -> int:
    """Joins the lines into which rich wrapped the message."""
    above = ""
    while row < len(lines) and (line := lines[row][margin:]).strip():
        if lines[row][:margin].strip() or (above and messages.starts_something_else(line)):
            break
        if above and len(above) + 1 + len(line.split()[0]) > width and line[0] != " ":
            out[-1] += f" {line.strip()}"
        elif above and not (line[0] == " " or out[-1].endswith(":") or out[-1][0] == " "):
            break
        else:
            out.append(line.rstrip())
        above = line.rstrip()
        row += 1
    return row


def _read_column(lines: list[str], start: int, out: list[str]) -> int:
    margin = grammar.indent_of(lines[start])
    width = len(lines[start]) - margin
    out.append(grammar.HEADER)
    above = ""
    for row in range(start + 1, len(lines)):
        line = lines[row][margin:].rstrip()
        if lines[row][:margin].strip() or grammar.is_header(line):
            return row
        if is_caret_row(line):
            continue
        if above and line[:1].strip() and not grammar.raised_in(line):
            is_folded = len(above) == width and " " not in above
            out[-1] = (out[-1] + (line if is_folded else f" {line}"))[:50_000]
        else:
            out.append(line)
        above = line
    return len(lines)
