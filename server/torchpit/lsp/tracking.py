"""Keeps a crash's finding on its line while the files change, until the user acts on it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import NamedTuple

from torchpit.analysis.findings import Finding
from torchpit.analysis.suppression import is_suppressed, statement_lines
from torchpit.crashes.cells import locate_frames
from torchpit.crashes.model import Crash, Frame
from torchpit.crashes.paths import is_cell
from torchpit.edits.descriptions import AddImport, ReplaceText
from torchpit.edits.fixes import Fix, FixesUnavailable
from torchpit.edits.text import TextEdit
from torchpit.lsp.line_diff import diff_between
from torchpit.source.files import SourceFile
from torchpit.source.positions import Position, Span
from torchpit.source.snapshot import Snapshot

_MOST_TRACKED_CRASHES = 20
_ids = count(1)

ResolvedFix = tuple[Fix, list[TextEdit]]


def usable_fixes(finding: Finding) -> tuple[ResolvedFix, ...]:
    """Its fixes, then its probes, as far as they apply. Raises `FixesUnavailable`."""
    fixes = (*finding.fixes, *finding.probes)
    return tuple((fix, edits) for fix in fixes if (edits := fix.resolve()))


class _Statement(NamedTuple):
    path: Path
    first: int
    last: int


class FrameLine(NamedTuple):
    path: Path
    line: int  # in the whole text
    number: int  # as a run would print it now; a cell counts its own lines


@dataclass(frozen=True)
class TrackedCrash:
    id: str
    finding: Finding
    printed: Crash
    lines: Mapping[Frame, FrameLine]  # where its frames are now, if here and unchanged
    watched: frozenset[_Statement]  # a change to any of these ends the tracking
    fixes: tuple[ResolvedFix, ...]
    files: Mapping[Path, SourceFile]  # the revisions to which all of the above refers

    @classmethod
    def start(cls, finding: Finding, crash: Crash, snapshot: Snapshot) -> TrackedCrash:
        places = {
            frame: place.file.span_of_line(place.line)
            for frame, place in locate_frames(crash, snapshot).items()
            if not place.is_stale
        }
        spans = [
            *filter(None, [finding.span]),
            *(places[f] for f in (crash.failing_frame, crash.user_frame) if f in places),
            *(
                edit.site.span
                for fix in finding.fixes
                for edit in fix.edits
                if not isinstance(edit, AddImport | ReplaceText)
            ),
        ]
        watched = frozenset(
            _Statement(at.path, *statement_lines(snapshot.read(at.path), at)) for at in spans
        )
        spans += [*places.values(), *(note.span for note in finding.related)]
        files = {at.path: snapshot.read(at.path) for at in spans}
        lines = {
            frame: FrameLine(at.path, line, frame.line if is_cell(frame.path) else line)
            for frame, at in places.items()
            for line in [at.start.line]
        }
        fixes: tuple[ResolvedFix, ...] = ()
        with suppress(FixesUnavailable):
            fixes = usable_fixes(finding)
        return cls(str(next(_ids)), finding, crash, lines, watched, fixes, files)

    def moved_to(self, snapshot: Snapshot) -> TrackedCrash | None:
        """This crash in a newer snapshot, without fixes. None if a watched statement changed."""
        files = {path: file for path in self.files if (file := snapshot.find(path))}
        diffs = {
            path: diff_between(self.files[path].text, file.text) for path, file in files.items()
        }

        def moved(span: Span) -> Span | None:
            return diffs[span.path].span(span) if span.path in diffs else None

        watched = set()
        for path, first, last in self.watched:
            lines = diffs[path].lines(first, last) if path in diffs else None
            if lines is None:
                return None
            watched.add(_Statement(path, *lines))
        span = self.finding.span and moved(self.finding.span)
        if self.finding.span and span is None:
            return None

        frame_lines = {
            frame: FrameLine(path, new, number + shift)
            for frame, (path, old, number) in self.lines.items()
            if path in diffs and (new := diffs[path].line(old))
            for shift in [_own_number(files[path], new) - _own_number(self.files[path], old)]
        }
        related = [n._replace(span=at) for n in self.finding.related if (at := moved(n.span))]
        finding = replace(self.finding, span=span, related=tuple(related), fixes=(), probes=())
        return TrackedCrash(
            self.id, finding, self.printed, frame_lines, frozenset(watched), (), files
        )

    def renewed_by(self, finding: Finding | None, snapshot: Snapshot) -> TrackedCrash:
        """Takes the words and fixes of a new explanation, unless that points somewhere else.

        A half-typed line can hide the cause for a moment, and the diagnostic must not jump.
        """
        old = self.finding
        if finding is None or (finding.rule, finding.span) != (old.rule, old.span):
            return self
        renewed = TrackedCrash.start(finding, self.crash, snapshot)
        watched, files = self.watched | renewed.watched, {**self.files, **renewed.files}
        return replace(self, finding=finding, fixes=renewed.fixes, watched=watched, files=files)

    def is_repeated_by(self, other: TrackedCrash) -> bool:
        if self.finding.rule != other.finding.rule:
            return False
        mine, theirs = self.finding, other.finding
        is_alike = mine.span == theirs.span and (mine.span or mine.message == theirs.message)
        return bool(is_alike) or self.crash == other.crash

    @cached_property
    def crash(self) -> Crash:
        """As if it had printed the lines, and run in the cell, where its frames are now."""
        crash, lines = self.printed, self.lines

        def renumbered(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
            return tuple(replace(f, line=lines[f].number) if f in lines else f for f in frames)

        outermost = (f for f in crash.call_chain[:1] if f.function in ("", "<module>"))
        top = next(map(lines.get, outermost), None)
        if crash.cell and top and (notebook := self.files[top.path].notebook):
            cell = crash.cell._replace(number=notebook.cell_at(top.line).number)
            execution = crash.execution and crash.execution._replace(cell=cell)
            crash = replace(crash, cell=cell, execution=execution)
        return replace(
            crash,
            frames=renumbered(crash.frames),
            outer_frames=renumbered(crash.outer_frames),
            forward_frames=renumbered(crash.forward_frames),
        )

    @property
    def is_suppressed(self) -> bool:
        span = self.finding.span
        return span is not None and is_suppressed(self.files[span.path], self.finding.rule, span)


def _own_number(file: SourceFile, line: int) -> int:
    return file.notebook.to_cell(Position(line, 0)).position.line if file.notebook else line


def with_explanations(
    tracked: Sequence[TrackedCrash],
    new: Sequence[Crash],
    findings: Sequence[Finding],
    snapshot: Snapshot,
) -> tuple[TrackedCrash, ...]:
    """The old crashes renewed, then the new ones, each in place of any that it repeats."""
    finding_of = {finding.crash: finding for finding in findings}
    result = [old.renewed_by(finding_of.get(old.crash), snapshot) for old in tracked]
    for crash in new:
        if finding := finding_of.get(crash):
            latest = TrackedCrash.start(finding, crash, snapshot)
            result = [*(old for old in result if not old.is_repeated_by(latest)), latest]
    return tuple(result[-_MOST_TRACKED_CRASHES:])
