"""What a call reads and notes while it is recorded, as far as the state afterwards cannot tell."""

from __future__ import annotations

from typing import Any

from torchpit.facts.objects import Scope
from torchpit.source.files import Site


class NotRepeatable(Exception):
    """A call has no summary, and runs each time."""


class Journal:
    __slots__ = ("is_spoiled", "notes", "variables")

    def __init__(self) -> None:
        self.variables: set[tuple[Scope, str]] = set()  # outside the function's own
        self.notes: list[tuple[dict[Site, set[Any]], Site, object]] = []  # added to such a table
        self.is_spoiled = False  # it depends on something that a summary cannot check
