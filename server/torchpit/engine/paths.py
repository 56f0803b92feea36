"""What a fault assumes by lying on one of the paths that the analysis follows.

The analysis takes both arms of each test that it cannot decide, and each alternative of a value.
A written `if` is no assumption: a fault is certain if its line runs. A choice among a value's
alternatives is one, as no `if` says at that place which is meant. And two tests that look
independent often are not:

    loss = A if n > 1 else B
    if n == 1:
        loss(x)     # never A

A path that needs a particular pair of outcomes like that is a guess. So is one on which a model
that is not the default gets another rank or dtype than it takes: the program has it for other data.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, TypeAlias

from torchpit.facts.assumptions import SAVES_TENSORS, Assumption, Assumptions, Kind, guess, only_if
from torchpit.facts.conditions import Condition, Guard, Test, implies, in_words
from torchpit.facts.dims import Poly, Symbol
from torchpit.facts.events.core import Event
from torchpit.facts.faults import Fault
from torchpit.facts.faults.arguments import ResultDoesNotFitTarget
from torchpit.facts.faults.dtypes import ClassesAreNotLong, FloatOpOnInteger, MaskIsNotBool
from torchpit.facts.faults.layers import RankDiffers
from torchpit.facts.faults.positions import IndexIsNotInteger
from torchpit.facts.faults.shapes import (
    DimOutOfRange,
    JoinedShapesDiffer,
    SizesDoNotBroadcast,
    WrongAxisCount,
)
from torchpit.facts.objects import Class
from torchpit.facts.sequences import List, Tuple
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import Const, Dict, Forgotten, Integer, Unknown

Use: TypeAlias = Literal["operand", "element", "callee"]

_CORRELATED = guess("two tests are independent")
_SUPPORTED = guess("a library supports this mix of its options")
_POSSIBLE_TYPE = guess("the program passes this type")
FOR_THIS_DATA = guess("each model that can be chosen is meant for this kind of input")
OF_INPUT_KINDS = (RankDiffers, WrongAxisCount, DimOutOfRange, IndexIsNotInteger)
_OF_DTYPES = (IndexIsNotInteger, ClassesAreNotLong, FloatOpOnInteger, MaskIsNotBool)
_OF_BROADCASTS = (SizesDoNotBroadcast, ResultDoesNotFitTarget)
_RANK_FITS = guess("with such data, the tensor has the rank that the test asks for")
_IS_MATRIX = guess("what `t()` gets is no vector")


class Choice(NamedTuple):
    """The path goes on with one of a value's alternatives."""

    test: Test
    before: Guard
    use: Use
    depth: int  # of the function or loop body in which it is made

    def may_be_ruled_out(self, written: Guard) -> bool:
        subjects = set(subjects_of(self.test.condition))
        if any(isinstance(subject, Forgotten) for subject in subjects):
            return True
        for test in written:
            if self.test.usually and test.usually:
                continue
            if not subjects.isdisjoint(subjects_of(test.condition)):
                return True
            # Code tests the data that it gets in its own way, as by `isinstance` or `dim()`.
            may_test = self.use == "operand" or (self.use == "element" and test not in self.before)
            if may_test and not self.test.usually and not test.usually:
                return True
        return False


class Path(NamedTuple):
    guard: Guard  # without the preconditions
    choices: Sequence[Choice]
    depth: int
    has_caller: bool  # it began as `__main__`, and not in a function with guessed arguments

    def assumptions(self, needs_defaults: bool, is_of_input_kind: bool) -> dict[Test, Assumption]:
        """`needs_defaults`: the fault rests on a fact that another flag may have changed too."""
        guard, choices = self.guard, self.choices
        written = guard.difference(*({c.test, *c.test.condition.parts} for c in choices))
        found = {c.test: variant([c.test]) for c in choices if c.depth == self.depth}
        for tests in self._other_callees():
            if is_of_input_kind:
                found |= dict.fromkeys(tests, FOR_THIS_DATA)
            elif tests[-1] not in found:
                found[tests[-1]] = variant(tests[-1:] if tests[-1].outcome else tests)
        for choice in choices:
            is_rare = choice.test.usually is False
            if choice.may_be_ruled_out(written) or (needs_defaults and is_rare):
                found[choice.test] = _CORRELATED
            elif not self.has_caller and choice.use == "callee" and not choice.test.usually:
                found[choice.test] = _SUPPORTED
        rare = {test for test in guard if not test.usually}
        if not self.has_caller and len(rare) > 1:
            found |= {test: _SUPPORTED for test in rare if test.usually is False}
        denied = (test for test in guard if not test.outcome and test.condition.parts)
        found |= {test: _CORRELATED for test in denied if test.condition.parts <= guard}
        return found | dict.fromkeys(filter(_guesses_a_type, written), _POSSIBLE_TYPE)

    def _other_callees(self) -> Iterator[list[Test]]:
        """The tests that chose each of the running callees, unless the defaults choose that one."""
        by_depth: dict[int, list[Test]] = {}
        for choice in self.choices:
            if choice.use == "callee" and choice.test.condition.written:
                by_depth.setdefault(choice.depth, []).append(choice.test)
        for tests in by_depth.values():
            # The last of a chain of names has a test of its own, which became a precondition.
            denied = [test for test in tests if test.condition.equality and not test.outcome]
            if not all(test.usually for test in tests) or len(denied) == len(tests) > 1:
                yield tests


def assumptions_about_ranks(fault: Fault) -> Assumptions:
    """A test of one tensor's rank stands for its dtype, or for the ranks that others have.

    And `t()` also takes a vector.
    """
    is_of_two_ranks = isinstance(fault, JoinedShapesDiffer) and fault.axis is None
    if is_of_two_ranks or isinstance(fault, _OF_DTYPES):
        subjects = [one for test in fault.at.guard for one in subjects_of(test.condition)]
        is_sorted = any(isinstance(one, Symbol) and one.counts_axes for one in subjects)
        return only_if(is_sorted, _RANK_FITS)
    if not isinstance(fault, (RankDiffers, WrongAxisCount, *_OF_BROADCASTS)):
        return ()
    shapes = [one.dims for one in fault.call.args if isinstance(one, Tensor) and one.dims]
    if isinstance(fault, _OF_BROADCASTS) and len({len(dims) for dims in shapes}) < 2:
        return ()
    sizes = [one for dims in shapes for one in subjects_of(dims)]
    return only_if(any(isinstance(one, Symbol) and one.is_presumed for one in sizes), _IS_MATRIX)


def variant(tests: Guard | Sequence[Test]) -> Assumption:
    """That a run takes the path on which these hold."""
    phrases = sorted({phrase for test in tests if (phrase := in_words(test))})
    sites = (test.condition.written[0] for test in tests if test.condition.written)
    site = min(sites, key=lambda site: site.span, default=None)
    return Assumption(Kind.VARIANT, " and ".join(phrases[:2]) or "on some paths", site)


def both_run(earlier: Event, later: Event, is_presumed: bool) -> Assumptions:
    """What it takes for the earlier event to spoil the later one."""
    more = [test for test in earlier.at.guard if not implies(later.at.guard, frozenset([test]))]
    return only_if(more, variant(more)) + only_if(is_presumed, SAVES_TENSORS)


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


def subjects_of(part: object) -> Iterator[object]:
    """The unknown values and sizes that a condition is about."""
    if isinstance(part, Condition):
        yield from subjects_of(part.key)
    elif isinstance(part, Poly):
        yield from part.symbols
    elif isinstance(part, Unknown):
        yield part
    elif isinstance(part, tuple | frozenset):
        for inner in part:
            yield from subjects_of(inner)


def is_about_data(test: Test) -> bool:
    """Whether it compares only sizes and tensors, and so may differ from sample to sample."""
    subjects = subjects_of(test.condition)
    is_opaque = any(isinstance(one, Unknown) and one.python_type is not int for one in subjects)
    return test.condition.key is not None and test.usually is None and not is_opaque
