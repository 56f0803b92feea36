"""How a file spells a library's name, given what it imports."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.edits.descriptions import AddImport
from torchpit.query.symbols import imported_names
from torchpit.source.files import Site


class Spelling(NamedTuple):
    code: str
    imports: tuple[AddImport, ...]  # to put among the fix's edits


def spelling_of(dotted: str, at: Site) -> Spelling:
    """`torch.nn.ModuleList` is `nn.ModuleList` after `from torch import nn`."""
    usable = [
        (len(full), local + dotted[len(full) :])
        for local, full in imported_names(at)
        if f"{dotted}.".startswith(f"{full}.")
    ]
    if usable:
        return Spelling(max(usable)[1], ())
    return Spelling(dotted, (AddImport(at.file, f"import {dotted.partition('.')[0]}", at.line),))
