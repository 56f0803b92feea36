"""Sends a review to the client: diagnostics, messages and log lines."""

from __future__ import annotations

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from torchpit.analysis.findings import Finding
from torchpit.lsp.client import Client
from torchpit.lsp.documents import Documents
from torchpit.lsp.markup import as_notification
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


class Publisher:
    def __init__(self, server: LanguageServer, client: Client, documents: Documents) -> None:
        self._server = server
        self._client = client
        self._documents = documents
        self._published: dict[str, types.PublishDiagnosticsParams | None] = {}
        self._logged: list[str] = []
        self._settings_mistake: str | None = None

    def publish(self, review: Review) -> None:
        self._publish_diagnostics(review)
        unlisted = [] if self._client.lists_crashes else review.without_place
        messages = {_message_for(finding): finding.severity for finding in unlisted}
        for message, severity in list(messages.items())[:_MOST_MESSAGES_AT_ONCE]:
            kind = _SEVERITIES[severity][1]
            self._server.window_show_message(types.ShowMessageParams(kind, message))
        if review.settings_mistake not in (None, self._settings_mistake):
            message = as_notification(f"torchpit: {review.settings_mistake}")
            self._server.window_show_message(
                types.ShowMessageParams(types.MessageType.Error, message)
            )
        self._settings_mistake = review.settings_mistake
        for trouble in review.troubles:
            if trouble not in self._logged:
                self.log(trouble)
        self._logged = review.troubles

    def log(self, message: str) -> None:
        self._server.window_log_message(types.LogMessageParams(types.MessageType.Warning, message))

    def forget(self, uri: str) -> None:
        """A client may drop a document's diagnostics when it closes, so send them anew."""
        if uri in self._published:
            self._published[uri] = None

    def diagnostic(self, span: Span, finding: Finding, snapshot: Snapshot) -> types.Diagnostic:
        def location(at: Span) -> types.Location:
            where = self._client.range_of(snapshot.read(at.path), at)
            return types.Location(self._documents.uri_of(at.path), where)

        return types.Diagnostic(
            range=location(span).range,
            message=finding.message,
            severity=_SEVERITIES[finding.severity][0],
            code=finding.rule,
            source="torchpit",
            related_information=[
                types.DiagnosticRelatedInformation(location(note.span), note.message)
                for note in finding.related
            ],
            data={"origin": finding.origin},
        )

    def _publish_diagnostics(self, review: Review) -> None:
        wanted = {}
        for path in dict.fromkeys([*self._documents.open, *review.by_file]):
            uri, found = self._documents.uri_of(path), review.by_file.get(path, [])
            diagnostics = [self.diagnostic(*placed, review.snapshot) for placed in found]
            version = self._documents.version_of(path)
            wanted[uri] = types.PublishDiagnosticsParams(uri, diagnostics, version)
        send = self._server.text_document_publish_diagnostics
        # Clear first: the client may take an old and a new URI for the same file.
        for uri in self._published.keys() - wanted.keys():
            send(types.PublishDiagnosticsParams(uri, []))
        for uri, params in wanted.items():
            if params != self._published.get(uri):
                send(params)
        self._published = {**wanted}


def _message_for(finding: Finding) -> str:
    where = f", at {finding.frame.path}:{finding.frame.line}" if finding.frame else ""
    more = f"For more, run `torchpit rule {finding.rule}`."
    return as_notification(f"torchpit: {finding.message}{where}. {more}")
