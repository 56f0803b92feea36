"""Keeps a crash's finding on its line while the files change, until the user acts on it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from torchpit.analysis.findings import Finding
from torchpit.analysis.suppression import statement_lines
from torchpit.crashes.locate import locate
from torchpit.crashes.model import Crash, Frame
from torchpit.lsp.line_diff import LineDiff
from torchpit.source.files import SourceFile
from torchpit.source.positions import Span
from torchpit.source.snapshot import Snapshot

_diff = lru_cache(maxsize=16)(LineDiff)


class _Statement(NamedTuple):
    path: Path
    first: int
    last: int


@dataclass(frozen=True)
class TrackedCrash:
    finding: Finding
    span: Span
    crash: Crash  # with its frames moved to where their lines are now
    frame_files: tuple[Path | None, ...]  # None for a frame that has no line here
    watched: frozenset[_Statement]  # a change to any of these ends the tracking
    files: Mapping[Path, SourceFile]  # the revisions to which all of the above refers

    @classmethod
    def start(cls, finding: Finding, snapshot: Snapshot) -> TrackedCrash | None:
        """None if the finding has no place here."""
        crash, span = finding.crash, finding.span
        if crash is None or span is None:
            return None
        frames: list[Frame] = []
        frame_files: list[Path | None] = []
        spans = [span, *(edit.site.span for fix in finding.fixes for edit in fix.edits)]
        for frame in crash.frames:
            place = locate(frame, snapshot, crash.cwd) if frame.is_user_code else None
            if place is None or place.is_stale:
                frames.append(frame)
                frame_files.append(None)
                continue
            frames.append(replace(frame, line=place.line))
            frame_files.append(place.file.path)
            if frame is crash.user_frame:
                spans.append(place.file.span_of_line(place.line))
        watched = frozenset(
            _Statement(at.path, *statement_lines(snapshot.read(at.path), at)) for at in spans
        )
        paths = [*(at.path for at in spans), *(n.span.path for n in finding.related), *frame_files]
        files = {path: snapshot.read(path) for path in paths if path}
        moved = replace(crash, frames=tuple(frames))
        return cls(finding, span, moved, tuple(frame_files), watched, files)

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
        span = moved(self.span)
        if span is None:
            return None

        frames, frame_files = [], []
        for frame, frame_file in zip(self.crash.frames, self.frame_files, strict=True):
            line = diffs[frame_file].line(frame.line) if frame_file in diffs else None
            frames.append(replace(frame, line=line or frame.line))
            frame_files.append(frame_file if line else None)
        crash = replace(self.crash, frames=tuple(frames))
        related = [n._replace(span=at) for n in self.finding.related if (at := moved(n.span))]
        finding = replace(self.finding, span=span, related=tuple(related), fixes=(), crash=crash)
        return TrackedCrash(finding, span, crash, tuple(frame_files), frozenset(watched), files)

    def renewed_by(self, finding: Finding | None, snapshot: Snapshot) -> TrackedCrash:
        """Takes the words and fixes of a new explanation, unless that points somewhere else.

        A half-typed line can hide the cause for a moment, and the diagnostic must not jump.
        """
        if finding is None or (finding.rule, finding.span) != (self.finding.rule, self.span):
            return self
        renewed = TrackedCrash.start(finding, snapshot) or self
        files = {**self.files, **renewed.files}
        return replace(renewed, watched=self.watched | renewed.watched, files=files)

    def is_repeated_by(self, other: TrackedCrash) -> bool:
        if self.finding.rule != other.finding.rule:
            return False
        return self.span == other.span or self.crash == other.crash
