"""IPython's layouts, old and new, as Jupyter, Colab, Kaggle and Spyder show them."""

from __future__ import annotations

import re

from torchpit.evidence.crashes import grammar

_FUNCTION = r"(?P<function><[\w :]+>|[\w.<>]+)(?:\(.*)?"
_PLACES = (
    re.compile(rf'File (?P<path>[^"\s].{{0,1000}}?):(?P<line>\d{{1,9}})(?:,? in {_FUNCTION})?'),
    re.compile(
        rf"(?:Cell|Input) In ?\[(?P<cell>\d*)\](?:(?:, line |:)(?P<line>\d{{1,9}}))?"
        rf"(?:,? in {_FUNCTION})?"
    ),
    re.compile(rf"(?P<path>\S.{{0,1000}}?\.pyc?|<[^<>]{{1,100}}>) in {_FUNCTION}"),
    # VS Code used to put the cell that ran in place of every cell's name.
    re.compile(rf"\S.{{0,1000}}?\.ipynb Cell \d+'?(?: in {_FUNCTION}| line \d*|)"),
)
_ARROW = re.compile(r"\s*[-—–]*> *(\d{1,9})(?: (.*))?")
_CONTEXT = re.compile(r"\s*(?:\d+(?: .*)?|\(\.\.\.\).*)")


def rewrite(lines: list[str]) -> list[str]:
    rewritten: list[str] = []
    place: dict[str, str | None] | None = None  # of the frame whose listing is being read
    start = 0  # where that frame begins in `rewritten`
    for line in lines:
        if found := _place_in(line.strip()):
            place, start = found, len(rewritten)
            if number := place.get("line"):
                rewritten.append(_frame_line(place, number))
        elif place and (arrow := _ARROW.fullmatch(line)):
            # This also drops the values that the verbose mode prints above the listing.
            rewritten[start:] = [_frame_line(place, arrow[1]), f"    {arrow[2] or ''}"]
        elif not (place and _CONTEXT.fullmatch(line)):
            if grammar.raised_in(line) or grammar.is_header(line) or grammar.FRAME.search(line):
                place = None
            rewritten.append(line)
    return rewritten


def _place_in(line: str) -> dict[str, str | None] | None:
    if " in " in line or "Cell " in line or line.startswith("File "):
        for pattern in _PLACES:
            if (match := pattern.fullmatch(line)) and not grammar.FRAME.search(line):
                return match.groupdict()
    return None


def _frame_line(place: dict[str, str | None], number: str) -> str:
    path = place.get("path") or f"Cell In[{place.get('cell', '')}]"
    function = (place["function"] or "").rpartition(".")[2]
    if function.startswith("<cell line"):
        function = "<module>"
    return grammar.frame_line(re.sub(r"\.pyc$", ".py", path), number, function)
