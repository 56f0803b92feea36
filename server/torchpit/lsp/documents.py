"""The client's open documents and folders, and the way between its URIs and our paths."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from pygls.uris import from_fs_path, to_fs_path

from torchpit.source.snapshot import Snapshot, absolute


class Document(NamedTuple):
    uri: str  # as the client spelt it
    version: int
    text: str


def file_path(uri: str) -> Path | None:
    """The path of a `file:` URI."""
    try:
        path = to_fs_path(uri)
    except ValueError:
        return None
    return absolute(path) if path else None


@dataclass
class Documents:
    """Belongs to the event loop. Other threads get a snapshot."""

    roots: tuple[Path, ...] = ()
    open: dict[Path, Document] = field(default_factory=dict)
    _without_file: dict[str, Path] = field(default_factory=dict)

    def put(self, document: Document) -> None:
        path = self.path_of(document.uri)
        if path is None:
            # In a root, so that an untitled buffer can import the workspace's modules.
            folder = self.roots[0] if self.roots else Path.cwd()
            path = self._without_file[document.uri] = folder / f"<{quote(document.uri, '')}>.py"
        self.open[path] = document

    def close(self, uri: str) -> None:
        if path := self.path_of(uri):
            self.open.pop(path, None)
        self._without_file.pop(uri, None)

    def get(self, uri: str) -> Document | None:
        path = self.path_of(uri)
        return self.open.get(path) if path else None

    def path_of(self, uri: str) -> Path | None:
        return self._without_file.get(uri) or file_path(uri)

    def uri_of(self, path: Path) -> str:
        if path in self.open:
            return self.open[path].uri
        return from_fs_path(str(path)) or path.as_uri()

    def version_of(self, path: Path) -> int | None:
        return self.open[path].version if path in self.open else None

    def snapshot(self, path_mappings: Iterable[tuple[str, Path]] = ()) -> Snapshot:
        texts = {path: document.text for path, document in self.open.items()}
        return Snapshot(self.roots, texts, path_mappings)
