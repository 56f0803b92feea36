"""Conditions that the analysis cannot decide, and the guards made of them."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from torchpit.facts.assumptions import Assumptions, Kind, union
from torchpit.facts.heap import next_serial
from torchpit.source.files import Site

_MOST_PARTS = 8  # a longer conjunction counts as one test in others


class Condition:
    __slots__ = ("assumptions", "equality", "key", "parts", "serial", "tests", "usually", "written")

    def __init__(
        self,
        usually: bool | None = None,
        assumptions: Assumptions = (),
        *,
        parts: frozenset[Test] = frozenset(),
        equality: tuple[Hashable, Hashable] | None = None,
        key: Hashable = None,
    ) -> None:
        self.serial = next_serial()
        self.key = key  # what it compares, and how
        self.usually = usually  # its outcome in a run with no flags, on a machine with CUDA
        self.assumptions = assumptions  # on which `usually` rests
        self.written: tuple[Site, bool] | None = None  # its first test, and whether that affirms it
        self.parts = parts  # it holds exactly when all of these do
        self.equality = equality  # it says that this subject equals this constant
        self.tests = Test(self, False), Test(self, True)


class Test(NamedTuple):
    """A condition, or its negation."""

    condition: Condition
    outcome: bool = True

    @property
    def negated(self) -> Test:
        return self.condition.tests[not self.outcome]

    @property
    def usually(self) -> bool | None:
        usual = self.condition.usually
        return None if usual is None else usual == self.outcome

    @property
    def rests_on_defaults(self) -> bool:
        """Whether settings alone decide how it usually turns out."""
        assumed = self.condition.assumptions if self.condition.usually is not None else ()
        return bool(assumed) and all(one.kind is Kind.DEFAULT for one in assumed)


Truth: TypeAlias = bool | Test
Guard: TypeAlias = frozenset[Test]  # all that is known to hold where something runs

ALWAYS: Guard = frozenset()
HAS_CUDA = Test(Condition(usually=True))
HAS_MPS = Test(Condition(usually=False))


def negate(truth: Truth) -> Truth:
    return not truth if isinstance(truth, bool) else truth.negated


def in_words(test: Test) -> str | None:
    """Such as "when `args.amp`", if the program spells it out somewhere."""
    if test.condition is HAS_CUDA.condition:
        return "with a GPU" if test.outcome else "without a GPU"
    if test.condition is HAS_MPS.condition:
        return "on a Mac" if test.outcome else "without MPS"
    if test.condition.written is None:
        return None
    site, affirms = test.condition.written
    return f"{'when' if affirms == test.outcome else 'unless'} `{site.brief}`"


def assuming(guard: Guard, test: Test) -> Guard:
    return guard | {test} | test.condition.parts if test.outcome else guard | {test}


def decide(truth: Truth, guard: Guard) -> Truth:
    """`truth` as a bool, if the guard settles it."""
    if isinstance(truth, bool) or not guard:
        return truth
    holds = _verdicts(guard)[truth.condition]
    return truth if holds is None else holds is truth.outcome


class _Verdicts(dict[Condition, bool | None]):
    """Whether each condition holds under one guard. Conditions share parts, so each is kept."""

    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        self._fixed = [c.equality[0] for c, outcome in guard if outcome and c.equality]

    def __missing__(self, condition: Condition) -> bool | None:
        holds: bool | None = None
        if condition.tests[True] in self._guard:
            holds = True
        elif condition.tests[False] in self._guard:
            holds = False
        elif condition.parts:
            holds = True
            for part, outcome in condition.parts:
                if (own := self[part]) is None:
                    holds = None
                elif own is not outcome:
                    holds = False
                    break
        elif condition.equality is not None and condition.equality[0] in self._fixed:
            holds = False  # the subject equals another constant
        self[condition] = holds
        return holds


_verdicts = lru_cache(maxsize=64)(_Verdicts)
forget_verdicts = _verdicts.cache_clear  # through its guards it keeps a whole run alive


def evaluate(
    test: Test,
    holds: Callable[[Condition], bool | None],
    known: dict[Condition, bool | None] | None = None,  # as conditions share parts
) -> bool | None:
    """The outcome, given what `holds` knows of the conditions that have no parts."""
    condition = test.condition
    known = {} if known is None else known
    if condition not in known:
        if condition.parts:
            parts = {evaluate(part, holds, known) for part in condition.parts}
            known[condition] = False if False in parts else None if None in parts else True
        else:
            known[condition] = holds(condition)
    return None if known[condition] is None else known[condition] is test.outcome


def implies(stronger: Guard, weaker: Guard) -> bool:
    return weaker <= stronger or all(decide(test, stronger) is True for test in weaker)


def are_nested(a: Guard, b: Guard) -> bool:
    """Whether one guard implies the other, so that some run has both."""
    return implies(a, b) or implies(b, a)


def are_compatible(a: Guard, b: Guard) -> bool:
    if not a:
        return True
    verdicts = _verdicts(a)
    for condition, outcome in b:  # noqa: SIM110 (`all` takes twice as long)
        if verdicts[condition] is (not outcome):
            return False
    return True


def is_unusual(guard: Guard) -> bool:
    """Whether this is off the path of the usual run, where defaults say nothing."""
    return any(condition.usually is (not outcome) for condition, outcome in guard)


class Conditions:
    """Gives one condition to all tests of the same values, so that two `if use_amp:` agree."""

    def __init__(self) -> None:
        self.by_key: dict[Hashable, Condition] = {}

    def __iter__(self) -> Iterator[Condition]:
        return iter(self.by_key.values())

    def test(
        self,
        key: Hashable,
        usually: bool | None = None,
        assumptions: Assumptions = (),
        equality: tuple[Hashable, Hashable] | None = None,
    ) -> Test:
        if key not in self.by_key:
            self.by_key[key] = Condition(usually, assumptions, equality=equality, key=key)
        return self.by_key[key].tests[True]

    def all_of(self, truths: Iterable[Truth]) -> Truth:
        tests: set[Test] = set()
        for truth in truths:
            if truth is False:
                return False
            if isinstance(truth, Test):
                is_open = truth.outcome and 0 < len(truth.condition.parts) < _MOST_PARTS
                tests |= truth.condition.parts if is_open else {truth}
        if len(tests) < 2:
            return next(iter(tests), True)
        parts = frozenset(tests)
        if parts not in self.by_key:
            if len({test.condition for test in parts}) < len(parts):
                return False  # a test and its negation
            usual = {test.usually for test in parts}
            usually = False if False in usual else None if None in usual else True
            assumptions = union(*(test.condition.assumptions for test in parts))
            self.by_key[parts] = Condition(usually, assumptions, parts=parts, key=parts)
        return self.by_key[parts].tests[True]

    def like(
        self,
        model: Condition,
        key: Hashable,
        parts: frozenset[Test],
        equality: tuple[Hashable, Hashable] | None,
    ) -> Condition:
        """The test that `model` is, of other values."""
        condition = self.by_key.get(key) or Condition(
            model.usually, model.assumptions, parts=parts, equality=equality, key=key
        )
        if key is not None:
            self.by_key[key] = condition
        condition.written = condition.written or model.written
        return condition

    def any_of(self, truths: Iterable[Truth]) -> Truth:
        return negate(self.all_of(map(negate, truths)))

    def choose(self, test: Test, then: Truth, otherwise: Truth) -> Truth:
        if then == otherwise:
            return then
        if isinstance(then, bool) and isinstance(otherwise, bool):
            return test if then else test.negated
        if then is True:
            return self.any_of([test, otherwise])
        if otherwise is True:
            return self.any_of([test.negated, then])
        return self.any_of([self.all_of([test, then]), self.all_of([test.negated, otherwise])])
