"""Quick fixes, and "suppress on this line"."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types

from torchpit.analysis.findings import Finding
from torchpit.analysis.suppression import suppression_edit
from torchpit.edits.fixes import Fix, FixesUnavailable
from torchpit.edits.text import TextEdit
from torchpit.lsp.client import Client
from torchpit.lsp.diagnostics import Publisher
from torchpit.lsp.documents import Documents
from torchpit.lsp.review import Review
from torchpit.source.files import SourceFile
from torchpit.source.positions import Span

_MOST_OFFERS = 200


class _Offer(NamedTuple):
    edits: list[TextEdit]
    files: Mapping[Path, SourceFile]  # the revisions that the edits fit


class QuickFixes:
    def __init__(self, client: Client, documents: Documents, publisher: Publisher) -> None:
        self._client = client
        self._documents = documents
        self._publisher = publisher
        self._offers: dict[int, _Offer] = {}  # oldest first
        self._tickets = count(1)
        self._can_fix = True

    async def at(self, review: Review, path: Path, where: types.Range) -> list[types.CodeAction]:
        """The actions for the findings on the lines of `where`, those that it touches first."""
        file = review.snapshot.read(path)
        start, end = (self._client.position_in(file, at) for at in (where.start, where.end))
        nearby = [
            (span, finding)
            for span, finding in review.by_file.get(path, [])
            if span.start.line <= end.line and start.line <= span.end.line
        ]
        nearby.sort(key=lambda placed: placed[0].end < start or end < placed[0].start)
        fixes: list[types.CodeAction | None] = []
        suppressions: dict[TextEdit, types.CodeAction | None] = {}
        for span, finding in nearby:
            for rank, (fix, edits) in enumerate(await self._usable_fixes(finding)):
                is_best = rank == 0 and fix not in finding.probes
                fixes.append(self._action(fix.title, edits, span, finding, review, is_best))
            edit = suppression_edit(file, finding.rule, span)
            if edit not in suppressions:
                title = f"Suppress {finding.rule} on this line"
                suppressions[edit] = self._action(title, [edit], span, finding, review, False)
        return [action for action in [*fixes, *suppressions.values()] if action]

    def edit_for(self, action: types.CodeAction) -> types.WorkspaceEdit | None:
        """The edit of an action that was offered without one, unless its files have changed."""
        offer = self._offers.get(action.data) if isinstance(action.data, int) else None
        return self._workspace_edit(offer) if offer else None

    async def _usable_fixes(self, finding: Finding) -> list[tuple[Fix, list[TextEdit]]]:
        # Even for a client that resolves lazily: only resolving tells whether a fix applies.
        def resolve() -> list[tuple[Fix, list[TextEdit]]]:
            return [
                (fix, edits)
                for fix in (*finding.fixes, *finding.probes)
                if (edits := fix.resolve())
            ]

        try:
            return await asyncio.to_thread(resolve) if self._can_fix else []
        except FixesUnavailable as error:
            self._can_fix = False
            self._publisher.log(f"Quick fixes are off: {error}")
            return []

    def _action(
        self,
        title: str,
        edits: list[TextEdit],
        span: Span,
        finding: Finding,
        review: Review,
        is_preferred: bool,
    ) -> types.CodeAction | None:
        offer = _Offer(edits, {at.path: review.snapshot.read(at.path) for at, _ in edits})
        action = types.CodeAction(
            title=title,
            kind=types.CodeActionKind.QuickFix,
            diagnostics=[self._publisher.diagnostic(span, finding, review.snapshot)],
            is_preferred=is_preferred,
        )
        if not self._client.resolves_edits:
            action.edit = self._workspace_edit(offer)
            return action if action.edit else None
        action.data = ticket = next(self._tickets)
        self._offers[ticket] = offer
        self._offers.pop(ticket - _MOST_OFFERS, None)
        return action

    def _workspace_edit(self, offer: _Offer) -> types.WorkspaceEdit | None:
        now = self._documents.snapshot()
        changes = {}
        for path, file in offer.files.items():
            current = now.find(path)
            if current is None or current.text != file.text:
                return None
            changes[path] = [
                types.TextEdit(self._client.range_of(file, span), text)
                for span, text in offer.edits
                if span.path == path
            ]
        uri_of, version_of = self._documents.uri_of, self._documents.version_of
        if not self._client.takes_versioned_edits:
            return types.WorkspaceEdit(changes={uri_of(path): changes[path] for path in changes})
        return types.WorkspaceEdit(
            document_changes=[
                types.TextDocumentEdit(
                    types.OptionalVersionedTextDocumentIdentifier(uri_of(path), version_of(path)),
                    edits,
                )
                for path, edits in changes.items()
            ]
        )
