"""Places and edits in the client's terms: its URIs, its cells and its units."""

from __future__ import annotations

from collections.abc import Sequence

from lsprotocol import types

from torchpit.edits.text import TextEdit
from torchpit.lsp.documents import Documents
from torchpit.source.files import SourceFile
from torchpit.source.positions import Encoding, LineTable, Position, Span
from torchpit.source.snapshot import Snapshot

_TOP = types.Range(types.Position(0, 0), types.Position(0, 0))

DocumentId = tuple[str, int | None]  # a URI, and its version if it is open


class Places:
    def __init__(self, documents: Documents, encoding: Encoding) -> None:
        self._documents = documents
        self._encoding = encoding

    def position_in(self, uri: str, at: types.Position) -> Position | None:
        """Where a place in an open document or cell lies in its file's whole text."""
        opened = self._documents.get(uri)
        if opened is None:
            return None
        notebook, number = opened.file.notebook, opened.number_of(uri)
        if notebook is None:
            return self._from_client(opened.file.lines, at)
        if number is None or not opened.documents[number - 1].is_python:
            return None
        return notebook.from_cell(number, self._from_client(notebook.lines_of(number), at))

    def span_in(self, uri: str, where: types.Range) -> Span | None:
        path = self._documents.path_of(uri)
        start, end = self.position_in(uri, where.start), self.position_in(uri, where.end)
        return Span(path, start, end) if path and start and end else None

    def position_of(self, file: SourceFile, position: Position) -> types.Position:
        """In a notebook, within its cell."""
        if file.notebook is None:
            return self._to_client(file.lines, position)
        cell, inside = file.notebook.to_cell(position)
        return self._to_client(file.notebook.lines_of(cell), inside)

    def range_of(self, file: SourceFile, span: Span) -> types.Range:
        return types.Range(self.position_of(file, span.start), self.position_of(file, span.end))

    def location(self, span: Span, snapshot: Snapshot) -> types.Location:
        """The cells of a notebook that is not open have no URIs, so its top stands for them."""
        file, opened = snapshot.read(span.path), self._documents.open.get(span.path)
        if opened and opened.file.text == file.text:
            uri = opened.document_at(span.start.line).uri
            return types.Location(uri, self.range_of(file, span))
        uri = self._documents.uri_of(span.path)
        return types.Location(uri, _TOP if file.notebook else self.range_of(file, span))

    def text_edits(
        self, file: SourceFile, edits: Sequence[TextEdit]
    ) -> dict[DocumentId, list[types.TextEdit]] | None:
        """For a file as it is now. None if the client has no way to make them."""
        opened = self._documents.open.get(file.path)
        if file.notebook is None:
            version = opened.documents[0].version if opened else None
            whole = [types.TextEdit(self.range_of(file, span), text) for span, text in edits]
            return {(self._documents.uri_of(file.path), version): whole}
        in_cells = file.notebook.split_edits(edits)
        if opened is None or in_cells is None:
            return None
        changes: dict[DocumentId, list[types.TextEdit]] = {}
        for number, start, end, text in in_cells:
            cell, lines = opened.documents[number - 1], file.notebook.lines_of(number)
            where = types.Range(self._to_client(lines, start), self._to_client(lines, end))
            changes.setdefault((cell.uri, cell.version), []).append(types.TextEdit(where, text))
        return changes

    def changed(self, text: str, changes: Sequence[types.TextDocumentContentChangeEvent]) -> str:
        """Clients send ranges for cells, even to a server that asks for whole texts."""
        for change in changes:
            if isinstance(change, types.TextDocumentContentChangePartial):
                lines, ends = LineTable(text), (change.range.start, change.range.end)
                start, end = (lines.offset(self._from_client(lines, at)) for at in ends)
                text = text[:start] + change.text + text[end:]
            else:
                text = change.text
        return text

    def _from_client(self, lines: LineTable, at: types.Position) -> Position:
        return lines.from_units(at.line + 1, at.character, self._encoding)

    def _to_client(self, lines: LineTable, position: Position) -> types.Position:
        return types.Position(position.line - 1, lines.to_units(position, self._encoding))


def line_name(file: SourceFile, position: Position) -> str:
    """As the user counts: "Line 4", or "Cell 2, line 4"."""
    if file.notebook is None:
        return f"Line {position.line}"
    cell, inside = file.notebook.to_cell(position)
    is_one_text = cell == len(file.notebook.cells) == 1  # as from Jupytext
    return f"Line {inside.line}" if is_one_text else f"Cell {cell}, line {inside.line}"
