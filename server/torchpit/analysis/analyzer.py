"""`check` and `explain`: each is a pure function of a snapshot and the settings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from torchpit.analysis.catalogue import all_rules
from torchpit.analysis.drafting import Drafter, source_finding
from torchpit.analysis.explaining import Explainer
from torchpit.analysis.findings import Finding, Report, Skipped
from torchpit.analysis.problems import one_for_each_problem
from torchpit.analysis.settings import Settings
from torchpit.analysis.suppression import is_suppressed
from torchpit.analysis.tracing import TraceCache, Tracer
from torchpit.crashes.model import Crash
from torchpit.domain.events import Event
from torchpit.domain.faults import Fault
from torchpit.interpreter.budget import Cancelled
from torchpit.rulekit import Rule, Severity
from torchpit.source.files import SourceFile, UnreadableSource
from torchpit.source.snapshot import Snapshot, absolute
from torchpit.trace.timeline import Trace

__all__ = ["Cancelled", "check", "explain"]

_FunctionKey = tuple[Path, int]


def _never() -> bool:
    return False


def check(
    snapshot: Snapshot,
    paths: Sequence[Path],
    settings: Settings,
    should_stop: Callable[[], bool] = _never,
    cache: TraceCache | None = None,
) -> Report:
    """Runs each file as an entry. Findings may lie in the files that it imports."""
    report = Report()
    tracer = Tracer(snapshot, should_stop, cache, report.failures)
    drafter = Drafter(tracer, settings)
    rules = [entry.rule for entry in all_rules() if settings.enables(entry)]
    found: list[tuple[Finding, _FunctionKey | None]] = []
    called: set[_FunctionKey] = set()
    for file in _readable(snapshot, paths, report):
        trace = tracer.trace(file)
        called |= trace.run.called_from_main
        found += _in_source(rules, trace, drafter)
    # A guess about a function's arguments gives way once a real caller has been seen.
    report.findings = _tidied(snapshot, (f for f, guessed in found if guessed not in called))
    return report


def explain(
    snapshot: Snapshot,
    crashes: Sequence[Crash],
    settings: Settings,
    should_stop: Callable[[], bool] = _never,
    cache: TraceCache | None = None,
    earlier: Sequence[Crash] = (),
) -> Report:
    """One finding for each problem in an output. `earlier` crashes, from others, stand alone."""
    report = Report()
    tracer = Tracer(snapshot, should_stop, cache or TraceCache(), report.failures)
    explainer = Explainer(tracer, Drafter(tracer, settings))
    enabled = {entry.name for entry in all_rules() if settings.enables(entry)}
    problems = one_for_each_problem([explainer.explain(crash, crashes) for crash in crashes])
    report.unexplained = [
        crash for crash, finding, _ in problems if finding is None or finding.rule not in enabled
    ]
    findings = (one.finding for one in (*problems, *map(explainer.explain, earlier)))
    report.findings = _unique(snapshot, (f for f in findings if f and f.rule in enabled))
    return report


def _readable(snapshot: Snapshot, paths: Sequence[Path], report: Report) -> Iterator[SourceFile]:
    for path in dict.fromkeys(map(absolute, paths)):
        try:
            file = snapshot.read(path)
        except UnreadableSource as error:
            report.skipped.append(Skipped(path, str(error)))
            continue
        if file.parsed.is_beyond_repair:
            line, message = file.parsed.problems[0]
            where = f"line {line}: " if line else ""
            report.skipped.append(Skipped(path, f"it does not parse ({where}{message})"))
        else:
            yield file


def _in_source(
    rules: list[Rule], trace: Trace, drafter: Drafter
) -> Iterator[tuple[Finding, _FunctionKey | None]]:
    for rule in rules:
        for kind, handler in rule.handlers:
            for event in trace.events(kind):
                if not event.at.is_handled:
                    for draft in drafter.drafts(rule, handler, event, trace):
                        yield source_finding(rule, event, draft), _guessed_function(event)


def _guessed_function(event: Event) -> _FunctionKey | None:
    function = event.at.entry.function
    if function is None or not isinstance(event, Fault) or event.is_certain:
        return None
    return function.file.path, function.line


def _tidied(snapshot: Snapshot, findings: Iterable[Finding]) -> list[Finding]:
    order = list(Severity)
    unique = _unique(snapshot, sorted(findings, key=lambda finding: order.index(finding.severity)))
    return sorted(unique, key=lambda finding: (finding.span, finding.rule))


def _unique(snapshot: Snapshot, findings: Iterable[Finding]) -> list[Finding]:
    """The first finding of each rule at each place, unless a comment suppresses it."""
    first: dict[object, Finding] = {}
    for finding in findings:
        span = finding.span
        if span is None or not is_suppressed(snapshot.read(span.path), finding.rule, span):
            first.setdefault((finding.rule, span or finding.frame or finding.message), finding)
    return list(first.values())
