from __future__ import annotations

from torchpit.query import Site, Value, events, order, syntax, values
from torchpit.rulekit import Context, Fix, Rule, Severity, note
from torchpit_rules.distributed.epochs import next_run, setting_epoch, trains_on

rule = Rule("sampler-without-set-epoch", severity=Severity.WARNING)


@rule.on(events.LoaderIterated)
def in_source(run: events.LoaderIterated, ctx: Context) -> None:
    given, path = run.options.sampler, "sampler"
    grouping = run.options.batch_sampler
    if isinstance(grouping, values.Instance) and grouping.cls.name == "BatchSampler":
        given, path = grouping.get("sampler"), "batch_sampler.sampler"
    sampler = next(filter(_shuffles_by_epoch, values.alternatives(given)), None)
    following = next_run(run, ctx) if sampler else None
    if not isinstance(sampler, values.Instance) or following is None or not trains_on(run, ctx):
        return
    later, loop = following
    if _has_inner_epochs(run, loop, ctx):
        return
    about = [sampler, run.loader]
    if not order.never(ctx.trace, events.SamplerEpochSet, about=about, after=run, before=later):
        return
    # A call on a value that the analysis could not tie to this sampler.
    if any(unseen.name == "set_epoch" for unseen in ctx.trace.between(events.Unseen, run, later)):
        return
    edit = setting_epoch(run, loop, path, ctx) if sampler is given else None
    ctx.report(
        syntax.header_of(loop),
        "without `set_epoch`, the `DistributedSampler` gives the same order in every epoch",
        because=[note(sampler.made_by.site, "it shuffles by the epoch")] if sampler.made_by else [],
        fixes=[Fix(f"Call `{edit.code}`", (edit,))] if edit else [],
    )


def _has_inner_epochs(run: events.LoaderIterated, loop: Site, ctx: Context) -> bool:
    """Whether a loop inside this one repeats the loader too, and so gets the finding."""
    runs = (r for r in ctx.trace.events(events.LoaderIterated) if r.site == run.site)
    repeating = {found[1] for other in runs if (found := next_run(other, ctx))}
    loops = [own.loop for own in run.at.passes]
    return not repeating.isdisjoint(loops[loops.index(loop) + 1 :])


def _shuffles_by_epoch(sampler: Value) -> bool:
    if not isinstance(sampler, values.Instance) or sampler.cls.site is not None:
        return False
    return sampler.cls.name == "DistributedSampler" and sampler.get("shuffle") == values.TRUE
