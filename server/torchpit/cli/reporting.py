"""The way from a report to the output, in the format that was asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from torchpit.check.findings import Report
from torchpit.check.repeats import folded
from torchpit.cli.console import Console, ExitStatus, shown_path
from torchpit.cli.offered import Offers
from torchpit.cli.summaries import show_statistics, summary
from torchpit.cli.text_format import show_concise, show_full
from torchpit.rulekit import Severity
from torchpit.source.snapshot import Snapshot


@dataclass(frozen=True)
class Output:
    out: Console
    err: Console
    scope: str  # what was examined, such as "3 files"
    format: str = "full"
    wants_statistics: bool = False
    may_edit: Callable[[Path], bool] = lambda _: False  # which files `--fix` would change

    @property
    def is_text(self) -> bool:
        return self.format in ("full", "concise")

    def show_troubles(self, report: Report) -> None:
        for path, reason in report.skipped:
            self.err.tell("error", f"skipped {shown_path(path)}: {reason}")
        for failure in report.failures:
            self.err.tell("warning", "a bug in torchpit may have cost some findings:")
            self.err.lines(failure)

    def show(self, report: Report, snapshot: Snapshot, fixed: int = 0) -> ExitStatus:
        self.show_troubles(report)
        report = replace(report, findings=folded(report.findings))
        offers = Offers(snapshot, self.may_edit, self.err)
        self._show_findings(report, offers)
        if self.is_text:
            is_brief = self.format == "concise" and not (fixed or self.wants_statistics)
            fixable = offers.likely_fixable if is_brief else offers.fixable
            self.out.line(summary(report.findings, self.scope, fixed, fixable))
        is_serious = any(f.severity in (Severity.ERROR, Severity.WARNING) for f in report.findings)
        return ExitStatus.FINDINGS if is_serious else ExitStatus.CLEAN

    def _show_findings(self, report: Report, offers: Offers) -> None:
        out, findings = self.out, report.findings
        if self.wants_statistics:
            show_statistics(findings, offers, self.format == "json", out)
        elif self.format == "json":
            from torchpit.cli.json_format import as_json

            out.lines(as_json(findings, offers))
        elif self.format == "sarif":
            from torchpit.cli.sarif_format import as_sarif

            out.lines(as_sarif(report, offers, self.scope))
        elif self.format == "github":
            from torchpit.cli.github_format import as_annotation

            for finding in findings:
                out.line(as_annotation(finding, offers.snapshot))
        elif self.format == "concise":
            for finding in findings:
                show_concise(finding, offers.snapshot, out)
        else:
            for finding in findings:
                show_full(finding, offers.best(finding), offers.snapshot, out)
