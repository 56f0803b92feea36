"""A notebook's code cells as one text, and the way between that text and the cells."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from torchpit.source.positions import LineTable, Position, Span


class Cell(NamedTuple):
    """A cell of Python code."""

    number: int  # from 1, counting cells of every kind
    source: str
    execution_count: int | None = None  # the `3` of `In [3]`


class CellPosition(NamedTuple):
    cell: int  # its number
    position: Position


class CellEdit(NamedTuple):
    cell: int  # its number
    start: Position
    end: Position
    text: str


class Notebook:
    def __init__(self, cells: Iterable[Cell]) -> None:
        self.cells = tuple(cells)
        # A line between two cells, blank to Python and in none of them. With it, "after the last
        # statement of a cell" and "before the first statement of the next" are different places.
        self._page_break = (
            "\f" * max((c.source.count("\f") for c in self.cells), default=0) + "\f\n"
        )
        self.text = self._page_break.join(cell.source + _closing(cell) for cell in self.cells)
        self._lines = [LineTable(cell.source) for cell in self.cells]
        self._indices = {cell.number: index for index, cell in enumerate(self.cells)}
        self.first_lines: list[int] = []  # where each cell begins in `text`
        line = 1
        for lines in self._lines:
            self.first_lines.append(line)
            line += len(lines.lines) + 1

    def cell_at(self, line: int) -> Cell:
        return self.cells[self._index_at(line)]

    def lines_of(self, cell: int) -> LineTable:
        return self._lines[self._indices[cell]]

    def line_range(self, cell: int) -> range:
        """The lines of `text` that a cell takes."""
        first = self.first_lines[self._indices[cell]]
        return range(first, first + len(self.lines_of(cell).lines))

    def to_cell(self, position: Position) -> CellPosition:
        """Where a position of `text` lies. What follows a cell counts as its end."""
        index = self._index_at(position.line)
        lines = self._lines[index]
        inside = Position(position.line - self.first_lines[index] + 1, position.column)
        return CellPosition(self.cells[index].number, lines.position(lines.offset(inside)))

    def from_cell(self, cell: int, position: Position) -> Position | None:
        """The position in `text`. None if no cell of Python code has this number."""
        if (index := self._indices.get(cell)) is None:
            return None
        lines = self._lines[index]
        line, column = lines.position(lines.offset(position))
        return Position(self.first_lines[index] + line - 1, column)

    def split_edits(self, edits: Iterable[tuple[Span, str]]) -> list[CellEdit] | None:
        """Edits of `text` as edits of cells. None if one of them reaches over a cell's end."""
        split = [self._in_cell(span, text) for span, text in edits]
        return None if None in split else [edit for edit in split if edit]

    def with_text(self, text: str) -> Notebook:
        """The notebook whose `text` this is, after edits that `split_edits` accepts."""
        pieces = re.split(rf"(?<![^\r\n]){self._page_break}", text) if self.cells else []
        return Notebook(
            cell._replace(source=_without_line_end(piece))
            for cell, piece in zip(self.cells, pieces, strict=True)
        )

    def _index_at(self, line: int) -> int:
        return max(bisect_right(self.first_lines, line) - 1, 0)

    def _in_cell(self, span: Span, text: str) -> CellEdit | None:
        if not self.cells:
            return None
        (cell, start), (last_cell, end) = self.to_cell(span.start), self.to_cell(span.end)
        if cell != last_cell:
            return None
        lines, below = self.lines_of(cell), self.line_range(cell).stop
        if span.end > (below, 0):
            return None
        if span.end.line < below:
            return CellEdit(cell, start, end, text)
        # The edit counts on a line end after the cell's last line, which the cell does not have.
        body = _without_line_end(text)
        if span.start.line >= below:
            return CellEdit(cell, end, end, (text[len(body) :] or "\n") + body if text else "")
        if not text and start.column == 0 and start.line > 1:
            start = Position(start.line - 1, len(lines.line(start.line - 1)))
        return CellEdit(cell, start, end, body)


def _closing(cell: Cell) -> str:
    return "\r\n" if "\r" in cell.source else "\n"


def _without_line_end(text: str) -> str:
    return text.removesuffix("\n").removesuffix("\r")
