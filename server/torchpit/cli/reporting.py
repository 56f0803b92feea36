"""What `check` and `explain` share: their settings, and the way from a report to the output."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from torchpit.analysis.findings import Finding, Report
from torchpit.analysis.settings import Settings, SettingsError
from torchpit.analysis.settings_file import settings_for
from torchpit.cli.console import BadInput, Console, ExitStatus, counted, shown_path
from torchpit.cli.json_format import as_json
from torchpit.cli.text_format import show_concise, show_full
from torchpit.edits.fixes import Fix, FixesUnavailable
from torchpit.edits.text import TextEdit
from torchpit.rulekit import Severity
from torchpit.source.snapshot import Snapshot


def settings_in(folder: Path, select: Sequence[str] = (), ignore: Sequence[str] = ()) -> Settings:
    """`--select` takes the place of the file's choice of rules, and `--ignore` adds to it."""
    try:
        stored = settings_for(folder)
        if select:
            stored = replace(stored, select=tuple(select), ignore=())
        return replace(stored, ignore=(*stored.ignore, *ignore))
    except SettingsError as error:
        raise BadInput(str(error)) from error


def show_report(
    report: Report, snapshot: Snapshot, output_format: str, scope: str, out: Console, err: Console
) -> ExitStatus:
    """`scope` says what was examined, such as "3 files"."""
    for path, reason in report.skipped:
        err.tell("error", f"skipped {shown_path(path)}: {reason}")
    for failure in report.failures:
        err.tell("warning", "a bug in torchpit may have cost some findings:")
        err.lines(failure)

    fixes = _FixResolver(err)
    if output_format == "json":
        out.lines(as_json((finding, fixes.usable(finding)) for finding in report.findings))
    else:
        for finding in report.findings:
            if output_format == "concise":
                show_concise(finding, out)
            else:
                show_full(finding, next(fixes.usable(finding), None), snapshot, out)
        out.line(_summary(report.findings, scope))
    is_serious = any(f.severity in (Severity.ERROR, Severity.WARNING) for f in report.findings)
    return ExitStatus.FINDINGS if is_serious else ExitStatus.CLEAN


class _FixResolver:
    """Turns fixes into edits, and says once why it cannot."""

    def __init__(self, err: Console) -> None:
        self._err = err
        self._is_available = True

    def usable(self, finding: Finding) -> Iterator[tuple[Fix, list[TextEdit]]]:
        try:
            for fix in finding.fixes if self._is_available else ():
                if edits := fix.resolve():
                    yield fix, edits
        except FixesUnavailable as error:
            self._is_available = False
            self._err.tell("warning", f"fixes are not shown: {error}")


def _summary(findings: list[Finding], scope: str) -> str:
    counts = Counter(finding.severity for finding in findings)
    nouns = {level: level.value for level in Severity} | {Severity.INFO: "info message"}
    parts = [counted(counts[level], noun) for level, noun in nouns.items() if counts[level]]
    return f"Found {', '.join(parts)} in {scope}." if parts else f"No findings in {scope}."
