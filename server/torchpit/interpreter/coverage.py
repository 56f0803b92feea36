"""Which functions have run, and which arms of their `if` statements."""

from __future__ import annotations

import ast
from collections import defaultdict
from pathlib import Path


class Coverage:
    """A module's body has one of its own, which the one around it takes in afterwards."""

    __slots__ = ("_arms", "asked", "called", "outer", "reached")

    def __init__(self, outer: Coverage | None = None) -> None:
        self.outer = outer
        self.reached: set[ast.AST] = set()  # and not cut short
        self.called: set[tuple[Path, int]] = set()
        self.asked: set[ast.AST] = set()  # whether they have a skipped branch
        # Of each function, by their first statement: whether they ever ran.
        self._arms: defaultdict[ast.AST, dict[ast.stmt, bool]] = defaultdict(dict)

    def note_arm(self, function: ast.AST, arm: ast.stmt, is_taken: bool) -> None:
        arms = self._arms[function]
        if is_taken or arm not in arms:
            arms[arm] = is_taken

    def arms_of(self, function: ast.AST) -> dict[ast.stmt, bool]:
        before = self.outer.arms_of(function) if self.outer else {}
        own = self._arms.get(function, {})
        return before | {arm: is_taken or before.get(arm, False) for arm, is_taken in own.items()}

    def has_skipped_branch(self, function: ast.AST) -> bool:
        self.asked.add(function)
        return not all(self.arms_of(function).values())

    def alone(self) -> Coverage:
        twin = Coverage()
        twin.take_in(self)
        return twin

    def take_in(self, inner: Coverage) -> None:
        self.reached |= inner.reached
        self.called |= inner.called
        self.asked |= inner.asked
        for function, arms in inner._arms.items():
            for arm, is_taken in arms.items():
                self.note_arm(function, arm, is_taken)
