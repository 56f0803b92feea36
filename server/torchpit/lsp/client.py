"""What the client can do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lsprotocol import types

from torchpit.source.positions import Encoding


@dataclass(frozen=True)
class Client:
    encoding: Encoding = "utf-16"
    shows_markdown: bool = False
    resolves_edits: bool = False
    takes_versioned_edits: bool = False
    refreshes_hints: bool = False
    shows_related: bool = False
    shows_progress: bool = False
    hovers_diagnostics: bool = False  # its own hover shows the message and the related lines
    lists_crashes: bool = False

    @classmethod
    def described_by(cls, params: types.InitializeParams, encoding: str | None) -> Client:
        def claimed(option: str) -> bool:
            options = params.initialization_options
            return isinstance(options, dict) and options.get(option) is True

        def offered(dotted_name: str) -> Any:
            value: Any = params.capabilities
            for name in dotted_name.split("."):
                value = getattr(value, name, None)
            return value or ()

        formats = offered("text_document.hover.content_format")
        resolvable = offered("text_document.code_action.resolve_support.properties")
        keeps_data = bool(offered("text_document.code_action.data_support"))
        return cls(
            encoding=types.PositionEncodingKind(encoding or "utf-16").value,
            shows_markdown=types.MarkupKind.Markdown in formats[:1],
            resolves_edits=keeps_data and "edit" in resolvable,
            takes_versioned_edits=bool(offered("workspace.workspace_edit.document_changes")),
            refreshes_hints=bool(offered("workspace.inlay_hint.refresh_support")),
            shows_related=bool(offered("text_document.publish_diagnostics.related_information")),
            shows_progress=bool(offered("window.work_done_progress")),
            hovers_diagnostics=claimed("hoversDiagnostics"),
            lists_crashes=claimed("listsCrashes"),
        )
