from __future__ import annotations

from torchpit.query import assumptions, events, syntax, tensors
from torchpit.rulekit import Context, Edit, Fix, InsertStatement, Rule, Severity, note, spelling_of

rule = Rule("timing-without-synchronize", severity=Severity.WARNING)

_WAITS = (events.Synchronize, events.Unseen, events.HostWait)


def _queued(event: events.Event) -> tensors.Facts | None:
    """A tensor of the work that the event puts on the GPU."""
    facts: object = event.result if isinstance(event, events.GpuWork) else None
    if isinstance(event, events.ModuleCall):
        facts = event.output_facts
    elif isinstance(event, events.Backward) and event.call.args:
        facts = getattr(event.call.args[0], "facts", None)
    if isinstance(facts, tensors.Facts) and facts.device and facts.device.kind == "cuda":
        return facts
    return None


def _bounds_the_error(event: events.Event, start: events.Event) -> bool:
    """A whole training loop, or one that uploads batches, runs at most a step ahead of the GPU."""
    if isinstance(event, events.Step) or (isinstance(event, events.HostWait) and event.is_upload):
        return any(own not in start.at.passes for own in event.at.passes)
    return isinstance(event, _WAITS)


@rule.on(events.Elapsed)
def in_source(elapsed: events.Elapsed, ctx: Context) -> None:
    start, end = elapsed.start, elapsed.end
    if start.at.entry is not end.at.entry or assumptions.is_unusual(end.at.guard):
        return
    # A wait on any path counts. Most stretches hold one early, so look for it first.
    stretch = ctx.trace.during(events.Event, start.at.time + 1, end.at.time)
    if any(_bounds_the_error(event, start) for event in stretch):
        return
    inside = ctx.trace.between(events.Event, start, end)
    work = [(event, facts) for event in inside if (facts := _queued(event))]
    if not work:
        return
    last, facts = work[-1]
    # A total since the start of training is not meant to be exact.
    if any(own not in start.at.passes for own in end.at.passes) and start.site != end.site:
        return
    is_optional = facts.device is not None and facts.device.is_conditional
    ctx.report(
        end.site,
        f"{'on a GPU, ' if is_optional else ''}`{last.site.brief}` may still be running when this "
        "clock is read, so the time is too short",
        because=[note(start.site, "timing starts here"), note(last.site, "this only queues work")],
        fixes=_fixes(ctx, elapsed, last, is_optional and assumptions.HAS_CUDA not in end.at.guard),
    )


def _fixes(
    ctx: Context, elapsed: events.Elapsed, work: events.Event, is_optional: bool
) -> list[Fix]:
    start, end = elapsed.start, elapsed.end
    if syntax.statement_of(end.site) in {syntax.statement_of(site) for site in work.stack}:
        return []
    before = ctx.trace.events(events.Event)[max(start.at.time - 1, 0)]
    is_clean = isinstance(before, events.Synchronize)
    edits: list[Edit] = []
    for read in dict.fromkeys([end.site] if is_clean else [start.site, end.site]):
        cuda = spelling_of("torch.cuda", read)
        code = f"{cuda.code}.synchronize()"
        code = f"if {cuda.code}.is_available():\n    {code}" if is_optional else code
        edits += [InsertStatement(read, code), *(i for i in cuda.imports if i not in edits)]
    return [Fix("Synchronize before reading the clock", tuple(edits))]
