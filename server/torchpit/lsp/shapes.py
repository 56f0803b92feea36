"""Hovers on tensors and layers, and inlay hints."""

from __future__ import annotations

from lsprotocol import types

from torchpit.analysis.shapes import FileShapes
from torchpit.lsp.client import Client
from torchpit.lsp.markup import as_markdown, one_line


def shape_hover(shapes: FileShapes, at: types.Position, client: Client) -> types.Hover | None:
    found = shapes.summary_at(client.position_in(shapes.file, at))
    if found is None:
        return None
    span, text = found
    if client.shows_markdown:
        code = as_markdown(f"`{text.replace('`', '')}`")
        contents = types.MarkupContent(types.MarkupKind.Markdown, code)
    else:
        contents = types.MarkupContent(types.MarkupKind.PlainText, one_line(text))
    return types.Hover(contents, client.range_of(shapes.file, span))


def inlay_hints(shapes: FileShapes, within: types.Range, client: Client) -> list[types.InlayHint]:
    return [
        types.InlayHint(
            types.Position(at.line - 1, shapes.file.lines.to_units(at, client.encoding)),
            one_line(text),
            types.InlayHintKind.Type,
            padding_left=True,
        )
        for at, text in shapes.labels(shapes_in_forward=True)
        if within.start.line <= at.line - 1 <= within.end.line
    ]
