"""The server, and the parts that its features share."""

from __future__ import annotations

from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from torchpit import __version__
from torchpit.edits.fixes import prepare_fixes
from torchpit.lsp.actions import QuickFixes
from torchpit.lsp.client import Client
from torchpit.lsp.crash_list import CrashList
from torchpit.lsp.diagnostics import Publisher
from torchpit.lsp.documents import Documents
from torchpit.lsp.markup import as_notification
from torchpit.lsp.offers import Offers
from torchpit.lsp.options import Options
from torchpit.lsp.review import Review
from torchpit.lsp.scheduler import Scheduler
from torchpit.lsp.terminals import Terminals
from torchpit.lsp.watching import Watcher


class Session:
    """What exists once the client has described itself."""

    def __init__(self, server: Server, client: Client) -> None:
        self.client = client
        self.documents = Documents()
        self.publisher = Publisher(server, client, self.documents)
        self.offers = Offers(client, self.documents)
        self.fixes = QuickFixes(client, self.offers, self.publisher)
        self.crash_list = CrashList(server, client, self.documents)
        self.scheduler = Scheduler(self.documents, self._on_review)
        self.terminals = Terminals(self.scheduler.add_crashes)
        self.watcher = Watcher(self.documents, self.scheduler)

    @property
    def options(self) -> Options:
        return self.scheduler.options

    async def review_of(self, uri: str) -> tuple[Review, Path] | None:
        """None if the document is not open, or changes first: the request's place is then lost."""
        document, path = self.documents.get(uri), self.documents.path_of(uri)
        review = await self.scheduler.current()
        if review and path and document and document is self.documents.get(uri):
            return review, path
        return None

    def _on_review(self, review: Review) -> None:
        self.publisher.publish(review)
        self.crash_list.publish(review)
        if review.by_file:
            self.scheduler.in_background(prepare_fixes)
        if review.has_dropped_crash:
            self.terminals.expect_repeats()


class Server(LanguageServer):
    def __init__(self) -> None:
        # Whole texts: pygls applies ranges to lines that it also breaks at form feeds.
        super().__init__("torchpit", __version__, types.TextDocumentSyncKind.Full)
        self.started: Session | None = None
        self.was_shut_down = False

    @property
    def session(self) -> Session:
        if self.started is None:
            raise RuntimeError("the client has not sent `initialize`")
        return self.started

    def warn(self, message: str) -> None:
        text = as_notification(f"torchpit: {message}")
        self.window_show_message(types.ShowMessageParams(types.MessageType.Warning, text))

    def report_server_error(self, error: Exception, source: object) -> None:
        """To the log, where pygls would raise a pop-up."""
        self.window_log_message(types.LogMessageParams(types.MessageType.Error, str(error)))
