"""Where a tensor's facts come from, and who else sees its memory."""

from __future__ import annotations

from typing import Literal, NamedTuple

from torchpit.facts.calls import Call
from torchpit.facts.events.core import View, Write
from torchpit.facts.tensors import Facts
from torchpit.query.timeline import Trace
from torchpit.source.expressions import is_binding
from torchpit.source.files import Site

Fact = Literal["shape", "dtype", "device", "layout", "requires_grad"]


class Cause(NamedTuple):
    site: Site
    name: str  # as the user wrote it: `transpose`, `T`, `x[:, 1:]`


def origin_of(facts: Facts, fact: Fact) -> Cause | None:
    call: Call | None = getattr(facts.origins, fact)
    if call is None:
        return None
    site = call.site
    return Cause(site, site.callee or getattr(site.node, "attr", None) or site.brief)


def writes_through(view: View) -> list[Write]:
    """The later writes to the memory of a view's result."""
    writes = view.result.facts.storage.writes
    return [w for w in writes if w.at.entry is view.at.entry and w.at.time > view.at.time]


def is_source_seen_after(trace: Trace, view: View, write: Write) -> bool:
    """Whether anyone may look at the viewed tensor after `write`."""
    base = view.source.base or view.source
    node = base.facts.node
    if not node.inputs or node.op in ("data", "detach"):  # made outside, or a handle on a weight
        return True
    return any(
        isinstance(seen, Facts) and seen.storage is base.facts.storage and time > write.at.time
        for observations in trace.run.observations.by_site.values()
        for entry, time, seen in observations
        if entry is view.at.entry
    )


def write_to_source(trace: Trace, view: View) -> Write | None:
    """A later write to the viewed tensor, after which the view is read."""
    reads = [
        time
        for site, observations in trace.run.observations.by_site.items()
        for entry, time, seen in observations
        if entry is view.at.entry and isinstance(seen, Facts) and not is_binding(site)
        if seen.node is view.result.facts.node
    ]
    writes = (w for w in view.source.facts.storage.writes if w.at.entry is view.at.entry)
    return next((w for w in writes if view.at.time < w.at.time < max(reads, default=0)), None)
