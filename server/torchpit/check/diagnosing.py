"""Asks the rules what is wrong with an installation."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from torchpit.check.analyzer import explain
from torchpit.evidence.crashes.reader import CrashReader
from torchpit.evidence.doctor.facts import Failure, Installation
from torchpit.project.settings import Settings
from torchpit.rulekit import Advice, Rank, Severity
from torchpit.rulekit.catalogue import all_rules
from torchpit.source.snapshot import Snapshot


class Problem(NamedTuple):
    rule: str
    advice: Advice
    printed: str = ""  # by a step that failed with no known message


def diagnose(found: Installation) -> list[Problem]:
    """The worst first. An exception is a problem of its own only if no fact explains it."""
    problems = [
        Problem(entry.name, advice)
        for entry in all_rules()
        for check in entry.rule.installation_checks
        for advice in check(found)
    ]
    explained = {problem.advice.explains for problem in problems}
    problems += [
        _by_its_message(failure) or _by_its_ending(failure)
        for failure in found.failures
        if failure.kind != "exception" or failure.step not in explained
    ]
    return sorted(problems, key=lambda problem: list(Severity).index(problem.advice.severity))


def _by_its_message(failure: Failure) -> Problem | None:
    """As for any other traceback, except that none of its frames is the user's."""
    reader = CrashReader()
    errors = [
        replace(crash, frames=tuple(replace(frame, is_user_code=False) for frame in crash.frames))
        for crash in reader.feed(failure.output) + reader.finish()
        if not crash.is_warning
    ]
    without_advice = tuple(
        entry.name
        for entry in all_rules()
        if any(signature.rank is Rank.ANY_ERROR for signature in entry.rule.signatures)
    )
    for finding in explain(Snapshot([]), errors, Settings(ignore=without_advice)).findings:
        return Problem(finding.rule, Advice(Severity.ERROR, failure.story, finding.message))
    return None


def _by_its_ending(failure: Failure) -> Problem:
    answers = (
        (
            rank,
            Problem(entry.name, Advice(Severity.ERROR, failure.story, next_step), failure.output),
        )
        for entry in all_rules()
        for rank, answer in entry.rule.failure_answers
        if (next_step := answer(failure))
    )
    return min(answers, key=lambda answer: answer[0])[1]
