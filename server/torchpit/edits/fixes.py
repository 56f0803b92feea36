"""Fixes as rules describe them. Describing is free; libcst loads only to resolve one."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from torchpit.source.files import Site
from torchpit.source.positions import LineTable, Span


class TextEdit(NamedTuple):
    span: Span
    text: str


class AppendMethodCall(NamedTuple):
    """`expression` becomes `expression.method()`."""

    site: Site
    method: str


class RenameMethod(NamedTuple):
    """`x.old(…)` becomes `x.method(…)`."""

    site: Site
    method: str


class SetKeyword(NamedTuple):
    """Passes `name=code` to a call, in place of the value that it has."""

    site: Site
    name: str
    code: str
    position: int | None = None  # where the call could pass it without the name


Edit = AppendMethodCall | RenameMethod | SetKeyword


class FixesUnavailable(Exception):
    """libcst cannot be loaded by this Python. The message says why."""


@dataclass(frozen=True)
class Fix:
    title: str
    edits: tuple[Edit, ...]
    safe: bool = False  # cannot change what a working program computes

    def resolve(self) -> list[TextEdit] | None:
        """The text changes, or None if the code has a form that this fix cannot edit.

        Raises `FixesUnavailable`.
        """
        try:
            from torchpit.edits.rewrite import text_edit_for
        except ImportError as error:
            raise FixesUnavailable(f"libcst cannot be loaded: {error}") from error
        changes = [text_edit_for(edit) for edit in self.edits]
        resolved = [change for change in changes if change is not None]
        return sorted(set(resolved)) if len(resolved) == len(changes) else None


def apply_edits(text: str, edits: Iterable[TextEdit]) -> str:
    """`text` after edits that do not overlap."""
    lines = LineTable(text)
    for span, replacement in sorted(edits, reverse=True):
        text = text[: lines.offset(span.start)] + replacement + text[lines.offset(span.end) :]
    return text
