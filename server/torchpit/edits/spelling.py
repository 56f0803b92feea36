"""How a file spells a library's name, given what it imports."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from torchpit.edits.descriptions import AddImport
from torchpit.source.files import Site


class Spelling(NamedTuple):
    code: str
    imports: tuple[AddImport, ...]  # to put among the fix's edits


def spelling_of(dotted: str, at: Site) -> Spelling:
    """`torch.nn.ModuleList` is `nn.ModuleList` after `from torch import nn`."""
    usable = [
        (len(full), local + dotted[len(full) :])
        for local, full in _imported_names(at)
        if f"{dotted}.".startswith(f"{full}.")
    ]
    if usable:
        return Spelling(max(usable)[1], ())
    return Spelling(dotted, (AddImport(at.file, f"import {dotted.partition('.')[0]}", at.line),))


def _imported_names(at: Site) -> Iterator[tuple[str, str]]:
    for node in at.file.tree.body:
        if node.lineno >= at.line:
            break
        if isinstance(node, ast.Import):
            for alias in node.names:
                package = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (package, package)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ((a.asname or a.name, f"{node.module}.{a.name}") for a in node.names)
