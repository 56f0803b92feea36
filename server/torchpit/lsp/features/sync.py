"""Keeps the server's copy of the open documents and notebooks."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from lsprotocol import types

from torchpit.lsp.documents import Document
from torchpit.lsp.places import Places
from torchpit.lsp.session import Server


def register(server: Server) -> None:
    def close(uri: str) -> None:
        session = server.session
        if opened := session.documents.get(uri):
            session.documents.close(uri)
            session.publisher.forget(opened.path)
            session.scheduler.refresh()

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        server.session.documents.put(Document(item.uri, item.version, item.text))
        server.session.scheduler.refresh()

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        session, item = server.session, params.text_document
        if (old := session.documents.get(item.uri)) and old.uri == old.documents[0].uri:
            text = session.places.changed(old.documents[0].text, params.content_changes)
            session.documents.put(Document(item.uri, item.version, text))
            session.scheduler.refresh(is_typing=True)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        server.session.scheduler.refresh()

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        close(params.text_document.uri)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)
    def notebook_opened(params: types.DidOpenNotebookDocumentParams) -> None:
        notebook = params.notebook_document
        cells = _cells(notebook.cells, map(_document, params.cell_text_documents))
        server.session.documents.put_notebook(notebook.uri, cells)
        server.session.scheduler.refresh()

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
    def notebook_changed(params: types.DidChangeNotebookDocumentParams) -> None:
        session, changes = server.session, params.change.cells
        if changes and (old := session.documents.get(params.notebook_document.uri)):
            cells = _changed(old.documents, changes, session.places)
            if tuple(cells) != old.documents:
                session.documents.put_notebook(old.uri, cells)
                session.scheduler.refresh(is_typing=True)

    @server.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
    def notebook_closed(params: types.DidCloseNotebookDocumentParams) -> None:
        close(params.notebook_document.uri)


def _document(item: types.TextDocumentItem) -> Document:
    return Document(item.uri, item.version, item.text, item.language_id == "python")


def _cells(cells: Sequence[types.NotebookCell], known: Iterable[Document]) -> list[Document]:
    by_uri = {document.uri: document for document in known}
    return [
        _with_data(by_uri.get(cell.document) or Document(cell.document, 0, "", False), cell)
        for cell in cells
    ]


def _with_data(document: Document, cell: types.NotebookCell) -> Document:
    summary, is_code = cell.execution_summary, cell.kind == types.NotebookCellKind.Code
    return document._replace(
        is_python=document.is_python and is_code,
        execution_count=summary.execution_order if summary else None,
    )


def _changed(
    old: Sequence[Document], changes: types.NotebookDocumentCellChanges, places: Places
) -> list[Document]:
    cells = list(old)
    if structure := changes.structure:
        known, array = [*old, *map(_document, structure.did_open or ())], structure.array
        cells[array.start : array.start + array.delete_count] = _cells(array.cells or (), known)
    by_uri = {cell.uri: cell for cell in cells}
    for data in changes.data or ():
        if cell := by_uri.get(data.document):
            by_uri[cell.uri] = _with_data(cell, data)
    for content in changes.text_content or ():
        if cell := by_uri.get(content.document.uri):
            text = places.changed(cell.text, content.changes)
            by_uri[cell.uri] = cell._replace(text=text, version=content.document.version)
    return list(by_uri.values())
