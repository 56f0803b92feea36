"""What the `.grad` of some parameters holds at one moment."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from enum import Enum

from torchpit.domain.conditions import are_compatible, implies
from torchpit.domain.events import Backward, Event, Moment, Step, Unseen, ZeroGrad
from torchpit.domain.tensors import Tensor
from torchpit.domain.values import Const, is_number


class GradientState(Enum):
    NONE = "none"  # no backward pass has reached them, or they were cleared since
    FILLED = "filled"  # a backward pass has reached some of them, and no step has used that
    STALE = "stale"  # a step has used them, and they were not cleared


def gradient_state(
    events: Sequence[Event], at: Moment, parameters: Collection[Tensor]
) -> GradientState | None:
    """The state just before `at`, in a run that has these `events`. None if it is not certain."""
    wanted, is_used = set(parameters), False
    for event in reversed(events[: at.time]):
        if event.at.entry is not at.entry or not are_compatible(event.at.guard, at.guard):
            continue
        touches = _touches(event, wanted)
        if touches is False or (is_used and isinstance(event, Step)):
            continue
        if touches is None or not implies(at.guard, event.at.guard):
            return None
        if isinstance(event, ZeroGrad):
            return GradientState.NONE
        if isinstance(event, Backward):
            return GradientState.STALE if is_used else GradientState.FILLED
        is_used = True
    return GradientState.NONE if at.entry.function is None else None


def _touches(event: Event, wanted: set[Tensor]) -> bool | None:
    if isinstance(event, (Step, ZeroGrad)):
        if event.parameters is not None and wanted.isdisjoint(event.parameters):
            return False
        return True if event.parameters is not None and wanted <= set(event.parameters) else None
    if isinstance(event, Backward) and event.fills_grads:
        graph = event.graph
        if any(node.leaf in wanted and node.requires_grad for node in graph.members(event.runs)):
            return True
        reached = list(graph.members(event.may_run & graph.sources))
        return None if any(node.leaf in wanted or node.leaf is None for node in reached) else False
    if isinstance(event, Unseen):
        is_plain = all(isinstance(value, Const) or is_number(value) for value in event.reached)
        return False if is_plain and not event.is_hole else None
    return False
