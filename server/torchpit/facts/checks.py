"""The tests that torch makes of an op's operands, and whether each surely passes.

No fault on a line does not show that the line works: a size may just be unknown. A passed check
does, which is how a traceback is told to be older than the code.
"""

from __future__ import annotations

from typing import NamedTuple

from torchpit.facts.calls import Call
from torchpit.facts.events.core import Event


class Check(NamedTuple):
    """An op that records a kind does so each time it runs, also when it cannot tell."""

    call: Call
    kind: type[Event]  # the fault that it tests for; `Event` for an op that is out of sight
    has_passed: bool
