"""The fixes of each finding as the output shows them, and which of them `--fix` would apply."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from torchpit.check.findings import Finding
from torchpit.cli.console import Console
from torchpit.cli.places import Change, changes_of
from torchpit.edits.fixes import Fix, FixesUnavailable, may_apply, resolved
from torchpit.source.snapshot import Snapshot

Fixable = Literal["safe", "unsafe"] | None


class OfferedFix(NamedTuple):
    fix: Fix
    changes: list[Change]


class Offers:
    def __init__(self, snapshot: Snapshot, may_edit: Callable[[Path], bool], err: Console) -> None:
        self.snapshot = snapshot
        self._may_edit = may_edit
        self._err = err
        self._is_available = True
        self._best: dict[int, OfferedFix | None] = {}

    def all(self, finding: Finding) -> Iterator[OfferedFix]:
        try:
            for fix, edits in resolved(finding.fixes if self._is_available else ()):
                yield OfferedFix(fix, changes_of(edits, self.snapshot))
        except FixesUnavailable as error:
            self._is_available = False
            self._err.tell("warning", f"fixes are not shown: {error}")

    def best(self, finding: Finding) -> OfferedFix | None:
        if id(finding) not in self._best:
            self._best[id(finding)] = next(self.all(finding), None)
        return self._best[id(finding)]

    def fixable(self, finding: Finding) -> Fixable:
        best = self.best(finding)
        return best and self._kind(best.fix, {place.span.path for place, _ in best.changes})

    def likely_fixable(self, finding: Finding) -> Fixable:
        """Takes it that the best fix resolves, which spares the time to load libcst."""
        if finding.span is None or not finding.fixes:
            return None
        return self._kind(finding.fixes[0], {finding.span.path})

    def _kind(self, fix: Fix, paths: set[Path]) -> Fixable:
        if not may_apply(fix, map(self.snapshot.read, paths), self._may_edit):
            return None
        return "safe" if fix.safe else "unsafe"
