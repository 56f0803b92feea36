from __future__ import annotations

from torchpit.query import Site, Trace, events, faults, graphs
from torchpit.rulekit import (
    AppendMethodCall,
    Context,
    Evidence,
    Fix,
    Rank,
    Rule,
    SetKeyword,
    Severity,
    anomaly_detection,
    note,
)
from torchpit_rules.autograd.callers import GETS_THIS_FAR

rule = Rule("backward-twice", severity=Severity.ERROR)

_PATTERN = r"Trying to backward through the graph a second time"


@rule.on(faults.GraphAlreadyFreed)
def in_source(fault: faults.GraphAlreadyFreed, ctx: Context) -> None:
    _report(ctx, _overlaps_around(ctx.trace, fault))


@rule.on_crash(_PATTERN, confirms=faults.GraphAlreadyFreed)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    found = [
        o
        for later in ctx.at_crash(events.Backward)
        for o in graphs.possible_overlaps(ctx.trace, later)
    ]
    nearby = [overlap for overlap in found if not overlap.spans_passes]
    if len({overlap.earlier.site for overlap in nearby}) == 1:
        _report(ctx, nearby + [overlap for overlap in found if overlap.is_carried])


@rule.on_crash(_PATTERN, rank=Rank.GENERAL)
def from_the_message(crash: Evidence, ctx: Context) -> None:
    is_in_cell = crash.place is not None and crash.place.file.notebook is not None
    # `retain_graph` is the wrong fix for a graph kept from an earlier step, so offer none.
    ctx.report(
        crash.only_call("backward", "grad") or crash.span,
        "this needs a graph that was already freed: by another `backward()`, or by this one "
        "in an earlier step if a tensor is kept from step to step"
        + (", or when this cell last ran: run the forward pass again" if is_in_cell else ""),
        probes=anomaly_detection(crash),
    )


def _report(ctx: Context, overlaps: list[graphs.Overlap]) -> None:
    first = overlaps[0]
    if first.is_carried:
        return
    ctx.assume(GETS_THIS_FAR, when=first.is_refused)
    earlier, later = first.earlier.site, first.later.site
    freed, needed = (
        note(earlier, "the graph is freed here"),
        note(later, "and is needed again here"),
    )
    message = f"`{earlier.brief}` frees the graph that `{later.brief}` needs again"
    if earlier == later:
        message = f"`{earlier.brief}` runs again on a graph that it has already freed"
    update = next((overlap.update for overlap in overlaps if overlap.update), None)
    if update is not None:
        changed = note(update.site, "this may change what it saved, so keeping it will not help")
        uses = first.entrances(first.later) if first.are_shared_weights_stepped else []
        if uses:
            message = f"`{uses[0].brief}` still carries the graph that `{earlier.brief}` freed"
            ctx.report(uses[0], message, because=[freed, changed, needed], fixes=[_detach(uses)])
        else:
            ctx.report(later, f"{message}: run the forward pass again", because=[freed, changed])
        return
    retain = [] if any(overlap.is_carried for overlap in overlaps) else [_retain(overlaps)]
    uses = first.entrances(first.earlier) if first.are_earlier_gradients_discarded else []
    if uses:
        ctx.report(uses[0], message, because=[freed, needed], fixes=[_detach(uses), *retain])
    else:
        because = [] if earlier == later else [note(later, "the freed graph is needed again here")]
        ctx.report(earlier, message, because=because, fixes=retain)


def _retain(overlaps: list[graphs.Overlap]) -> Fix:
    edits = {
        SetKeyword(o.earlier.site, "retain_graph", "True", o.earlier.retain_graph_position): None
        for o in overlaps
    }
    calls = "the earlier call" if len(edits) == 1 else f"the {len(edits)} earlier calls"
    return Fix(f"Add `retain_graph=True` to {calls}", tuple(edits))


def _detach(uses: list[Site]) -> Fix:
    edits = tuple(AppendMethodCall(use, "detach") for use in uses)
    return Fix(f"Detach `{uses[0].brief}` for this loss", edits)


def _overlaps_around(trace: Trace, fault: faults.GraphAlreadyFreed) -> list[graphs.Overlap]:
    """This fault's overlaps first, then those of every other pass over the same graph."""
    involved = {fault.later, *fault.earlier}
    found = [graphs.Overlap(trace, earlier, fault.later) for earlier in fault.earlier]
    for other in trace.with_same_run(faults.GraphAlreadyFreed, fault):
        if other is not fault and involved.intersection((other.later, *other.earlier)):
            found += [graphs.Overlap(trace, earlier, other.later) for earlier in other.earlier]
    return found
