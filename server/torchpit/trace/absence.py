"""Whether something surely does not happen. Ignorance must not make such a rule louder."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from torchpit.domain.conditions import are_compatible
from torchpit.domain.events import Event, Unseen
from torchpit.domain.heap import Value
from torchpit.domain.objects import Instance
from torchpit.domain.values import Unknown
from torchpit.trace.timeline import Trace

E = TypeVar("E", bound=Event)


def never(
    trace: Trace,
    kind: type[E],
    matches: Callable[[E], bool] = lambda _: True,
    *,
    about: Iterable[Value],
    after: Event | None = None,
    before: Event | None = None,
) -> bool:
    """Whether no matching event can happen in a stretch of one run, on any path.

    The stretch lies strictly between `after` and `before`, of which at least one is given. `about`
    are the objects that such an event would involve. The answer is False if code out of sight may
    have done it: a statement that does not parse, an unknown call once one of the objects has
    escaped, the part that the budget cut off, or the unknown caller of a function.
    """
    ends = [end for end in (after, before) if end is not None]
    entry, objects = ends[0].at.entry, list(about)
    if (entry.function is not None and len(ends) < 2) or (
        before is None and entry in trace.run.cut_short
    ):
        return False
    start = 0 if after is None else after.at.time + 1
    stop = len(trace.run.events) if before is None else before.at.time
    escaped_at = min((_escape_time(trace, value, ends[0]) for value in objects), default=stop + 1)
    for event in trace.run.events[start:stop]:
        if event.at.entry is not entry or not isinstance(event, kind | Unseen):
            continue
        if all(are_compatible(end.at.guard, event.at.guard) for end in ends):
            if isinstance(event, kind) and matches(event):
                return False
            if isinstance(event, Unseen) and (event.is_hole or escaped_at <= event.at.time + 1):
                return False
    return True


def has_escaped(trace: Trace, value: Value, before: Event) -> bool:
    """Whether code out of sight may hold `value` by the time of an event."""
    return _escape_time(trace, value, before) <= before.at.time


def _escape_time(trace: Trace, value: Value, event: Event) -> int:
    if isinstance(value, Unknown) or (isinstance(value, Instance) and value.cls.has_unknown_base):
        return 0
    escapes = trace.run.escapes.get(value, {})
    times = (
        time for entry, time in escapes.items() if entry is event.at.entry or not entry.function
    )
    return min(times, default=len(trace.run.events) + 2)
