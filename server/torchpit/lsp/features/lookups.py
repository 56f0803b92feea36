"""Hovers and inlay hints."""

from __future__ import annotations

from lsprotocol import types

from torchpit.lsp.hover import hover_at
from torchpit.lsp.session import Server
from torchpit.lsp.shapes import inlay_hints, shape_hover


def register(server: Server) -> None:
    @server.feature(types.TEXT_DOCUMENT_HOVER)
    async def hover(params: types.HoverParams) -> types.Hover | None:
        session = server.session
        reviewed = await session.review_of(params.text_document.uri)
        if reviewed is None:
            return None
        if finding := hover_at(*reviewed, params.position, session.client):
            return finding
        shapes = await session.scheduler.shapes_in(*reviewed)
        return shape_hover(shapes, params.position, session.client) if shapes else None

    @server.feature(types.TEXT_DOCUMENT_INLAY_HINT)
    async def hints(params: types.InlayHintParams) -> list[types.InlayHint]:
        session = server.session
        reviewed = await session.review_of(params.text_document.uri)
        if reviewed is None or not session.options.shows_hints:
            return []
        if "forward" not in reviewed[0].snapshot.read(reviewed[1]).text:
            return []
        shapes = await session.scheduler.shapes_in(*reviewed)
        return inlay_hints(shapes, params.range, session.client) if shapes else []
