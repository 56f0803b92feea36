"""Lines that work for one call and fail for another.

    def block(self, layer, x, index):
        return x + layer(x) if self.is_residual[index] else layer(x)

The sum works for the layers that keep their width. For the others it fails, if the test holds for
them, and the test is most likely there to keep them out. So the fault rests on it.
"""

from __future__ import annotations

from collections.abc import Sequence

from torchpit.engine.paths import variant
from torchpit.engine.replaceable_layers import OF_WIDTHS
from torchpit.facts.assumptions import guess, union
from torchpit.facts.autograd_graph import Node
from torchpit.facts.conditions import Test
from torchpit.facts.events.core import Event
from torchpit.facts.faults import Fault
from torchpit.source.files import Site
from torchpit.source.syntax import function_of

_SAME_FOR_ALL = guess("a test lets through the very call that fails")


def add_assumptions_of_shared_lines(events: Sequence[Event], ops: Sequence[Node]) -> None:
    """Once the run is over, as the call that works may come later."""
    faults = [event for event in events if isinstance(event, OF_WIDTHS)]
    guarded = {fault: tests for fault in faults if (tests := _tests_beside(fault))}
    if not guarded:
        return
    failed = {call for fault in faults for call in fault.call.stack() if call.site == fault.site}
    working = {
        op.call.site
        for op in ops
        if op.call and isinstance(op.shape, tuple) and failed.isdisjoint(op.call.stack())
    }
    for fault, tests in guarded.items():
        if fault.site in working:
            assumed = _SAME_FOR_ALL if fault.at.entry.function else variant(tests)
            fault.assumptions = union(fault.assumptions, [assumed])


def _tests_beside(fault: Fault) -> list[Test]:
    """Those on its path that stand in its own function, and that no default settles."""
    written = ((test, test.condition.written) for test in fault.at.guard if not test.usually)
    return [test for test, where in written if where and _share_a_function(where[0], fault.site)]


def _share_a_function(a: Site, b: Site) -> bool:
    return (function := function_of(a)) is not None and function == function_of(b)
