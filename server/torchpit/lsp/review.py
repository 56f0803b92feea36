"""One pass of the worker thread: all that there is to show for one snapshot."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from torchpit.analysis.analyzer import check, explain
from torchpit.analysis.findings import Finding, Report
from torchpit.analysis.settings import Settings
from torchpit.analysis.shapes import FileShapes
from torchpit.analysis.tracing import TraceCache
from torchpit.crashes.model import Crash
from torchpit.lsp.tracking import TrackedCrash
from torchpit.source.positions import Span
from torchpit.source.snapshot import Snapshot

MOST_TRACKED_CRASHES = 20


@dataclass(frozen=True)
class Job:
    snapshot: Snapshot
    entries: tuple[Path, ...]
    settings: Settings
    tracked: tuple[TrackedCrash, ...]
    new_crashes: tuple[Crash, ...]
    cache: TraceCache


@dataclass
class Review:
    snapshot: Snapshot
    by_file: dict[Path, list[tuple[Span, Finding]]] = field(default_factory=dict)
    tracked: tuple[TrackedCrash, ...] = ()  # oldest first
    has_dropped_crash: bool = False  # the user has acted on one since the last review
    without_place: list[Finding] = field(default_factory=list)  # from the new crashes
    shapes: dict[Path, FileShapes] = field(default_factory=dict)  # filled in on demand
    settings_mistake: str | None = None
    troubles: list[str] = field(default_factory=list)  # for the log

    @property
    def shown_crashes(self) -> list[TrackedCrash]:
        return [tracked for tracked in self.tracked if not tracked.is_suppressed]


def review(job: Job, should_stop: Callable[[], bool]) -> Review:
    """Changes nothing, so that a cancelled pass leaves no trace. Raises `Cancelled`."""
    result = Review(job.snapshot)
    source = check(job.snapshot, job.entries, job.settings, should_stop, job.cache)
    crashes = _follow_crashes(job, result, should_stop)

    from_crashes = [tracked.finding for tracked in result.shown_crashes]
    confirmed = {(finding.rule, finding.span) for finding in from_crashes}
    foreseen = {(finding.rule, finding.span) for finding in source.findings}
    from_crashes = [
        replace(f, message=f"{f.message} (confirmed by a run)")
        if (f.rule, f.span) in foreseen
        else f
        for f in from_crashes
    ]
    from_source = [f for f in source.findings if (f.rule, f.span) not in confirmed]
    for finding in [*from_crashes, *from_source]:
        if finding.span:
            result.by_file.setdefault(finding.span.path, []).append((finding.span, finding))

    for report in (source, crashes):
        result.troubles += [f"Skipped {path}: {reason}" for path, reason in report.skipped]
        result.troubles += report.failures
    return result


def _follow_crashes(job: Job, result: Review, should_stop: Callable[[], bool]) -> Report:
    snapshot = job.snapshot
    tracked = [moved for old in job.tracked if (moved := old.moved_to(snapshot))]
    result.has_dropped_crash = len(tracked) < len(job.tracked)
    # New ones first: of several crashes with one cause, only the first gets a finding.
    fresh = list(dict.fromkeys(job.new_crashes))
    earlier = [old.crash for old in tracked if old.finding.span and old.crash not in fresh]
    report = Report()
    if fresh or earlier:
        report = explain(snapshot, fresh, job.settings, should_stop, job.cache, earlier)
    finding_of = {finding.crash: finding for finding in report.findings}

    tracked = [old.renewed_by(finding_of.get(old.crash), snapshot) for old in tracked]
    for crash in job.new_crashes:
        if finding := finding_of.get(crash):
            new = TrackedCrash.start(finding, crash, snapshot)
            tracked = [*(old for old in tracked if not old.is_repeated_by(new)), new]
            if finding.span is None:
                result.without_place.append(finding)
    result.tracked = tuple(tracked[-MOST_TRACKED_CRASHES:])
    return report
