"""Keeps the server's copy of the open documents."""

from __future__ import annotations

from lsprotocol import types

from torchpit.lsp.documents import Document
from torchpit.lsp.session import Server


def register(server: Server) -> None:
    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        server.session.documents.put(Document(item.uri, item.version, item.text))
        server.session.scheduler.refresh()

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        item = params.text_document
        if server.session.documents.get(item.uri):
            text = server.workspace.get_text_document(item.uri).source
            server.session.documents.put(Document(item.uri, item.version, text))
            server.session.scheduler.refresh(is_typing=True)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        server.session.scheduler.refresh()

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        server.session.documents.close(params.text_document.uri)
        server.session.publisher.forget(params.text_document.uri)
        server.session.scheduler.refresh()
