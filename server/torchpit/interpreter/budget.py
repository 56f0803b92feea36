"""Budgets count steps, not seconds, so that the same input always gives the same findings.

A step is about one name or operator. The file has a limit, and within it `allow` sets that of the
current entry. Past a limit `OutOfSteps` unwinds to whoever set it: the entry ends, or a call into
another file becomes one that is out of sight. The events so far stand, and the run is marked as cut
short, so that no rule concludes anything from what is missing.

Counting is one addition and one comparison with `checkpoint`. Only past that does `check` look at
the limit, and ask whether the editor still wants the result.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import NamedTuple

MAIN_STEPS = 150_000
DEEPEST_CALL = 32
_FILE_STEPS = 400_000
_STEPS_BETWEEN_POLLS = 256


class Effort(NamedTuple):
    """How many steps the interpreter spends on something before it settles for knowing less."""

    unrolling: int = 1_200  # on all passes of a loop; past that, one stands for the rest
    helper: int = 1_000  # on all calls of a function that uses no layer and gives no tensor
    side_work: int = 40_000  # on a script's forward passes that are no part of its usual training
    cross_file_call: int = 600  # on a call into another file, from a function with no caller
    entry: int = 30_000  # on a function with no caller
    # A file of a hundred model factories would spend all on the first few. Once its functions
    # have taken this many steps for each of its lines, each gets only enough for its own body.
    entries_by_line: int = 12
    frugal_entry: int = 700
    reuses: bool = True  # off, the results are the same and come later


QUICK = Effort()
THOROUGH = Effort(40_000, 20_000, 80_000, 30_000, 60_000, 100, 2_000)  # for one file, when asked


class OutOfSteps(Exception):
    """The current entry point or cross_file_call is cut short. What it found so far stands."""


class Cancelled(Exception):
    """The caller no longer wants the result."""


class Budget:
    __slots__ = ("_limit", "_should_stop", "checkpoint", "effort", "spent")

    def __init__(self, should_stop: Callable[[], bool], effort: Effort = QUICK) -> None:
        self._should_stop = should_stop
        self.effort = effort
        self.spent = 0
        self.checkpoint = 0  # whoever counts a step beyond this calls `check`
        self._limit = 0

    @property
    def left(self) -> int:
        return self._limit - self.spent

    @property
    def left_in_file(self) -> int:
        return _FILE_STEPS - self.spent

    def allow(self, steps: int = sys.maxsize) -> None:
        self._limit = min(self.spent + steps, _FILE_STEPS)
        self.checkpoint = min(self.checkpoint, self._limit)

    def spend(self, steps: int = 1) -> None:
        self.spent += steps
        if self.spent > self.checkpoint:
            self.check()

    def check(self) -> None:
        if self.spent > self._limit:
            raise OutOfSteps
        self.checkpoint = min(self.spent + _STEPS_BETWEEN_POLLS, self._limit)
        if self._should_stop():
            raise Cancelled
