"""The one place that decides whether a finding is an error, a warning or left out."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.facts.assumptions import Assumptions, Kind, has_kind, in_words
from torchpit.rulekit import Severity

_ORDER = list(Severity)


class Verdict(NamedTuple):
    severity: Severity
    condition: str  # empty if it always holds


def verdict(severity: Severity, assumptions: Assumptions, *, raises: bool = True) -> Verdict | None:
    """For a finding in source, whose rule would give it `severity` if it were sure.

    A traceback bears out every assumption, so a crash's finding needs no verdict.
    """
    # Nothing says that a program supports each mix of its variants.
    tests = {one.site for one in assumptions if one.kind is Kind.VARIANT and one.site}
    if len(tests) > 1 or has_kind(assumptions, Kind.GUESS):
        return None
    condition = in_words(assumptions)
    ceiling = Severity.WARNING if condition or not raises else Severity.ERROR
    if has_kind(assumptions, Kind.UNLIKELY):
        ceiling = Severity.INFO
    return Verdict(max(severity, ceiling, key=_ORDER.index), condition)
