"""What the client can do, and places in the terms that it uses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lsprotocol import types

from torchpit.source.files import SourceFile
from torchpit.source.positions import Encoding, Position, Span


@dataclass(frozen=True)
class Client:
    encoding: Encoding = "utf-16"
    shows_markdown: bool = False
    resolves_edits: bool = False
    takes_versioned_edits: bool = False
    refreshes_hints: bool = False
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
            hovers_diagnostics=claimed("hoversDiagnostics"),
            lists_crashes=claimed("listsCrashes"),
        )

    def range_of(self, file: SourceFile, span: Span) -> types.Range:
        start, end = (
            types.Position(position.line - 1, file.lines.to_units(position, self.encoding))
            for position in (span.start, span.end)
        )
        return types.Range(start, end)

    def position_in(self, file: SourceFile, position: types.Position) -> Position:
        return file.lines.from_units(position.line + 1, position.character, self.encoding)
