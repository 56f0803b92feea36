"""Keeps a crash's finding on its line while the files change, until the user acts on it."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import NamedTuple

from torchpit.analysis.findings import Finding
from torchpit.analysis.suppression import is_suppressed, statement_lines
from torchpit.crashes.locate import locate
from torchpit.crashes.model import Crash, Frame
from torchpit.edits.descriptions import AddImport, ReplaceText
from torchpit.edits.fixes import Fix, FixesUnavailable
from torchpit.edits.text import TextEdit
from torchpit.lsp.line_diff import LineDiff
from torchpit.source.files import SourceFile
from torchpit.source.positions import Span
from torchpit.source.snapshot import Snapshot

_diff = lru_cache(maxsize=16)(LineDiff)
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


@dataclass(frozen=True)
class TrackedCrash:
    id: str
    finding: Finding
    printed: Crash
    crash: Crash  # with its frames moved to where their lines are now
    frame_files: Mapping[Frame, Path]  # for those of its frames that have a line here
    watched: frozenset[_Statement]  # a change to any of these ends the tracking
    fixes: tuple[ResolvedFix, ...]
    files: Mapping[Path, SourceFile]  # the revisions to which all of the above refers

    @classmethod
    def start(cls, finding: Finding, crash: Crash, snapshot: Snapshot) -> TrackedCrash:
        places = {
            frame: place.file.span_of_line(place.line)
            for frame in dict.fromkeys([*crash.call_chain, *crash.forward_frames])
            if (place := locate(frame, snapshot, crash.cwd)) and not place.is_stale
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
        lines = {frame: (at.path, at.start.line) for frame, at in places.items()}
        fixes: tuple[ResolvedFix, ...] = ()
        with suppress(FixesUnavailable):
            fixes = usable_fixes(finding)
        moved = _with_frames_at(crash, lines)
        return cls(str(next(_ids)), finding, crash, *moved, watched, fixes, files)

    def moved_to(self, snapshot: Snapshot) -> TrackedCrash | None:
        """This crash in a newer snapshot, without fixes. None if a watched statement changed."""
        files = {path: file for path in self.files if (file := snapshot.find(path))}
        diffs = {path: _diff(self.files[path], file) for path, file in files.items()}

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
            frame: (path, line)
            for frame, path in self.frame_files.items()
            if path in diffs and (line := diffs[path].line(frame.line))
        }
        crash, frame_files = _with_frames_at(self.crash, frame_lines)
        related = [n._replace(span=at) for n in self.finding.related if (at := moved(n.span))]
        finding = replace(
            self.finding, span=span, related=tuple(related), fixes=(), probes=(), crash=crash
        )
        return TrackedCrash(
            self.id, finding, self.printed, crash, frame_files, frozenset(watched), (), files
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
        return replace(renewed, id=self.id, printed=self.printed, watched=watched, files=files)

    def is_repeated_by(self, other: TrackedCrash) -> bool:
        if self.finding.rule != other.finding.rule:
            return False
        mine, theirs = self.finding, other.finding
        is_alike = mine.span == theirs.span and (mine.span or mine.message == theirs.message)
        return bool(is_alike) or self.crash == other.crash

    @property
    def is_suppressed(self) -> bool:
        span = self.finding.span
        return span is not None and is_suppressed(self.files[span.path], self.finding.rule, span)


def _with_frames_at(
    crash: Crash, lines: Mapping[Frame, tuple[Path, int]]
) -> tuple[Crash, dict[Frame, Path]]:
    """The crash as if it had printed these lines, and the file of each frame so placed."""
    moved = {frame: replace(frame, line=line) for frame, (_, line) in lines.items()}

    def renumbered(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
        return tuple(moved.get(frame, frame) for frame in frames)

    crash = replace(
        crash,
        frames=renumbered(crash.frames),
        outer_frames=renumbered(crash.outer_frames),
        forward_frames=renumbered(crash.forward_frames),
    )
    return crash, {moved[frame]: path for frame, (path, _) in lines.items()}
