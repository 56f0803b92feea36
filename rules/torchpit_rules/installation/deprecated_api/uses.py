"""What the tables say of one use of a name."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from torchpit.query import Site, events, syntax
from torchpit.rulekit import Context, Fix
from torchpit_rules.installation.deprecated_api import table
from torchpit_rules.installation.deprecated_api.rewriting import (
    arguments_of,
    keyword_fixes,
    name_fixes,
)
from torchpit_rules.installation.deprecated_api.rows import Keyword, Name


class Outdated(NamedTuple):
    site: Site
    word: str  # the name or keyword, as torch's messages have it
    subject: str
    row: Name | Keyword
    fixes: list[Fix]
    raises_once_removed: bool = True


def outdated_in(use: events.NameUsed, ctx: Context) -> list[Outdated]:
    name = table.public(use.name)
    return [*_keywords(use, name)] or [*_name(use, name, ctx)]


def _keywords(use: events.NameUsed, callee: str) -> Iterator[Outdated]:
    rows = {word: row for word in use.call.kwargs if (row := table.keyword_row(callee, word))}
    for word, row in rows.items():
        rivals = [other for other in rows if rows[other].advice == row.advice]
        if word == rivals[0]:
            site = (syntax.keywords(use.site) or {}).get(word, use.site)
            fixes = keyword_fixes(use.site, word, row, len(rivals) - 1)
            subject = f"the `{word}` argument of `{callee.rpartition('.')[2]}`"
            yield Outdated(site, word, subject, row, fixes)


def _name(use: events.NameUsed, name: str, ctx: Context) -> Iterator[Outdated]:
    found = table.enclosing(name)
    if found is None or use.form == "alias":
        return
    listed, row = found
    if use.form == "import":
        # The calls of a name that still exists are reported instead, as each has its own rewrite.
        if not _is_reported_at_import(row):
            return
    elif listed != name or table.enclosing(name.rpartition(".")[0]) or _is_imported(use, row, ctx):
        return
    if (row.calls_only or row.unless) and use.form != "call":
        return
    if row.unless and ((passed := arguments_of(use, row)) is None or row.unless in passed):
        return
    subject = f"`{name.removeprefix('torch.') if use.is_member else listed}`"
    subject += f" without `{row.unless}`" if row.unless else ""
    raises = use.form == "call" or not row.is_stub
    word = listed.rpartition(".")[2]
    yield Outdated(use.spelling, word, subject, row, name_fixes(use, row), raises)


def _is_reported_at_import(row: Name) -> bool:
    return row.is_module or (row.removed is not None and not row.is_stub)


def _is_imported(use: events.NameUsed, row: Name, ctx: Context) -> bool:
    """Whether the file's import statement has the finding already."""
    return _is_reported_at_import(row) and any(
        other.form == "import"
        and other.site.file is use.site.file
        and f"{other.name}.".startswith(f"{use.name}.")
        for other in ctx.trace.events(events.NameUsed)
    )
