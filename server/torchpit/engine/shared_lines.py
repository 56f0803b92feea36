"""Lines that work for one call and fail for another.

    def block(self, layer, x, index):
        return x + layer(x) if self.is_residual[index] else layer(x)

The sum works for the layers that keep their width. For the others it fails, if the test holds for
them, and the test is most likely there to keep them out. So the fault rests on it. The same goes
for a caller that gets to the line only with an option that is off by default, and for the first
pass of a loop, in which a variable still has the value that holds its place.
"""

from __future__ import annotations

from collections.abc import Sequence

from torchpit.engine.paths import OF_INPUT_KINDS, variant
from torchpit.engine.replaceable_layers import OF_WIDTHS
from torchpit.facts.assumptions import guess, union
from torchpit.facts.autograd_graph import Node
from torchpit.facts.conditions import Test
from torchpit.facts.events.core import Event
from torchpit.facts.faults import Fault
from torchpit.facts.faults.positions import IndexOutOfRange, ScalarIndexed
from torchpit.source.syntax import function_of

_SAME_FOR_ALL = guess("a test lets through the very call that fails")
_OF_OPERANDS = (*OF_WIDTHS, *OF_INPUT_KINDS, IndexOutOfRange, ScalarIndexed)


def add_assumptions_of_shared_lines(events: Sequence[Event], ops: Sequence[Node]) -> None:
    """Once the run is over, as the call that works may come later."""
    faults = [event for event in events if isinstance(event, _OF_OPERANDS)]
    sites = {fault.site for fault in faults if fault.at.guard}
    if not sites:
        return
    failed = {call for fault in faults for call in fault.call.stack() if call.site == fault.site}
    working = [
        op for op in ops if op.call and op.call.site in sites and failed.isdisjoint(op.call.stack())
    ]
    for fault in faults:
        others = [op for op in working if op.call and op.call.site == fault.site]
        if tests := [test for test in fault.at.guard if _tells_apart(test, fault, others)]:
            assumed = _SAME_FOR_ALL if fault.has_unseen_caller else variant(tests)
            fault.assumptions = union(fault.assumptions, [assumed])


def _tells_apart(test: Test, fault: Fault, working: Sequence[Node]) -> bool:
    if test.usually or test.condition.written is None:
        return False
    function = function_of(fault.site)
    if function is not None and function == function_of(test.condition.written[0]):
        # After a fault nothing is known, so a later pass of a loop only seems to work.
        return any(isinstance(op.shape, tuple) for op in working)
    callers = fault.call.sites()
    return test.usually is False and any(op.call and op.call.sites() != callers for op in working)
