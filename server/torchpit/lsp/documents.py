"""The client's open documents, notebooks and folders."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from torchpit.lsp.uris import file_path
from torchpit.source.files import SourceFile
from torchpit.source.notebooks import Cell, Notebook
from torchpit.source.snapshot import Buffer, Snapshot


class Document(NamedTuple):
    """A text document, or a notebook's cell."""

    uri: str  # as the client spelt it
    version: int
    text: str
    is_python: bool = True
    execution_count: int | None = None


@dataclass(frozen=True)
class OpenFile:
    """One revision of a file in the editor."""

    path: Path
    uri: str
    documents: tuple[Document, ...]  # its one text, or its cells of every kind
    has_cells: bool

    @cached_property
    def buffer(self) -> str | tuple[Cell, ...]:
        if not self.has_cells:
            return self.documents[0].text
        return tuple(
            Cell(number, cell.text, cell.execution_count)
            for number, cell in enumerate(self.documents, 1)
            if cell.is_python
        )

    @cached_property
    def file(self) -> SourceFile:
        """For its text and positions. The event loop has no time to parse it."""
        buffer = self.buffer
        return SourceFile(self.path, buffer if isinstance(buffer, str) else Notebook(buffer))

    def number_of(self, uri: str) -> int | None:
        """That of the cell with this URI."""
        numbers = (n for n, cell in enumerate(self.documents, 1) if cell.uri == uri)
        return next(numbers, None) if self.has_cells else None

    def document_at(self, line: int) -> Document:
        notebook = self.file.notebook
        return self.documents[notebook.cell_at(line).number - 1 if notebook else 0]


@dataclass
class Documents:
    """Belongs to the event loop. Other threads get a snapshot."""

    roots: tuple[Path, ...] = ()
    open: dict[Path, OpenFile] = field(default_factory=dict)  # the one changed last comes last
    _paths: dict[str, Path] = field(default_factory=dict)  # by the URIs of those and their cells

    def put(self, document: Document) -> None:
        # Jupytext and JupyterLab give a notebook's code as one text, under the notebook's name.
        path = self._path_for(document.uri)
        self._put(OpenFile(path, document.uri, (document,), has_cells=path.suffix == ".ipynb"))

    def put_notebook(self, uri: str, cells: Sequence[Document]) -> None:
        self._put(OpenFile(self._path_for(uri), uri, tuple(cells), has_cells=True))

    def close(self, uri: str) -> None:
        if (path := self.path_of(uri)) and (closed := self.open.pop(path, None)):
            for name in (closed.uri, *(document.uri for document in closed.documents)):
                self._paths.pop(name, None)

    def get(self, uri: str) -> OpenFile | None:
        """The open file with this URI, or with a cell that has it."""
        path = self.path_of(uri)
        return self.open.get(path) if path else None

    def has_text(self, path: Path, text: str) -> bool:
        """Whether a file is open, and reads so."""
        return path in self.open and self.open[path].file.text == text

    def path_of(self, uri: str) -> Path | None:
        return self._paths.get(uri) or file_path(uri)

    def uri_of(self, path: Path) -> str:
        return self.open[path].uri if path in self.open else path.as_uri()

    def folders(self) -> tuple[Path, ...]:
        """The roots, or without any the folders of the open files."""
        return self.roots or tuple(dict.fromkeys(path.parent for path in self.open))

    def buffers(self) -> dict[Path, Buffer]:
        return {path: opened.buffer for path, opened in self.open.items()}

    def current(self, path: Path) -> SourceFile | None:
        """The file as it is now, in the editor or else on the disk."""
        return self.open[path].file if path in self.open else Snapshot(()).find(path)

    def _path_for(self, uri: str) -> Path:
        # In a root, so that an untitled buffer can import the workspace's modules.
        folder = self.roots[0] if self.roots else Path.cwd()
        return self.path_of(uri) or folder / f"<{quote(uri, '', errors='replace')}>.py"

    def _put(self, opened: OpenFile) -> None:
        self.close(opened.uri)
        self.open[opened.path] = opened
        names = (opened.uri, *(document.uri for document in opened.documents))
        self._paths |= dict.fromkeys(names, opened.path)
