"""What Markdown, browsers and chat programs do to pasted output."""

from __future__ import annotations

import re

from torchpit.evidence.crashes import grammar
from torchpit.evidence.crashes.model import PLAIN_CHARACTERS

_ENTITIES = {"&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'", "&#x27;": "'", "&amp;": "&"}
_ENTITY = re.compile("|".join(_ENTITIES))
_LINK = re.compile(
    r"\[([^\[\]]{1,500})\]\((?:https?://localhost|vscode-|file:)[^()\s]{0,900}\)"
    r"|<a href=[^<>]{1,900}>([^<>]{0,500})</a>"
)
_QUOTE = re.compile(r"(?:> ?)+")
_FENCE = re.compile(r"^\s{0,3}```(?:[a-z]*$)?|```$")
_EMPHASIS = re.compile(r"[_*]{1,3}(?=[A-Za-z][\w.]*(?:Error|Exception)\b|Traceback|File )")
_EXCEPTION_IN_ROW = re.compile(rf" (?={grammar.NAME}(?:Error|Exception): )")


def rewrite(lines: list[str]) -> list[str]:
    tidy = map(_without_markup, _unquoted(lines))
    return [piece for line in tidy for piece in _with_line_ends(line)]


def _unquoted(lines: list[str]) -> list[str]:
    # pytest, loguru and pdb mark single lines with `>`; a quotation has several in a row.
    quotes = [None, *(_QUOTE.match(line) for line in lines), None]
    return [
        line[quote.end() :] if quote and (above or below) else line
        for line, above, quote, below in zip(lines, quotes, quotes[1:], quotes[2:], strict=False)
    ]


def _without_markup(line: str) -> str:
    if not line.isascii():
        line = line.translate(PLAIN_CHARACTERS)
    if "&" in line and not line.startswith("    "):
        line = _ENTITY.sub(lambda entity: _ENTITIES[entity[0]], line)
    if "](" in line or "</a>" in line:
        line = _LINK.sub(lambda link: link[1] or link[2] or "", line)
    if "`" in line:
        line = _FENCE.sub("", line.rstrip())
        if line.count("`") % 2 or re.match(r"`[\w.]+Error: ", line):
            line = line.removeprefix("`").removesuffix("`")
    if emphasis := _EMPHASIS.match(line):
        closing = emphasis[0][::-1]
        if closing != "_":  # as in `_pickle.UnpicklingError`
            line = line[emphasis.end() :].replace(closing, "", 1)
    return line


def _with_line_ends(line: str) -> list[str]:
    """Splits a traceback whose line ends became spaces."""
    frames = list(grammar.FRAME.finditer(line))
    if not frames or (len(frames) == 1 and not _EXCEPTION_IN_ROW.search(line, frames[0].end())):
        return [line]
    pieces = [line[: frames[0].start()]]
    for frame, stop in zip(frames, [*(f.start() for f in frames[1:]), len(line)], strict=True):
        code, *raised = _EXCEPTION_IN_ROW.split(line[frame.end() : stop], maxsplit=1)
        pieces += [f"  {frame[0]}", f"    {code.strip().rstrip(' ^~')}", *raised]
    return pieces
