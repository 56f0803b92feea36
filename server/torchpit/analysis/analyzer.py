"""`check` and `explain`: each is a pure function of a snapshot and the settings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from torchpit.analysis.drafting import Drafter, source_finding
from torchpit.analysis.explaining import Explainer
from torchpit.analysis.findings import Finding, Report, Skipped
from torchpit.analysis.problems import one_for_each_problem
from torchpit.analysis.selection import Batch, batches, chosen, is_enabled
from torchpit.analysis.settings import Settings
from torchpit.analysis.tracing import TraceCache, Tracer
from torchpit.analysis.unused import unused_suppressions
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
    entries = [p for p in dict.fromkeys(map(absolute, paths)) if not settings.of(p).excludes(p)]

    def analyse(files: list[Path], report: Report) -> list[Finding]:
        groups = batches(snapshot, files, settings)
        return [f for batch in groups for f in _analysed(batch, report, should_stop, cache)]

    found = analyse(entries, report)
    unused = unused_suppressions(
        snapshot, entries, found, settings, lambda callers: analyse(callers, Report())
    )
    report.findings = _tidied(chosen(snapshot, [*found, *unused], settings))
    return report


def _analysed(
    batch: Batch, report: Report, should_stop: Callable[[], bool], cache: TraceCache | None
) -> list[Finding]:
    """All that the rules find, before settings and comments have their say."""
    tracer = Tracer(batch.snapshot, should_stop, cache, report.failures)
    drafter = Drafter(tracer, Settings(torch_version=batch.torch_version))
    rules = [entry.rule for entry in batch.rules]
    found: list[tuple[Finding, _FunctionKey | None]] = []
    called: set[_FunctionKey] = set()
    for file in _readable(batch.snapshot, batch.paths, report):
        trace = tracer.trace(file)
        called |= trace.run.called_from_main
        found += _in_source(rules, trace, drafter)
    # A guess about a function's arguments gives way once a real caller has been seen.
    return [finding for finding, guessed in found if guessed not in called]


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
    snapshot = snapshot.with_roots(settings.source_roots)
    tracer = Tracer(snapshot, should_stop, cache or TraceCache(), report.failures)
    explainer = Explainer(tracer, Drafter(tracer, settings))
    problems = one_for_each_problem([explainer.explain(crash, crashes) for crash in crashes])
    report.unexplained = [
        crash for crash, finding, _ in problems if not (finding and is_enabled(finding, settings))
    ]
    findings = (one.finding for one in (*problems, *map(explainer.explain, earlier)))
    report.findings = _unique(chosen(snapshot, filter(None, findings), settings))
    return report


def _readable(snapshot: Snapshot, paths: Sequence[Path], report: Report) -> Iterator[SourceFile]:
    for path in paths:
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
                if not event.at.is_handled and not (isinstance(event, Fault) and event.doubts):
                    for draft in drafter.drafts(rule, handler, event, trace):
                        yield source_finding(rule, event, draft), _guessed_function(event)


def _guessed_function(event: Event) -> _FunctionKey | None:
    function = event.at.entry.function
    if function is None or not isinstance(event, Fault) or event.is_certain:
        return None
    return function.file.path, function.line


def _tidied(findings: Iterable[Finding]) -> list[Finding]:
    order = list(Severity)
    unique = _unique(sorted(findings, key=lambda finding: order.index(finding.severity)))
    return sorted(unique, key=lambda finding: (finding.span, finding.rule))


def _unique(findings: Iterable[Finding]) -> list[Finding]:
    """The first finding of each rule at each place."""
    first: dict[object, Finding] = {}
    for finding in findings:
        first.setdefault((finding.rule, finding.span or finding.frame or finding.message), finding)
    return list(first.values())
