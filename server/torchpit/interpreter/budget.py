"""Budgets count steps, not seconds, so that the same input always gives the same findings."""

from __future__ import annotations

from collections.abc import Callable

MAIN_STEPS = 200_000
ENTRY_STEPS = 40_000
FILE_STEPS = 600_000
DEEPEST_CALL = 32
_STEPS_BETWEEN_POLLS = 256


class OutOfSteps(Exception):
    """The current entry point is cut short. What it found so far stands."""


class Cancelled(Exception):
    """The caller no longer wants the result."""


class Budget:
    def __init__(self, should_stop: Callable[[], bool]) -> None:
        self._should_stop = should_stop
        self.spent = 0
        self._limit = 0

    def allow(self, steps: int) -> None:
        self._limit = min(self.spent + steps, FILE_STEPS)

    def spend(self) -> None:
        self.spent += 1
        if self.spent > self._limit:
            raise OutOfSteps
        if not self.spent % _STEPS_BETWEEN_POLLS and self._should_stop():
            raise Cancelled
