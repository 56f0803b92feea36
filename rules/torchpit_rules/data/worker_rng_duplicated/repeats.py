"""Across what the numbers repeat: workers, or epochs."""

from __future__ import annotations

from torchpit.query import events, order, values
from torchpit.rulekit import Context
from torchpit_rules.data import loaders

BY_EPOCH = "every epoch draws the same numbers"


def other_epochs(epoch: events.LoaderIterated, ctx: Context) -> list[events.LoaderIterated]:
    """The later runs of this loop, each of which starts new workers."""
    if epoch.options.persistent_workers != values.FALSE or _is_for_validation(epoch, ctx):
        return []
    runs = ctx.trace.with_same_run(events.LoaderIterated, epoch)
    same = [run for run in runs if run.loader is epoch.loader and run.stack == epoch.stack]
    return [run for run in same if run.at.time > epoch.at.time]


def _is_for_validation(epoch: events.LoaderIterated, ctx: Context) -> bool:
    """The program trains, but in another loop. Here the same numbers may be wanted."""
    steps = list(ctx.trace.with_same_run(events.Step, epoch))
    return bool(steps) and all(p.loop != epoch.site for step in steps for p in step.at.passes)


def effect(epoch: events.LoaderIterated, ctx: Context) -> str | None:
    count = epoch.workers and epoch.workers.number
    if count != 1:
        return f"all {f'{count} ' if count else ''}workers draw the same numbers"
    following = next(iter(other_epochs(epoch, ctx)), None)
    if following is None:
        return None

    def reseeds_in_parent(seed: events.GeneratorSeeded) -> bool:
        return not any(loaders.is_under(seed.call, run.call) for run in (epoch, following))

    is_unchanged = order.never(
        ctx.trace,
        events.GeneratorSeeded,
        reseeds_in_parent,
        about=[epoch.options.dataset],
        after=epoch,
        before=following,
    )
    return BY_EPOCH if is_unchanged else None
