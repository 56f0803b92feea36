"""The model assists as code actions, and a model's layers as a hover."""

from __future__ import annotations

import traceback
from pathlib import Path

from lsprotocol import types

from torchpit.assists.summary import Layer
from torchpit.assists.table import table_of, totals_of
from torchpit.assists.writing import Assist
from torchpit.check.shapes import FileShapes
from torchpit.lsp.session import Session
from torchpit.source.positions import Position, Span

ASSIST = types.CodeActionKind.RefactorRewrite.value
_MOST_ROWS, _WIDEST_CELL = 30, 60


async def current_shapes(session: Session, path: Path) -> FileShapes | None:
    """Waits for the analysis. None if an edit comes first."""
    await session.scheduler.current()
    return await session.scheduler.shapes_in(path)


def assist_actions(
    session: Session, uri: str, where: Span, shapes: FileShapes | None
) -> list[types.CodeAction]:
    """There are none while the shapes are those of an older text."""
    now = session.documents.current(where.path)
    if shapes is None or now is None or now.text != shapes.file.text:
        return []
    actions = []
    for assist in _listed(session, shapes, where.start):
        action = types.CodeAction(assist.title, ASSIST)
        if session.client.resolves_edits:
            # Enough to find it again: a ticket would keep the whole analysis in memory.
            action.data = [uri, *where.start, str(hash(now.text))]
        else:
            action.edit = _edit_of(session, shapes, assist)
        actions.append(action)
    return [action for action in actions if action.data or action.edit]


async def assist_edit(session: Session, action: types.CodeAction) -> types.WorkspaceEdit | None:
    """None if the file has changed since the action was listed."""
    match action.data:
        case [str(uri), int(line), int(column), str(digest)] if opened := session.documents.get(
            uri
        ):
            shapes = await current_shapes(session, opened.path)
            if shapes and str(hash(shapes.file.text)) == digest:
                for assist in _listed(session, shapes, Position(line, column)):
                    if assist.title == action.title:
                        return _edit_of(session, shapes, assist)
    return None


def _listed(session: Session, shapes: FileShapes, at: Position) -> list[Assist]:
    try:
        return shapes.assists_at(at)
    except Exception:  # a bug of ours must not cost the quick fixes of the same request
        session.publisher.log(f"listing assists failed:\n{traceback.format_exc()}")
        return []


def _edit_of(session: Session, shapes: FileShapes, assist: Assist) -> types.WorkspaceEdit | None:
    edits = assist.resolve()
    return session.offers.edit_of(edits, shapes.snapshot) if edits else None


def model_hover(model: Layer, *, is_markdown: bool) -> str:
    text = "\n".join([*table_of(model, _cell, most_rows=_MOST_ROWS), totals_of(model)])
    # With no backtick in it, nothing from the file can end the block.
    return "```text\n" + text.replace("`", "'") + "\n```" if is_markdown else text


def _cell(text: str) -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 1]}…"
