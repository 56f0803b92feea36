"""What the processes of a distributed job do, and where they part ways."""

from __future__ import annotations

from collections.abc import Iterable

from torchpit.facts.conditions import Guard, Test, are_compatible, decide
from torchpit.facts.events.core import Backward, Event
from torchpit.facts.events.modules import ModuleCall, Wrap
from torchpit.facts.ranks import WORLD_SIZE, rank_tests, tested_rank
from torchpit.query.trace import Trace
from torchpit.source.files import Site

__all__ = [
    "DISTRIBUTED", "distributed_wraps", "is_skipped", "only_rank", "rank_conditions",
    "synchronised_steps", "tests_rank",
]  # fmt: skip

DISTRIBUTED = "DistributedDataParallel"


def rank_conditions(guard: Guard) -> list[Test]:
    """The tests that let only some ranks get here, also behind `not distributed or rank == 0`."""
    if any(test.outcome and test.condition.equality == (WORLD_SIZE, 1) for test in guard):
        return []
    implied = set(guard)
    for test in guard:
        parts = test.condition.parts
        open_parts = [p for p in parts if decide(p, guard) is not True and not p.usually]
        if not test.outcome and len(open_parts) == 1:
            implied.add(open_parts[0].negated)
    return rank_tests(implied)


def tests_rank(trace: Trace, test: Site) -> bool:
    """Whether the test of an `if` compared a rank, perhaps through a variable or a helper."""
    pending = list(trace.run.observations.tests.get(test, ()))
    for condition in pending:
        pending += {part.condition for part in condition.parts}.difference(pending)
    return bool(rank_tests(condition.tests[True] for condition in pending))


def is_skipped(event: Event, tests: Iterable[Test], others: Iterable[Event]) -> bool:
    """Whether the ranks that one of the tests keeps from `event` run none of `others` in its place.

    They do in a loop over `tqdm(data) if rank == 0 else data`, whose body runs once for each.
    """
    guards = {o.at.guard for o in others if not are_compatible(o.at.guard, event.at.guard)}
    return any(
        all(decide(test, guard) is True or test in rank_conditions(guard) for guard in guards)
        for test in tests
    )


def only_rank(tests: list[Test]) -> int | None:
    """The one rank that passes these tests."""
    return next((tested_rank(test) for test in tests if test.outcome), None)


def distributed_wraps(trace: Trace) -> list[Wrap]:
    return [wrap for wrap in trace.events(Wrap) if wrap.kind == DISTRIBUTED]


def synchronised_steps(trace: Trace, wrap: Wrap) -> list[tuple[ModuleCall, Backward]]:
    """Each forward pass through the wrapper, with the backward pass that reduces its gradients."""
    steps, forward = [], None
    for event in trace.run.events[wrap.at.time :]:
        if event.at.entry is not wrap.at.entry:
            break
        if isinstance(event, ModuleCall) and event.module is wrap.wrapper:
            forward = event if event.records_graph is not False else forward
        elif isinstance(event, Backward) and event.fills_grads and forward is not None:
            if any(node.leaf is not None for node in event.graph.members(event.may_run)):
                steps.append((forward, event))
                forward = None
    return steps
