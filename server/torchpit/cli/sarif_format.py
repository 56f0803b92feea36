"""Findings as SARIF 2.1.0, which code scanning services read."""

from __future__ import annotations

import json
import os
import re
from itertools import groupby
from pathlib import Path
from urllib.parse import quote

from torchpit import __version__
from torchpit.check.findings import Finding, Report
from torchpit.cli.console import shown_path
from torchpit.cli.offered import OfferedFix, Offers
from torchpit.cli.places import Place, place_of, where
from torchpit.rulekit import Severity
from torchpit.rulekit.catalogue import RuleEntry, rule_named
from torchpit.source.positions import Span
from torchpit.source.snapshot import absolute

_Object = dict[str, object]
_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_ROOT = "%SRCROOT%"
_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning"}


def as_sarif(report: Report, offers: Offers, log: str) -> str:
    """`log` names what was read: a file, or something like "standard input"."""
    names = sorted({finding.rule for finding in report.findings})
    rules = [_rule(rule_named(name)) for name in names]
    skipped = [
        {"level": "error", "message": _message(f"skipped {shown_path(path)}: {reason}")}
        for path, reason in report.skipped
    ]
    run = {
        "tool": {"driver": {"name": "torchpit", "version": __version__, "rules": rules}},
        "invocations": [
            {"executionSuccessful": not skipped, "toolExecutionNotifications": skipped}
        ],
        "originalUriBaseIds": {_ROOT: {"uri": Path.cwd().as_uri().removesuffix("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "results": [_result(one, names.index(one.rule), offers, log) for one in report.findings],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule(entry: RuleEntry) -> _Object:
    return {
        "id": entry.name,
        "shortDescription": {"text": entry.summary},
        "fullDescription": {"text": entry.section("What goes wrong") or entry.summary},
        "help": {"text": entry.explanation, "markdown": entry.explanation},
        "defaultConfiguration": {"level": _LEVELS.get(entry.severity, "note")},
        "properties": {"tags": [entry.category]},
    }


def _result(finding: Finding, rule_index: int, offers: Offers, log: str) -> _Object:
    place = finding.span and place_of(finding.span, offers.snapshot)
    # A viewer shows neither a cell nor a frame from elsewhere, unless the message does.
    named = where(finding, offers.snapshot) if place is None or place.cell else ""
    related = [
        {
            "id": number,
            **_location(place_of(note.span, offers.snapshot)),
            "message": _message(note.message),
        }
        for number, note in enumerate(finding.related, 1)
    ]
    # A tool would apply a cell's positions to the notebook's JSON.
    fixes = [one for one in offers.all(finding) if not any(at.cell for at, _ in one.changes)]
    return {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": _LEVELS.get(finding.severity, "note"),
        "message": _message(f"{named}: {finding.message}" if named else finding.message),
        "locations": [_location(place) if place else _top_of(log)],
        "relatedLocations": related,
        "fixes": [_fix(fix) for fix in fixes],
    }


def _fix(offered: OfferedFix) -> _Object:
    return {
        "description": _message(offered.fix.title),
        "artifactChanges": [
            {
                "artifactLocation": _artifact(path),
                "replacements": [
                    {"deletedRegion": _region(place.span), "insertedContent": {"text": text}}
                    for place, text in changes
                ],
            }
            for path, changes in groupby(offered.changes, lambda change: change.place.span.path)
        ],
        "properties": {"safe": offered.fix.safe},
    }


def _location(place: Place) -> _Object:
    physical = {"artifactLocation": _artifact(place.span.path), "region": _region(place.span)}
    return {
        "physicalLocation": physical,
        **({"properties": {"cell": place.cell}} if place.cell else {}),
    }


def _top_of(log: str) -> _Object:
    """For a crash with no line here. GitHub refuses a whole file if a result has no location."""
    physical = {"artifactLocation": _artifact(absolute(log)), "region": {"startLine": 1}}
    return {"physicalLocation": physical}


def _artifact(path: Path) -> _Object:
    if not path.is_relative_to(Path.cwd()):
        return {"uri": path.as_uri()}
    return {"uri": quote(os.fsencode(path.relative_to(Path.cwd()).as_posix())), "uriBaseId": _ROOT}


def _region(span: Span) -> _Object:
    return {
        "startLine": span.start.line,
        "startColumn": span.start.column + 1,
        "endLine": span.end.line,
        "endColumn": span.end.column + 1,
    }


def _message(text: str) -> _Object:
    """Even in plain text, SARIF reads `{0}` as a placeholder and `[a](b)` as a link."""
    if "](" in text:
        text = re.sub(r"[][\\]", r"\\\g<0>", text)
    return {"text": text.replace("{", "{{").replace("}", "}}")}
