"""What a module's body reads of the run around it, with the modules that it imports in turn."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias

from torchpit.facts.conditions import Condition
from torchpit.facts.objects import ModuleScope
from torchpit.source.files import Site

Question: TypeAlias = tuple[Callable[[Any, Any], object], object]  # a method, and its argument
ALL_VARIABLES = "*"


class ImportJournal:
    def __init__(self) -> None:
        self.modules: dict[Path, bool] = {}  # by stem: whether each had run before
        self.searches: dict[Question, object] = {}  # for modules' files
        self.config_answers: dict[Question, object] = {}
        self.variables: dict[tuple[ModuleScope, str], None] = {}  # read or written
        self.functions: dict[Site, None] = {}  # that it called
        self.histories: set[type] = set()  # the kinds of event that it looked back for
        self.first_tests: dict[Condition, tuple[Site, bool]] = {}
        self.shared_steps = 0  # in modules that have a snapshot
        self.is_spoiled = False  # it depends on something that a snapshot cannot check

    def take_in(self, inner: ImportJournal) -> None:
        self.modules = inner.modules | self.modules
        self.first_tests = inner.first_tests | self.first_tests
        self.searches |= inner.searches
        self.config_answers |= inner.config_answers
        self.variables |= inner.variables
        self.functions |= inner.functions
        self.histories |= inner.histories
        self.shared_steps += inner.shared_steps
        self.is_spoiled |= inner.is_spoiled
