"""What is wrong at this place, why, and how to mend it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types

from torchpit.analysis.catalogue import rule_named
from torchpit.analysis.findings import Finding
from torchpit.lsp.client import Client
from torchpit.lsp.markup import as_markdown, one_line
from torchpit.lsp.review import Review

_SECTIONS = ("How to fix it", "Why")
_FENCE = re.compile(r"^```.*\n?", re.MULTILINE)


def hover_at(review: Review, path: Path, at: types.Position, client: Client) -> types.Hover | None:
    file = review.snapshot.read(path)
    position = client.position_in(file, at)
    found = [placed for placed in review.by_file.get(path, []) if placed[0].covers(position)]
    if not found:
        return None
    texts = ["\n\n".join(_paragraphs(finding, path, client)) for _, finding in found]
    kind = types.MarkupKind.Markdown if client.shows_markdown else types.MarkupKind.PlainText
    innermost = max(span for span, _ in found)
    contents = types.MarkupContent(kind, "\n\n---\n\n".join(texts))
    return types.Hover(contents, client.range_of(file, innermost))


def _paragraphs(finding: Finding, path: Path, client: Client) -> Iterator[str]:
    is_markdown = client.shows_markdown
    quoted = as_markdown if is_markdown else one_line

    def strong(text: str) -> str:
        return f"**{text}**" if is_markdown else text

    origin = " (seen in a traceback)" if finding.origin == "traceback" else ""
    if not client.hovers_diagnostics:
        yield f"{strong(finding.rule)}{origin}: {quoted(finding.message)}"
    elif origin:
        yield f"{strong(finding.rule)}{origin}"
    story = []
    for span, message in finding.related:
        in_file = "" if span.path == path else f" of {span.path.name}"
        story.append("- " + quoted(f"Line {span.start.line}{in_file}: {message}"))
    if story and not client.hovers_diagnostics:
        yield "\n".join(story)
    rule = rule_named(finding.rule)
    for heading in _SECTIONS:
        if section := rule.section(heading):
            yield strong(heading)
            yield section.strip() if is_markdown else _FENCE.sub("", section).strip()
