"""Findings as the workflow commands that GitHub Actions shows beside a pull request's lines."""

from __future__ import annotations

import os
from pathlib import Path

from torchpit.check.findings import Finding
from torchpit.cli.places import Place, place_of, where
from torchpit.rulekit import Severity
from torchpit.source.snapshot import Snapshot, absolute

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning"}
_IN_TEXT = {"%": "%25", "\r": "%0D", "\n": "%0A"}
_IN_PROPERTY = {**_IN_TEXT, ":": "%3A", ",": "%2C"}


def as_annotation(finding: Finding, snapshot: Snapshot) -> str:
    properties: dict[str, object] = {"title": f"torchpit ({finding.rule})"}
    if finding.span:
        properties |= _position(place_of(finding.span, snapshot))
    # The job's log shows the text alone, so that names the place too.
    lines = [
        ": ".join(filter(None, [where(finding, snapshot), finding.message])),
        *(f"{place_of(note.span, snapshot)}: {note.message}" for note in finding.related),
    ]
    listed = ",".join(f"{key}={_escaped(value, _IN_PROPERTY)}" for key, value in properties.items())
    text = _escaped("\n".join(lines), _IN_TEXT)
    return f"::{_COMMANDS.get(finding.severity, 'notice')} {listed}::{text}"


def _position(place: Place) -> dict[str, object]:
    path, start, end = place.span
    repository = absolute(os.environ.get("GITHUB_WORKSPACE") or Path.cwd())
    file = (path.relative_to(repository) if path.is_relative_to(repository) else path).as_posix()
    if place.cell:  # GitHub would count the lines in the notebook's JSON
        return {"file": file}
    lines: dict[str, object] = {"file": file, "line": start.line, "endLine": end.line}
    if start.line != end.line:  # it takes columns only within one line
        return lines
    return {**lines, "col": start.column + 1, "endColumn": end.column + 1}


def _escaped(value: object, escapes: dict[str, str]) -> str:
    return str(value).translate(str.maketrans(escapes))
