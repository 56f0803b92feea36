"""All that there is to show for one snapshot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from torchpit.check.findings import Finding
from torchpit.evidence.crashes.model import Crash
from torchpit.lsp.tracking import TrackedCrash
from torchpit.source.positions import Span
from torchpit.source.snapshot import Snapshot


class Withheld(NamedTuple):
    """A new crash that is not shown."""

    crash: Crash
    reason: str
    is_by_choice: bool  # the user has turned it off, and so hears of it only on asking


@dataclass
class Review:
    snapshot: Snapshot
    by_file: dict[Path, list[tuple[Span, Finding]]] = field(default_factory=dict)
    unchecked: frozenset[Path] = frozenset()  # open files whose own turn is still to come
    tracked: tuple[TrackedCrash, ...] = ()  # oldest first
    has_dropped_crash: bool = False  # the user has acted on one since the last pass
    has_read_crashes: bool = False  # the new ones are among `tracked`, and all have their fixes
    withheld: tuple[Withheld, ...] = ()
    outdates_hints: bool = False  # of other files than the one that was edited
    log_files: tuple[tuple[Path, str], ...] = ()
    mistakes: list[str] = field(default_factory=list)  # in settings files
    troubles: list[str] = field(default_factory=list)  # for the log

    @property
    def shown_crashes(self) -> list[TrackedCrash]:
        return [tracked for tracked in self.tracked if tracked.is_shown]

    def place(self, from_source: Sequence[Finding]) -> None:
        """Fills `by_file`. A crash takes the place of the finding that foresaw it."""
        from_crashes = [tracked.finding for tracked in self.shown_crashes]
        confirmed = {(finding.rule, finding.span) for finding in from_crashes}
        foreseen = {(finding.rule, finding.span) for finding in from_source}
        from_crashes = [
            replace(f, message=f"{f.message} (confirmed by a run)")
            if (f.rule, f.span) in foreseen
            else f
            for f in from_crashes
        ]
        unconfirmed = [f for f in from_source if (f.rule, f.span) not in confirmed]
        for finding in [*from_crashes, *unconfirmed]:
            if finding.span:
                self.by_file.setdefault(finding.span.path, []).append((finding.span, finding))
