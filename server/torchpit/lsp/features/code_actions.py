"""Quick fixes, assists, and all safe fixes at once."""

from __future__ import annotations

from lsprotocol import types

from torchpit.check.fixing import fix
from torchpit.check.tracing import Tracer
from torchpit.edits.fixes import FixesUnavailable
from torchpit.edits.text import TextEdit
from torchpit.lsp.assists import ASSIST, assist_actions, assist_edit, current_shapes
from torchpit.lsp.line_diff import edits_between
from torchpit.lsp.session import Server, Session
from torchpit.project.callers import scripts_using
from torchpit.project.settings import Settings
from torchpit.source.snapshot import Snapshot

APPLY_SAFE_FIXES = "torchpit.applySafeFixes"
_FIX_ALL, _FIX_ALL_TITLE = "source.fixAll.torchpit", "torchpit: apply all safe fixes"
_QUICK_FIX = types.CodeActionKind.QuickFix.value


def is_asked_for(kind: str, context: types.CodeActionContext) -> bool:
    """Kinds form a tree: `source` asks for `source.fixAll.torchpit` too."""
    asked = (getattr(only, "value", only) for only in context.only or [""])
    return any(not only or f"{kind}.".startswith(f"{only}.") for only in asked)


def register(server: Server) -> None:
    @server.feature(
        types.TEXT_DOCUMENT_CODE_ACTION,
        types.CodeActionOptions(
            code_action_kinds=[_QUICK_FIX, ASSIST, _FIX_ALL], resolve_provider=True
        ),
    )
    async def code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        session, uri, actions = server.session, params.text_document.uri, []
        where = session.places.span_in(uri, params.range)
        review = where and session.review_of(where.path)
        if where and review and is_asked_for(_QUICK_FIX, params.context):
            actions += await session.fixes.at(review, where)
        if where and is_asked_for(ASSIST, params.context):
            if params.context.only:
                shapes = await current_shapes(session, where.path)
            elif actions:  # nothing may hold up a quick fix
                shapes = session.scheduler.known_shapes(where.path)
            else:
                shapes = await session.scheduler.shapes_soon(where.path)
            actions += assist_actions(session, uri, where, shapes)
        # Only when asked for by kind, as on saving: it analyses the file again after each round.
        wants_all = params.context.only and is_asked_for(_FIX_ALL, params.context)
        if wants_all and (edit := await _safe_fixes(session, uri)):
            actions.append(types.CodeAction(_FIX_ALL_TITLE, _FIX_ALL, edit=edit))
        return actions

    @server.command(APPLY_SAFE_FIXES)
    async def apply_safe_fixes(ls: Server, uri: str) -> None:
        if edit := await _safe_fixes(ls.session, uri):
            await ls.workspace_apply_edit_async(
                types.ApplyWorkspaceEditParams(edit, _FIX_ALL_TITLE)
            )

    @server.feature(types.CODE_ACTION_RESOLVE)
    async def resolve(action: types.CodeAction) -> types.CodeAction:
        action.edit = action.edit or server.session.offers.edit_for(action)
        action.edit = action.edit or await assist_edit(server.session, action)
        if action.edit is None:
            server.session.publisher.tell(
                "the file has changed since this fix was offered. Ask for it again."
            )
        return action


async def _safe_fixes(session: Session, uri: str) -> types.WorkspaceEdit | None:
    opened = session.documents.get(uri)
    if opened is None:
        return None
    path = opened.path

    def work(tracer: Tracer, settings: Settings) -> tuple[list[TextEdit], Snapshot]:
        snapshot = tracer.snapshot
        entries = [path, *(script.path for script in scripts_using(snapshot, snapshot.read(path)))]
        fixed = fix(snapshot, entries, settings, tracer.should_stop, tracer.cache, editable=[path])
        return edits_between(snapshot.read(path), fixed.snapshot.read(path).text), snapshot

    try:
        found = await session.scheduler.analyse(path, work)
    except FixesUnavailable as error:
        session.publisher.log(f"Quick fixes are off: {error}")
        return None
    return session.offers.edit_of(*found) if found and found[0] else None
