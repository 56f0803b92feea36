from __future__ import annotations

from torchpit.rulekit import Context, Evidence, Rule, Severity, dims, note, size_events, sizes
from torchpit_rules.shapes import flattening, loaders
from torchpit_rules.shapes.hard_coded_batch_size.fixed_size import fixed_size
from torchpit_rules.shapes.messages import numbers_at, numbers_in

rule = Rule("hard-coded-batch-size", severity=Severity.WARNING)

_RESHAPE = r"shape '\[(.*?)\]' is invalid for input of size (\d+)"
_PRODUCT = r"mat1 and mat2 shapes cannot be multiplied \((\d+)x(\d+) and (\d+)x"
_OTHERS = (
    r"Expected hidden(?:\[\d\])? size|Using a target size|must be the same as input size"
    r"|to match target batch_size|must match the size of tensor b"
    r"|Sizes of tensors must match except|The expanded size of the tensor"
)


@rule.on(size_events.FullBatchAssumed)
def in_source(event: size_events.FullBatchAssumed, ctx: Context) -> None:
    loader, last = sizes.loader_around(ctx.trace, event), sizes.number(event.batch.last)
    full = sizes.number(event.batch.usual)
    if loader is None or not loaders.keeps_last_batch(loader) or not full:
        return
    together = [
        other
        for other in ctx.trace.events(size_events.FullBatchAssumed)
        if sizes.pass_of(loader, other) is sizes.pass_of(loader, event)
        and (ctx.crash or not loaders.may_skip_batches(loader, other))
    ]
    if not (_is_about_batch(ctx.crash, full, last) if ctx.crash else together[:1] == [event]):
        return
    # A reshape can succeed on a short batch, and make a later op fail.
    cause = together[0] if together[0].site.callee in flattening.RESHAPES else event
    place, fixes = fixed_size(ctx, cause, full)
    fixes += loaders.dropping_last_batch(ctx, loader)
    if cause.site.callee not in flattening.RESHAPES and len({e.site for e in together}) > 1:
        fixes.reverse()  # other sizes are fixed too
    shorter = f"has {last} sample{'' if last == 1 else 's'}"
    if not last:
        shorter = "is shorter" if ctx.crash else "may be shorter"
    made = loaders.constructor_of(loader)
    story = [note(made, "this loader keeps its last batch")] if made else []
    if place.line != event.site.line:
        story.append(note(event.site, "the two sizes meet here"))
    message = f"this assumes a batch of {full}, but the last batch {shorter}"
    ctx.report(place, message, because=story, fixes=fixes, severity=None if last else Severity.INFO)


def _is_about_batch(crash: Evidence, full: int, last: int | None) -> bool:
    if found := numbers_at(_RESHAPE, crash):
        target, (count,) = found
        needed = abs(sizes.number(dims.product(target)) or 0)
        return target[:1] == (full,) and (count % full != 0 or count < needed)
    if found := numbers_at(_PRODUCT, crash):
        (rows,), (arrives,), (expected,) = found
        return rows == full and last is not None and rows * arrives == last * expected
    printed = numbers_in(crash.message)
    if full not in printed or last is not None:
        return full in printed and last in printed
    return any(1 < size < full and printed.count(size) == 1 for size in printed)


@rule.on_crash(f"{_RESHAPE}|{_PRODUCT}|{_OTHERS}", confirms=size_events.FullBatchAssumed)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    """Unless the analysis confirms them, these messages belong to the rules for their ops."""
