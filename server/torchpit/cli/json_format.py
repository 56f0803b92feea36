"""Findings as JSON. Scripts rely on these keys: add to them, but never rename or drop one."""

from __future__ import annotations

import json
from collections.abc import Iterable

from torchpit.analysis.findings import Finding
from torchpit.cli.console import shown_path
from torchpit.edits.fixes import Fix
from torchpit.edits.text import TextEdit
from torchpit.source.positions import Span

ResolvedFixes = Iterable[tuple[Fix, list[TextEdit]]]


def as_json(findings: Iterable[tuple[Finding, ResolvedFixes]]) -> str:
    return json.dumps([_record(finding, fixes) for finding, fixes in findings], indent=2)


def _record(finding: Finding, fixes: ResolvedFixes) -> dict[str, object]:
    frame = finding.frame
    return {
        "rule": finding.rule,
        "severity": finding.severity.value,
        "origin": finding.origin,
        "message": finding.message,
        **_place(finding.span),
        "cell": None,
        "frame": {"file": frame.path, "line": frame.line} if frame else None,
        "related": [{**_place(note.span), "message": note.message} for note in finding.related],
        "fixes": [
            {
                "title": fix.title,
                "safe": fix.safe,
                "edits": [{**_place(edit.span), "text": edit.text} for edit in edits],
            }
            for fix, edits in fixes
        ],
    }


def _place(span: Span | None) -> dict[str, object]:
    if span is None:
        return dict.fromkeys(["file", "line", "column", "end_line", "end_column"])
    return {
        "file": shown_path(span.path),
        "line": span.start.line,
        "column": span.start.column + 1,
        "end_line": span.end.line,
        "end_column": span.end.column + 1,
    }
