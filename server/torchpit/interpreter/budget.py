"""Budgets count steps, not seconds, so that the same input always gives the same findings."""

from __future__ import annotations

from collections.abc import Callable

MAIN_STEPS = 150_000
_ENTRY_STEPS = 30_000
# A file of a hundred model factories would spend all on the first few. Once its functions have
# taken this many steps, each further one gets only enough for its own body.
_GENEROUS_STEPS, _FRUGAL_ENTRY_STEPS = 60_000, 1_500
_FILE_STEPS = 400_000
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
        self._next_poll = _STEPS_BETWEEN_POLLS
        self._spent_by_main: int | None = None

    def allow(self, steps: int) -> None:
        self._limit = min(self.spent + steps, _FILE_STEPS)

    def steps_for_a_function(self) -> int:
        if self._spent_by_main is None:
            self._spent_by_main = self.spent
        is_plenty_left = self.spent - self._spent_by_main < _GENEROUS_STEPS
        return _ENTRY_STEPS if is_plenty_left else _FRUGAL_ENTRY_STEPS

    def spend(self, steps: int = 1) -> None:
        self.spent += steps
        if self.spent > self._limit:
            raise OutOfSteps
        if self.spent >= self._next_poll:
            self._next_poll = self.spent + _STEPS_BETWEEN_POLLS
            if self._should_stop():
                raise Cancelled
