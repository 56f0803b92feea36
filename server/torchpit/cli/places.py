"""Places as the output names them: in a notebook, a cell and the lines within it."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.check.findings import Finding
from torchpit.cli.console import shown_path
from torchpit.edits.text import TextEdit
from torchpit.source.files import SourceFile
from torchpit.source.positions import Span
from torchpit.source.snapshot import Snapshot


class Place(NamedTuple):
    span: Span
    cell: int | None = None

    @property
    def part(self) -> str:
        """The file, or the cell, in which the lines count."""
        return shown_path(self.span.path) + (f":cell {self.cell}" if self.cell else "")

    def __str__(self) -> str:
        return f"{self.part}:{self.span.start.line}:{self.span.start.column + 1}"


class Change(NamedTuple):
    place: Place
    text: str


def place_of(span: Span, snapshot: Snapshot) -> Place:
    notebook = snapshot.read(span.path).notebook
    if notebook is None:
        return Place(span)
    (cell, start), (last_cell, end) = notebook.to_cell(span.start), notebook.to_cell(span.end)
    if last_cell != cell:
        lines = notebook.lines_of(cell)
        end = lines.position(len(lines.text))
    return Place(Span(span.path, start, end), cell)


def changes_of(edits: list[TextEdit], snapshot: Snapshot) -> list[Change]:
    changes = []
    for span, text in edits:
        if notebook := snapshot.read(span.path).notebook:
            for cell, start, end, new in notebook.split_edits([(span, text)]) or ():
                changes.append(Change(Place(Span(span.path, start, end), cell), new))
        else:
            changes.append(Change(Place(span), text))
    return changes


def text_around(place: Place, snapshot: Snapshot) -> SourceFile:
    """The file, or the cell as if it were one."""
    file = snapshot.read(place.span.path)
    if file.notebook is None or place.cell is None:
        return file
    return SourceFile(file.path, file.notebook.lines_of(place.cell).text)


def where(finding: Finding, snapshot: Snapshot) -> str:
    """Its place, or else its frame as the traceback printed it. Empty if it has neither."""
    if finding.span:
        return str(place_of(finding.span, snapshot))
    return f"{finding.frame.path}:{finding.frame.line}" if finding.frame else ""
