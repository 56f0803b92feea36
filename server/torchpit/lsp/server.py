"""Connects the protocol's methods to the parts that do the work."""

from __future__ import annotations

import logging
import threading
from dataclasses import replace
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from torchpit import __version__
from torchpit.crashes.model import Execution
from torchpit.edits.fixes import prepare_fixes
from torchpit.lsp.actions import QuickFixes
from torchpit.lsp.client import Client
from torchpit.lsp.diagnostics import Publisher
from torchpit.lsp.documents import Document, Documents, file_path
from torchpit.lsp.hover import hover_at
from torchpit.lsp.review import Review
from torchpit.lsp.scheduler import Scheduler
from torchpit.lsp.shapes import inlay_hints, shape_hover
from torchpit.lsp.terminals import Terminals
from torchpit.lsp.watching import Watcher

TERMINAL_OUTPUT = "torchpit/terminalOutput"
COMMAND_SUCCEEDED = "torchpit/commandSucceeded"
CLEAR_CRASHES = "torchpit.clearCrashes"
_THREAD_STACK_BYTES = 16 * 2**20  # the default on macOS and musl is too small for deep analysis


def serve() -> int:
    """Talks on standard input and output until the client leaves. Returns the exit status."""
    threading.stack_size(_THREAD_STACK_BYTES)
    logging.getLogger("pygls").setLevel(logging.ERROR)  # it warns of every late cancellation
    server = _Server()
    try:
        server.start_io()
    finally:
        if server.started:
            server.started.scheduler.stop()
    return 0 if server.was_shut_down else 1


class _Parts:
    """What exists once the client has described itself."""

    def __init__(self, server: LanguageServer, client: Client) -> None:
        self.client = client
        self.documents = Documents()
        self.publisher = Publisher(server, client, self.documents)
        self.fixes = QuickFixes(client, self.documents, self.publisher)
        self.scheduler = Scheduler(self.documents, self._on_review)
        self.terminals = Terminals(self.scheduler.add_crashes)
        self.watcher = Watcher(self.documents, self.scheduler)
        self.shows_hints = True

    def configure(self, settings: object) -> None:
        """A setting that is missing keeps its value."""
        wanted = settings.get("inlayHints") if isinstance(settings, dict) else None
        if isinstance(wanted, bool):
            self.shows_hints = wanted
        elif wanted is not None:
            self.publisher.log("Ignored the setting `inlayHints`: it must be true or false")

    async def review_of(self, uri: str) -> tuple[Review, Path] | None:
        """None if the document is not open, or changes first: the request's place is then lost."""
        document, path = self.documents.get(uri), self.documents.path_of(uri)
        review = await self.scheduler.current()
        if review and path and document and document is self.documents.get(uri):
            return review, path
        return None

    def _on_review(self, review: Review) -> None:
        self.publisher.publish(review)
        if review.by_file:
            self.scheduler.in_background(prepare_fixes)
        if review.has_dropped_crash:
            self.terminals.expect_repeats()


class _Server(LanguageServer):
    def __init__(self) -> None:
        # Whole texts: pygls applies ranges to lines that it also breaks at form feeds.
        super().__init__("torchpit", __version__, types.TextDocumentSyncKind.Full)
        self.started: _Parts | None = None
        self.was_shut_down = False
        _follow_life_cycle(self)
        _follow_input(self)
        _follow_commands(self)
        _answer_requests(self)

    @property
    def parts(self) -> _Parts:
        if self.started is None:
            raise RuntimeError("the client has not sent `initialize`")
        return self.started

    def report_server_error(self, error: Exception, source: object) -> None:
        """To the log, where pygls would raise a pop-up."""
        self.window_log_message(types.LogMessageParams(types.MessageType.Error, str(error)))


def _follow_life_cycle(server: _Server) -> None:
    def set_roots(uris: list[str]) -> None:
        server.parts.documents.roots = tuple(filter(None, map(file_path, uris)))

    def folder_uris() -> list[str]:
        return [folder.uri for folder in server.workspace.folders.values()]

    @server.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        client = Client.described_by(params.capabilities, server.workspace.position_encoding)
        options = params.initialization_options
        if isinstance(options, dict) and options.get("hoversDiagnostics") is True:
            client = replace(client, hovers_diagnostics=True)
        server.started = _Parts(server, client)
        server.parts.configure(options)
        set_roots(folder_uris() or [server.workspace.root_uri or ""])

    @server.feature(types.INITIALIZED)
    def initialized(params: types.InitializedParams) -> None:
        server.parts.scheduler.refresh()  # reads the settings, which may name logs to follow

    @server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
    def folders_changed(params: types.DidChangeWorkspaceFoldersParams) -> None:
        set_roots(folder_uris())
        server.parts.scheduler.refresh()

    @server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    def settings_changed(params: types.DidChangeConfigurationParams) -> None:
        if isinstance(params.settings, dict):
            server.parts.configure(params.settings.get("torchpit"))
            if server.parts.client.refreshes_hints:
                server.workspace_inlay_hint_refresh(None)

    @server.feature(types.SHUTDOWN)
    def shutdown(params: None) -> None:
        server.was_shut_down = True
        if server.started:
            server.started.watcher.stop()


def _follow_input(server: _Server) -> None:
    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        server.parts.documents.put(Document(item.uri, item.version, item.text))
        server.parts.scheduler.refresh()

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        item = params.text_document
        if server.parts.documents.get(item.uri):
            text = server.workspace.get_text_document(item.uri).source
            server.parts.documents.put(Document(item.uri, item.version, text))
            server.parts.scheduler.refresh(is_typing=True)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        server.parts.scheduler.refresh()

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        server.parts.documents.close(params.text_document.uri)
        server.parts.publisher.forget(params.text_document.uri)
        server.parts.scheduler.refresh()


def _follow_commands(server: _Server) -> None:
    def execution_in(params: object) -> Execution:
        command, cwd = getattr(params, "command", None), getattr(params, "cwd", None)
        folder = file_path(cwd) if isinstance(cwd, str) else None
        return Execution(
            str(getattr(params, "id", None)),
            command.strip() if isinstance(command, str) else None,
            str(folder) if folder else None,
        )

    # pygls passes the server to a first parameter whose type fits it, as `object` would.
    @server.feature(TERMINAL_OUTPUT)
    def terminal_output(ls: _Server, params: object) -> None:
        text, is_done = getattr(params, "text", None), getattr(params, "done", None) is True
        if isinstance(text, str):
            ls.parts.terminals.receive(execution_in(params), text, is_done)
        else:
            ls.parts.publisher.log(f"Ignored a {TERMINAL_OUTPUT}: `text` must be a string")

    @server.feature(COMMAND_SUCCEEDED)
    def command_succeeded(ls: _Server, params: object) -> None:
        ls.parts.scheduler.forget_earlier_runs(execution_in(params))

    @server.command(CLEAR_CRASHES)
    def clear_crashes(ls: _Server) -> None:
        ls.parts.scheduler.forget_crashes()
        ls.parts.terminals.expect_repeats()


def _answer_requests(server: _Server) -> None:
    quick_fix = types.CodeActionKind.QuickFix

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    async def hover(params: types.HoverParams) -> types.Hover | None:
        reviewed = await server.parts.review_of(params.text_document.uri)
        if reviewed is None:
            return None
        if finding := hover_at(*reviewed, params.position, server.parts.client):
            return finding
        shapes = await server.parts.scheduler.shapes_in(*reviewed)
        return shape_hover(shapes, params.position, server.parts.client) if shapes else None

    @server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
    async def hints(params: types.InlayHintParams) -> list[types.InlayHint]:
        parts = server.parts
        reviewed = await parts.review_of(params.text_document.uri) if parts.shows_hints else None
        if reviewed is None or "forward" not in reviewed[0].snapshot.read(reviewed[1]).text:
            return []
        shapes = await parts.scheduler.shapes_in(*reviewed)
        return inlay_hints(shapes, params.range, parts.client) if shapes else []

    @server.feature(
        types.TEXT_DOCUMENT_CODE_ACTION,
        types.CodeActionOptions(code_action_kinds=[quick_fix], resolve_provider=True),
    )
    async def code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        if params.context.only and not {quick_fix.value, ""}.intersection(params.context.only):
            return []
        reviewed = await server.parts.review_of(params.text_document.uri)
        return await server.parts.fixes.at(*reviewed, params.range) if reviewed else []

    @server.feature(types.CODE_ACTION_RESOLVE)
    def resolve(action: types.CodeAction) -> types.CodeAction:
        action.edit = action.edit or server.parts.fixes.edit_for(action)
        if action.edit is None:
            message = "torchpit: the file has changed since this fix was offered. Ask for it again."
            server.window_show_message(types.ShowMessageParams(types.MessageType.Warning, message))
        return action
