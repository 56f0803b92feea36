"""Sends a review to the client: diagnostics, messages and log lines."""

from __future__ import annotations

from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from torchpit.check.findings import Finding
from torchpit.lsp.client import Client
from torchpit.lsp.documents import Documents
from torchpit.lsp.hover import story_of
from torchpit.lsp.markup import as_notification
from torchpit.lsp.places import Places, line_name
from torchpit.lsp.review import Review
from torchpit.rulekit import Severity
from torchpit.source.positions import Span
from torchpit.source.snapshot import Snapshot

_SEVERITIES = {
    Severity.ERROR: (types.DiagnosticSeverity.Error, types.MessageType.Error),
    Severity.WARNING: (types.DiagnosticSeverity.Warning, types.MessageType.Warning),
    Severity.INFO: (types.DiagnosticSeverity.Information, types.MessageType.Info),
    Severity.HINT: (types.DiagnosticSeverity.Hint, types.MessageType.Info),
}
_MOST_MESSAGES_AT_ONCE = 3

_ByUri = dict[str, types.PublishDiagnosticsParams]


class Publisher:
    def __init__(
        self, server: LanguageServer, client: Client, documents: Documents, places: Places
    ) -> None:
        self._server, self._client = server, client
        self._documents, self._places = documents, places
        self._published: dict[Path, _ByUri] = {}
        self._logged: list[str] = []
        self._mistakes: list[str] = []
        self._crash_ids: set[str] = set()

    def publish(self, review: Review) -> None:
        self._publish_diagnostics(review)
        self._tell_of_crashes_without_place(review)
        for mistake in review.mistakes:
            if mistake not in self._mistakes:
                self.tell(mistake, types.MessageType.Error)
        troubles = list(dict.fromkeys(review.troubles))
        for trouble in troubles:
            if trouble not in self._logged:
                self.log(trouble)
        self._mistakes, self._logged = review.mistakes, troubles

    def tell(self, message: str, kind: types.MessageType = types.MessageType.Warning) -> None:
        text = as_notification(f"torchpit: {message}")
        self._server.window_show_message(types.ShowMessageParams(kind, text))

    def log(self, message: str) -> None:
        self._server.window_log_message(types.LogMessageParams(types.MessageType.Warning, message))

    def forget(self, path: Path) -> None:
        """A client may drop a document's diagnostics when it closes, so send them anew."""
        for params in self._published.get(path, {}).values():
            params.version = -1

    def diagnostic(self, span: Span, finding: Finding, snapshot: Snapshot) -> types.Diagnostic:
        file, message, related = snapshot.read(span.path), finding.message, None
        if file.notebook and span.path not in self._documents.open:
            message = f"{line_name(file, span.start)}: {message}"
        if self._client.shows_related:
            related = [
                types.DiagnosticRelatedInformation(
                    self._places.location(at, snapshot), self._with_cell(at, text, snapshot)
                )
                for at, text in finding.related
            ]
        else:
            message = "\n".join([message, *story_of(finding, snapshot)])
        return types.Diagnostic(
            range=self._places.location(span, snapshot).range,
            message=message,
            severity=_SEVERITIES[finding.severity][0],
            code=finding.rule,
            source="torchpit",
            related_information=related,
            data={"origin": finding.origin},
        )

    def _with_cell(self, span: Span, note: str, snapshot: Snapshot) -> str:
        """A client names a note's place by its file and line, and every cell has a line 1."""
        file = snapshot.read(span.path)
        place = line_name(file, span.start)
        is_plain = place.startswith("Line") and span.path in self._documents.open
        return note if file.notebook is None or is_plain else f"{place}: {note}"

    def _publish_diagnostics(self, review: Review) -> None:
        send = self._server.text_document_publish_diagnostics
        paths = [*reversed(self._documents.open), *review.by_file, *self._published]
        for path in dict.fromkeys(paths):
            if path in review.unchecked:
                continue
            old, new = self._published.pop(path, {}), self._diagnostics_in(path, review)
            # Clear first: the client may take an old and a new URI for the same file.
            for uri in old.keys() - new.keys():
                send(types.PublishDiagnosticsParams(uri, []))
            for uri, params in new.items():
                if params != old.get(uri):
                    send(params)
            if new:
                self._published[path] = new

    def _diagnostics_in(self, path: Path, review: Review) -> _ByUri:
        opened = self._documents.open.get(path)
        versions = (
            {one.uri: one.version for one in opened.documents if one.is_python} if opened else {}
        )
        by_uri: dict[str, list[types.Diagnostic]] = {uri: [] for uri in versions}
        for span, finding in review.by_file.get(path, []):
            uri = opened.document_at(span.start.line).uri if opened else path.as_uri()
            by_uri.setdefault(uri, []).append(self.diagnostic(span, finding, review.snapshot))
        return {
            uri: types.PublishDiagnosticsParams(uri, found, versions.get(uri))
            for uri, found in by_uri.items()
        }

    def _tell_of_crashes_without_place(self, review: Review) -> None:
        new = (one.finding for one in review.shown_crashes if one.id not in self._crash_ids)
        unlisted = [one for one in new if one.span is None and not self._client.lists_crashes]
        for finding in unlisted[:_MOST_MESSAGES_AT_ONCE]:
            where = f", at {finding.frame.path}:{finding.frame.line}" if finding.frame else ""
            more = f"For more, run `torchpit rule {finding.rule}`."
            self.tell(f"{finding.message}{where}. {more}", _SEVERITIES[finding.severity][1])
        self._crash_ids = {one.id for one in review.tracked}
