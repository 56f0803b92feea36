"""The last batch of a loader."""

from __future__ import annotations

from torchpit.query import Site, assumptions, events, order, sizes, values
from torchpit.rulekit import Context, Fix, SetKeyword


def keeps_last_batch(iterated: events.LoaderIterated) -> bool:
    return iterated.options.drop_last == values.FALSE


def constructor_of(iterated: events.LoaderIterated) -> Site | None:
    made = iterated.loader.made_by
    return made.site if made is not None and made.written else None


def dropping_last_batch(ctx: Context, iterated: events.LoaderIterated) -> list[Fix]:
    made = constructor_of(iterated)
    if made is None or iterated.options.batch_sampler != values.NONE:
        return []
    # An evaluation or a prediction would silently lose its last samples.
    runs = [e for e in ctx.trace.events(events.LoaderIterated) if constructor_of(e) == made]
    trained = {
        run.loader
        for run in runs
        if any(order.pass_of(run, backward) for backward in ctx.trace.events(events.Backward))
    }
    loses_samples = any(run.loader not in trained for run in runs)
    edit = SetKeyword(made, "drop_last", "True")
    return [Fix("Skip the last batch: `drop_last=True`", (edit,), is_workaround=loses_samples)]


def may_skip_batches(iterated: events.LoaderIterated, event: events.Event) -> bool:
    """Whether the last batch may not get as far as `event`. Tests of flags do not count."""
    own = order.pass_of(iterated, event)
    if own is None or own.index == 0:  # as under `if step == 0`
        return True
    return any(
        test.usually is None or assumptions.FULL_BATCH in test.condition.assumptions
        for test in event.at.guard - iterated.at.guard
    )


def full_batch(ctx: Context, event: events.Event) -> int | None:
    """The batch size of the loader in whose loop `event` happens."""
    iterated = order.loader_around(ctx.trace, event)
    return None if iterated is None else sizes.number(iterated.options.batch_size)
