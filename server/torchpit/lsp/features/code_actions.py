"""Quick fixes, and all safe fixes at once."""

from __future__ import annotations

from lsprotocol import types

from torchpit.lsp.session import Server

_QUICK_FIX = types.CodeActionKind.QuickFix.value


def is_asked_for(kind: str, context: types.CodeActionContext) -> bool:
    """Kinds form a tree: `source` asks for `source.fixAll.torchpit` too."""
    asked = (getattr(only, "value", only) for only in context.only or [""])
    return any(not only or f"{kind}.".startswith(f"{only}.") for only in asked)


def register(server: Server) -> None:
    @server.feature(
        types.TEXT_DOCUMENT_CODE_ACTION,
        types.CodeActionOptions(code_action_kinds=[_QUICK_FIX], resolve_provider=True),
    )
    async def code_actions(params: types.CodeActionParams) -> list[types.CodeAction]:
        session, actions = server.session, []
        reviewed = await session.review_of(params.text_document.uri)
        if reviewed and is_asked_for(_QUICK_FIX, params.context):
            actions += await session.fixes.at(*reviewed, params.range)
        return actions

    @server.feature(types.CODE_ACTION_RESOLVE)
    def resolve(action: types.CodeAction) -> types.CodeAction:
        action.edit = action.edit or server.session.offers.edit_for(action)
        if action.edit is None:
            server.warn("the file has changed since this fix was offered. Ask for it again.")
        return action
