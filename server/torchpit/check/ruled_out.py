"""Whether the code, as it is now, cannot fail in the way that a traceback shows.

Only a proof counts. The run as `__main__` must reach the failing line through the traceback's
calls, with no code out of sight there, and each check for that kind of fault must pass each time.
Faults of the autograd graph belong to no single op, so they are ruled out from the whole graph.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

from torchpit.facts.events.core import Backward, Event, PossibleWrite, Step, Unseen, Write
from torchpit.facts.events.modules import Wrap
from torchpit.facts.events.ops import RankAssumed
from torchpit.facts.faults import Fault
from torchpit.facts.faults.autograd import GraphAlreadyFreed, SavedTensorChanged
from torchpit.facts.objects import Bound, Function
from torchpit.query.trace import Trace
from torchpit.source.files import Site


def is_ruled_out(
    trace: Trace,
    kinds: Collection[type[Event]],
    is_at_crash: Callable[[Sequence[Site]], bool],
    functions: Collection[str],
) -> bool:
    """`is_at_crash` takes a chain of calls, and `functions` are those of the traceback's frames."""
    if any(entry.function is None for entry in trace.run.cut_short):
        return False
    unseen = (call for call in trace.events(Unseen) if call.at.entry.function is None)
    if any(_may_run_user_code(call) or call.name in functions for call in unseen):
        return False  # the call that crashed, or its cause, may be one that was not followed
    if any(squeeze.at.entry.function is None for squeeze in trace.events(RankAssumed)):
        return False  # the checks passed for the usual ranks, and the crash may have had others
    if any(is_at_crash(fault.stack) for fault in trace.events(Fault)):
        return False
    outcomes = [
        check.has_passed
        for check in trace.run.checks
        if (check.kind is Event or check.kind in kinds) and is_at_crash(check.call.sites())
    ]
    outcomes += [
        _is_in_sight(backward) and has_passed(trace, backward)
        for kind, has_passed in _GRAPH_CHECKS.items()
        if kind in kinds
        for backward in trace.events(Backward)
        if backward.at.entry.function is None and is_at_crash(backward.stack)
    ]
    return bool(outcomes) and all(outcomes)


def _may_run_user_code(call: Unseen) -> bool:
    given = (value.function if isinstance(value, Bound) else value for value in call.reached)
    return call.is_hole or any(isinstance(value, Function) for value in given)


def _is_in_sight(backward: Backward) -> bool:
    nodes = list(backward.graph.members(backward.may_run))
    return bool(nodes) and all(
        (node.requires_grad or node.op == "join") and not node.is_presumed for node in nodes
    )


def _is_fresh(trace: Trace, later: Backward) -> bool:
    """No earlier pass, seen or unseen, can have freed a part of its graph."""
    graph = later.graph
    needed = later.may_run & graph.possible_holders
    unseen = (node.may for node in graph.nodes[: later.at.nodes_before] if node.op == "unknown")
    earlier = trace.during(Backward, 0, later.at.time)
    freed = (one.may_run for one in earlier if one.retains_graph is not True)
    return not any(nodes & needed for nodes in (*freed, *unseen))


def _is_unchanged(trace: Trace, backward: Backward) -> bool:
    """Nothing at all was written since its graph began. Saved tensors are known only in part."""
    inner = (node.bit for node in backward.graph.members(backward.may_run) if node.leaf is None)
    first = min(inner, default=0).bit_length()
    return not trace.events(Wrap) and not any(  # a wrapper writes to buffers
        event.at.nodes_before >= first
        for kind in (Write, PossibleWrite, Step, Unseen)
        for event in trace.during(kind, 0, backward.at.time)
    )


_GRAPH_CHECKS: dict[type[Event], Callable[[Trace, Backward], bool]] = {
    GraphAlreadyFreed: _is_fresh,
    SavedTensorChanged: _is_unchanged,
}
