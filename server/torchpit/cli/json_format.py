"""Findings as JSON. Scripts rely on these keys: add to them, but never rename or drop one."""

from __future__ import annotations

import json

from torchpit.check.findings import Finding
from torchpit.cli.console import shown_path
from torchpit.cli.offered import Offers
from torchpit.cli.places import Place, place_of


def as_json(findings: list[Finding], offers: Offers) -> str:
    return json.dumps([_record(finding, offers) for finding in findings], indent=2)


def _record(finding: Finding, offers: Offers) -> dict[str, object]:
    frame = finding.frame
    return {
        "rule": finding.rule,
        "severity": finding.severity.value,
        "origin": finding.origin,
        "message": finding.message,
        **_keys(finding.span and place_of(finding.span, offers.snapshot)),
        "frame": {"file": frame.path, "line": frame.line} if frame else None,
        "related": [
            {**_keys(place_of(note.span, offers.snapshot)), "message": note.message}
            for note in finding.related
        ],
        "fixes": [
            {
                "title": fix.title,
                "safe": fix.safe,
                "edits": [{**_keys(place), "text": text} for place, text in changes],
            }
            for fix, changes in offers.all(finding)
        ],
    }


def _keys(place: Place | None) -> dict[str, object]:
    if place is None:
        return dict.fromkeys(["file", "cell", "line", "column", "end_line", "end_column"])
    path, start, end = place.span
    return {
        "file": shown_path(path),
        "cell": place.cell,
        "line": start.line,
        "column": start.column + 1,
        "end_line": end.line,
        "end_column": end.column + 1,
    }
