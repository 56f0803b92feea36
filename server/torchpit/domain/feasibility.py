"""Paths that the analysis follows although no run may take them.

Two tests that look independent often are not, as in `loss = A if n > 1 else B` followed by
`if n == 1: loss(…)`. A fault that needs a particular pair of outcomes is then no finding.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from torchpit.domain.conditions import Condition, Guard, Test
from torchpit.domain.dims import Poly
from torchpit.domain.faults import Fault
from torchpit.domain.objects import Class
from torchpit.domain.sequences import List, Tuple
from torchpit.domain.values import Const, Dict, Forgotten, Integer, Unknown

Use: TypeAlias = Literal["operand", "element", "callee"]


class Choice(NamedTuple):
    """The path goes on with one of a value's alternatives. No `if` says so at this place."""

    test: Test
    before: Guard
    use: Use

    def may_be_ruled_out(self, written: Guard, is_guessed: bool) -> bool:
        subjects = set(_subjects(self.test.condition))
        if any(isinstance(subject, Forgotten) for subject in subjects):
            return True
        if is_guessed and self.use == "callee" and not self.test.usually:
            return True  # a library need not support each kind of layer in every place
        for test in written:
            if self.test.usually and test.usually:
                continue
            if not subjects.isdisjoint(_subjects(test.condition)):
                return True
            # Code tests the data that it gets in its own way, as by `isinstance` or `dim()`.
            may_test = self.use == "operand" or (self.use == "element" and test not in self.before)
            if may_test and not self.test.usually and not test.usually:
                return True
        return False


def doubts_about(
    guard: Guard, choices: Sequence[Choice], needs_usual: bool, is_guessed: bool
) -> set[Test]:
    """The choices and tests on this path that may never hold together with the others.

    `is_guessed` says that the run began in a function whose caller is not known.
    """
    written = guard.difference(*({c.test, *c.test.condition.parts} for c in choices))
    doubts = {choice.test for choice in choices if choice.may_be_ruled_out(written, is_guessed)}
    if needs_usual:  # the flag that chose a small model may have chosen the CPU as well
        doubts.update(choice.test for choice in choices if choice.test.usually is False)
    rare = {test for test in guard if not test.usually}
    if is_guessed and len(rare) > 1:  # a library need not support every mix of its options
        doubts.update(test for test in rare if test.usually is False)
    denied = (test for test in guard if not test.outcome and test.condition.parts)
    doubts.update(test for test in denied if test.condition.parts <= guard)
    return doubts.union(filter(_guesses_a_type, written))


def _guesses_a_type(test: Test) -> bool:
    """An undecided `isinstance`. The program passes one type, and data that fits that arm."""
    key, parts = test.condition.key, test.condition.parts
    if not test.outcome and parts:
        return all(_guesses_a_type(part.negated) for part in parts)
    if not isinstance(key, tuple) or key[0] != "isinstance":
        return False
    _, value, wanted = key
    if not test.outcome and not (isinstance(wanted, Class) and wanted.site):
        # A class that is not described may be abstract, as `numbers.Number` is.
        return isinstance(value, (Const, Integer, List, Tuple, Dict))
    return not (isinstance(value, Unknown) and value.is_input)


def settle_doubts(faults: Sequence[Fault], test: Test) -> None:
    """A fault that comes with both alternatives does not depend on the choice."""
    both = {test, test.negated}
    first, second = ({(type(f), f.site) for f in faults if one in f.doubts} for one in both)
    for fault in faults:
        if (type(fault), fault.site) in first & second:
            fault.doubts -= both


def _subjects(part: object) -> Iterator[object]:
    """The unknown values and sizes that a condition is about."""
    if isinstance(part, Condition):
        yield from _subjects(part.key)
    elif isinstance(part, Poly):
        yield from part.symbols
    elif isinstance(part, Unknown):
        yield part
    elif isinstance(part, tuple | frozenset):
        for inner in part:
            yield from _subjects(inner)
