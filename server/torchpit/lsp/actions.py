"""Quick fixes, and "suppress on this line"."""

from __future__ import annotations

import asyncio

from lsprotocol import types

from torchpit.check.findings import Finding
from torchpit.check.suppression import suppression_edits
from torchpit.edits.fixes import FixesUnavailable
from torchpit.edits.text import TextEdit
from torchpit.lsp.diagnostics import Publisher
from torchpit.lsp.offers import Offers
from torchpit.lsp.review import Review
from torchpit.lsp.tracking import ResolvedFix, usable_fixes
from torchpit.source.positions import Span


class QuickFixes:
    def __init__(self, offers: Offers, publisher: Publisher) -> None:
        self._offers = offers
        self._publisher = publisher
        self._can_fix = True

    async def at(self, review: Review, where: Span) -> list[types.CodeAction]:
        """The actions for the findings on the lines of `where`, those that it touches first."""
        path, start, end = where
        file = review.snapshot.read(path)
        nearby = [
            (span, finding)
            for span, finding in review.by_file.get(path, [])
            if span.start.line <= end.line and start.line <= span.end.line
        ]
        nearby.sort(key=lambda placed: placed[0].end < start or end < placed[0].start)
        fixes: list[types.CodeAction | None] = []
        suppressions: dict[tuple[TextEdit, ...], types.CodeAction | None] = {}
        for span, finding in nearby:
            for rank, (fix, edits) in enumerate(await self._usable_fixes(finding)):
                is_best = rank == 0 and fix not in finding.probes
                fixes.append(self._action(fix.title, edits, span, finding, review, is_best))
            edits = suppression_edits(file, ((finding.rule, at) for at in (span, *finding.repeats)))
            if edits and (key := tuple(edits)) not in suppressions:
                lines = f"these {len(edits)} lines" if edits[1:] else "this line"
                title = f"Suppress {finding.rule} on {lines}"
                suppressions[key] = self._action(title, edits, span, finding, review, False)
        return [action for action in [*fixes, *suppressions.values()] if action]

    async def _usable_fixes(self, finding: Finding) -> tuple[ResolvedFix, ...]:
        # Even for a client that resolves lazily: only resolving tells whether a fix applies.
        try:
            return await asyncio.to_thread(usable_fixes, finding) if self._can_fix else ()
        except FixesUnavailable as error:
            self._can_fix = False
            self._publisher.log(f"Quick fixes are off: {error}")
            return ()

    def _action(
        self,
        title: str,
        edits: list[TextEdit],
        span: Span,
        finding: Finding,
        review: Review,
        is_preferred: bool,
    ) -> types.CodeAction | None:
        action = types.CodeAction(
            title=title,
            kind=types.CodeActionKind.QuickFix,
            diagnostics=[self._publisher.diagnostic(span, finding, review.snapshot)],
            is_preferred=is_preferred,
        )
        story = [span, *(note.span for note in finding.related)]
        return self._offers.offered(action, edits, review.snapshot, story)
