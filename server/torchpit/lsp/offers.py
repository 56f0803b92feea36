"""Hands edits to the client, but only while the files are as the edits expect them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

from lsprotocol import types

from torchpit.edits.text import TextEdit
from torchpit.lsp.client import Client
from torchpit.lsp.documents import Documents
from torchpit.lsp.places import DocumentId, Places
from torchpit.source.positions import Span
from torchpit.source.snapshot import Snapshot

_MOST_OFFERS = 200


class _Offer(NamedTuple):
    edits: Sequence[TextEdit]
    texts: dict[Path, str]  # the revisions that the edits fit or rest on, without their trees


class Offers:
    def __init__(self, client: Client, documents: Documents, places: Places) -> None:
        self._places = places
        self._client = client
        self._documents = documents
        self._offers: dict[int, _Offer] = {}
        self._tickets = count(1)

    def offered(
        self,
        action: types.CodeAction,
        edits: Sequence[TextEdit],
        snapshot: Snapshot,
        rests_on: Sequence[Span],
    ) -> types.CodeAction | None:
        """The action with edits of the snapshot's files, or a ticket for them. None if stale."""
        offer = _offer(edits, snapshot, rests_on)
        edit = self._workspace_edit(offer)
        if edit is None:
            return None
        if self._client.resolves_edits:
            action.data = ticket = next(self._tickets)
            self._offers[ticket] = offer
            self._offers.pop(ticket - _MOST_OFFERS, None)
        else:
            action.edit = edit
        return action

    def edit_for(self, action: types.CodeAction) -> types.WorkspaceEdit | None:
        """The edit of an action that was offered without one, unless its files have changed."""
        offer = self._offers.get(action.data) if isinstance(action.data, int) else None
        return self._workspace_edit(offer) if offer else None

    def edit_of(self, edits: Sequence[TextEdit], snapshot: Snapshot) -> types.WorkspaceEdit | None:
        return self._workspace_edit(_offer(edits, snapshot))

    def _workspace_edit(self, offer: _Offer) -> types.WorkspaceEdit | None:
        changes: dict[DocumentId, list[types.TextEdit]] = {}
        for path, text in offer.texts.items():
            file = self._documents.current(path)
            if file is None or file.text != text:
                return None
            edits = [edit for edit in offer.edits if edit.span.path == path]
            own = self._places.text_edits(file, edits) if edits else {}
            if own is None:
                return None
            changes |= own
        if not self._client.takes_versioned_edits:
            return types.WorkspaceEdit(changes={uri: own for (uri, _), own in changes.items()})
        return types.WorkspaceEdit(
            document_changes=[
                types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(*target), own)
                for target, own in changes.items()
            ]
        )


def _offer(edits: Sequence[TextEdit], snapshot: Snapshot, rests_on: Sequence[Span] = ()) -> _Offer:
    spans = [*(edit.span for edit in edits), *rests_on]
    return _Offer(edits, {span.path: snapshot.read(span.path).text for span in spans})
