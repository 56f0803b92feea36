"""Finds the suppression comments that suppress nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from torchpit.check.findings import Finding, Report
from torchpit.check.suppression import Mention, mentions_in, mentions_over, removal_of
from torchpit.edits.descriptions import ReplaceText
from torchpit.edits.fixes import Fix
from torchpit.project.callers import scripts_using
from torchpit.project.settings import COMMENT_CATEGORY, Settings
from torchpit.rulekit.catalogue import RuleEntry, UnknownRule, all_rules, rule_named
from torchpit.source.files import SourceFile
from torchpit.source.snapshot import Snapshot


def unused_suppressions(
    snapshot: Snapshot,
    paths: Sequence[Path],
    found: list[Finding],
    report: Report,
    settings: Settings,
    analyse: Callable[[list[Path]], list[Finding]],
) -> Iterator[Finding]:
    """`found` has all that the analysis of `paths` gave, suppressed or not."""
    [own_rule] = (entry for entry in all_rules() if entry.category == COMMENT_CATEGORY)
    wanted = (path for path in paths if settings.of(path).reports(own_rule, path))
    idle = {
        file: mentions
        for file in filter(None, map(snapshot.find, wanted))
        if (mentions := _without_used(file, mentions_in(file), found))
        if not file.parsed.problems and file.path not in report.cut_short
    }
    # A comment in a model may answer what only its training script shows.
    callers = {script.path for file in idle for script in scripts_using(snapshot, file)}
    more = analyse(sorted(callers - set(paths)))
    for file, mentions in idle.items():
        for mention in _without_used(file, mentions, more):
            if finding := _judged(mention, file, own_rule, settings.of(file.path)):
                yield finding


def _without_used(
    file: SourceFile, mentions: list[Mention], found: Iterable[Finding]
) -> list[Mention]:
    used = {
        mention
        for finding in (found if mentions else ())
        if finding.span and finding.span.path == file.path
        for mention in mentions_over(file, finding.rule, finding.span)
    }
    return [mention for mention in mentions if mention not in used]


def _judged(
    mention: Mention, file: SourceFile, own_rule: RuleEntry, settings: Settings
) -> Finding | None:
    try:
        entry = rule_named(mention.name)
    except UnknownRule as error:
        return Finding(own_rule.name, own_rule.severity, str(error), mention.span)
    if not settings.enables(entry) or not entry.rule.handlers:  # it had no chance to report
        return None
    message = f"`{entry.name}` reports nothing {'in this file' if mention.is_for_file else 'here'}"
    # Not safe: a traceback, or a caller that was not checked, may still need the comment.
    fix = Fix("Remove the suppression", (ReplaceText(file, removal_of(file, mention), ""),))
    return Finding(own_rule.name, own_rule.severity, message, mention.span, fixes=(fix,))
