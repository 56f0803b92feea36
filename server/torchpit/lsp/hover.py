"""What is wrong at this place, why, and how to mend it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from torchpit.analysis.catalogue import rule_named
from torchpit.analysis.findings import Finding
from torchpit.lsp.client import Client
from torchpit.lsp.markup import as_markdown, one_line
from torchpit.lsp.places import line_name
from torchpit.lsp.review import Review
from torchpit.source.positions import Position, Span
from torchpit.source.snapshot import Snapshot

_SECTIONS = ("How to fix it", "Why")
_FENCE = re.compile(r"^```.*\n?", re.MULTILINE)


def hover_at(review: Review, path: Path, at: Position, client: Client) -> tuple[Span, str] | None:
    found = [placed for placed in review.by_file.get(path, []) if placed[0].covers(at)]
    if not found:
        return None
    texts = ["\n\n".join(_paragraphs(finding, review.snapshot, client)) for _, finding in found]
    return max(span for span, _ in found), "\n\n---\n\n".join(texts)


def story_of(finding: Finding, snapshot: Snapshot) -> Iterator[str]:
    """Its related places, a line of plain text each."""
    for span, message in finding.related:
        in_file = "" if finding.span and span.path == finding.span.path else f" of {span.path.name}"
        yield f"{line_name(snapshot.read(span.path), span.start)}{in_file}: {message}"


def _paragraphs(finding: Finding, snapshot: Snapshot, client: Client) -> Iterator[str]:
    is_markdown = client.shows_markdown
    quoted = as_markdown if is_markdown else one_line

    def strong(text: str) -> str:
        return f"**{text}**" if is_markdown else text

    origin = " (seen in a traceback)" if finding.origin == "traceback" else ""
    if not client.hovers_diagnostics:
        yield f"{strong(finding.rule)}{origin}: {quoted(finding.message)}"
    elif origin:
        yield f"{strong(finding.rule)}{origin}"
    story = [f"- {quoted(line)}" for line in story_of(finding, snapshot)]
    if story and not client.hovers_diagnostics:
        yield "\n".join(story)
    rule = rule_named(finding.rule)
    for heading in _SECTIONS:
        if section := rule.section(heading):
            yield strong(heading)
            yield section.strip() if is_markdown else _FENCE.sub("", section).strip()
