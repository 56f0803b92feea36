from __future__ import annotations

from torchpit.query import events, faults, graphs
from torchpit.rulekit import Context, Evidence, Rule, Severity, note
from torchpit_rules.autograd.callers import GETS_THIS_FAR
from torchpit_rules.autograd.graph_carried_across_iterations.before_loop import computed_once
from torchpit_rules.autograd.graph_carried_across_iterations.causes import Cause
from torchpit_rules.autograd.graph_carried_across_iterations.kept_values import kept_value
from torchpit_rules.autograd.version_error import PATTERN, overwritten_in

rule = Rule("graph-carried-across-iterations", severity=Severity.ERROR)


@rule.on(faults.GraphAlreadyFreed)
def when_freed(fault: faults.GraphAlreadyFreed, ctx: Context) -> None:
    overlap = graphs.Overlap(ctx.trace, fault.earlier[0], fault.later)
    if _is_first(ctx, fault) and overlap.is_carried:
        ctx.assume(GETS_THIS_FAR, when=overlap.is_refused)
        _report_freed(ctx, overlap)


@rule.on(faults.SavedTensorChanged)
def when_outdated(fault: faults.SavedTensorChanged, ctx: Context) -> None:
    backward = fault.backward
    found = {
        overwrite: earlier
        for overwrite in graphs.overwrites_in(backward)
        if (earlier := graphs.earlier_step(ctx.trace, overwrite, backward))
    }
    if found and _is_first(ctx, fault):
        first, earlier = next(iter(found.items()))
        carry = graphs.Carry(ctx.trace, earlier, backward, sum({o.node.bit for o in found}))
        _report(ctx, carry, f"`{first.write.site.brief}` has made stale", "one step ends here")


@rule.on(events.Backward)
def when_retained(backward: events.Backward, ctx: Context) -> None:
    if not backward.retains_graph or not backward.fills_grads:
        return
    for earlier in ctx.trace.with_same_run(events.Backward, backward):
        overlap = graphs.Overlap(ctx.trace, earlier, backward)
        if earlier.site == backward.site and overlap.spans_passes and overlap.is_stale_each_step:
            if not graphs.raises(ctx.trace, backward):
                carry = graphs.Carry(ctx.trace, earlier, backward, overlap.freed)
                ending = "`retain_graph=True` keeps, so its gradients come from old weights"
                _report(ctx, carry, ending, "the graph is kept here", Severity.WARNING)
            return


@rule.on_crash(
    r"Trying to backward through the graph a second time", confirms=faults.GraphAlreadyFreed
)
def freed_in_traceback(crash: Evidence, ctx: Context) -> None:
    for later in ctx.at_crash(events.Backward):
        for overlap in graphs.possible_overlaps(ctx.trace, later):
            if overlap.is_carried:
                _report_freed(ctx, overlap)
                return


@rule.on_crash(PATTERN, confirms=faults.SavedTensorChanged)
def outdated_in_traceback(crash: Evidence, ctx: Context) -> None:
    for later in ctx.at_crash(events.Backward) if overwritten_in(crash).may_be_weight else ():
        for earlier in ctx.trace.with_same_run(events.Backward, later):
            overlap = graphs.Overlap(ctx.trace, earlier, later)
            if earlier.retains_graph and earlier.site == later.site and overlap.is_made_in_loop:
                carry = graphs.Carry(ctx.trace, earlier, later, overlap.freed)
                _report(
                    ctx, carry, "an earlier step made from old weights", "the graph is kept here"
                )
                return


def _is_first(ctx: Context, fault: faults.GraphAlreadyFreed | faults.SavedTensorChanged) -> bool:
    """Later steps fail for the same reason."""
    same = (f for f in ctx.trace.with_same_run(type(fault), fault) if f.stack == fault.stack)
    return next(same, fault) is fault


def _report_freed(ctx: Context, overlap: graphs.Overlap) -> None:
    carry = graphs.Carry(ctx.trace, overlap.earlier, overlap.later, overlap.freed)
    ending = f"`{overlap.earlier.site.brief}` freed a step before"
    _report(ctx, carry, ending, "one step frees the graph here")


def _report(
    ctx: Context,
    carry: graphs.Carry,
    ending: str,
    story: str,
    severity: Severity | None = None,
) -> None:
    find = computed_once if carry.is_made_before_loop else kept_value
    cause = find(ctx, carry) or Cause(carry.backward.site, "a tensor kept between steps holds", [])
    because = [
        *cause.notes,
        note(carry.earlier.site, story),
        note(carry.backward.site, "the next step runs through that graph again"),
    ]
    message = f"{cause.text} a graph that {ending}"
    ctx.report(cause.site, message, because=because, fixes=cause.fixes, severity=severity)
