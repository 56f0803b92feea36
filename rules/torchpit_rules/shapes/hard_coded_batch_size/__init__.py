from __future__ import annotations

from torchpit.query import assumptions, dataflow, events, faults, order, sizes
from torchpit.rulekit import Context, Evidence, Rule, Severity, note
from torchpit_rules.shapes import flattening, loaders
from torchpit_rules.shapes.hard_coded_batch_size.fixed_size import fixed_size
from torchpit_rules.shapes.messages import numbers_at, numbers_in, search

rule = Rule("hard-coded-batch-size", severity=Severity.WARNING)

_RESHAPE = r"shape '\[(.*?)\]' is invalid for input of size (\d+)"
_PRODUCT = r"mat1 and mat2 shapes cannot be multiplied \((\d+)x(\d+) and (\d+)x"
# A layer's words for the number of features that it expects, and for the number that it got.
_WIDTHS = (
    r"multiplied \(\d+x(?P<got>\d+) and (?P<expected>\d+)x",
    r"normalized_shape=\[(?P<expected>\d+)\].*\b(?P<got>\d+)\]",
    r"to have (?P<expected>\d+) channels, but got (?P<got>\d+)",
    r"input_size\. Expected (?P<expected>\d+), got (?P<got>\d+)",
    r"running_mean should contain (?P<got>\d+) elements not (?P<expected>\d+)",
)
_OTHERS = (
    r"Expected hidden(?:\[\d\])? size|Using a target size|must be the same as input size"
    r"|to match target batch_size|must match the size of tensor b"
    r"|Sizes of tensors must match except|The expanded size of the tensor"
)


@rule.on(events.FullBatchAssumed)
def in_source(event: events.FullBatchAssumed, ctx: Context) -> None:
    loader, last = order.loader_around(ctx.trace, event), sizes.number(event.batch.last)
    full = sizes.number(event.batch.usual)
    if loader is None or not loaders.keeps_last_batch(loader) or not full:
        return
    together = [
        other
        for other in ctx.trace.events(events.FullBatchAssumed)
        if order.pass_of(loader, other) is order.pass_of(loader, event)
    ]
    unskipped = [other for other in together if not loaders.may_skip_batches(loader, other)]
    ctx.assume(
        assumptions.guess("the loop does not skip its last batch"), when=event not in unskipped
    )
    ctx.assume(assumptions.NOT_REPORTED_ELSEWHERE, when=event in unskipped[1:])
    together = unskipped if event in unskipped else together
    # A reshape can succeed on a short batch, and make a later op fail.
    cause = together[0] if together[0].site.callee in flattening.RESHAPES else event
    place, fixes = fixed_size(ctx, cause, full)
    fixes += loaders.dropping_last_batch(ctx, loader)
    if cause.site.callee not in flattening.RESHAPES and len({e.site for e in together}) > 1:
        fixes.reverse()  # other sizes are fixed too
    shorter = f"but the last batch has {last} sample{'' if last == 1 else 's'}"
    made = loaders.constructor_of(loader)
    story = [note(made, "this loader keeps its last batch")] if made else []
    if place.line != event.site.line:
        story.append(note(event.site, "the two sizes meet here"))
    message = (
        f"this assumes a batch of {full}, {shorter if last else 'so a shorter last one fails'}"
    )
    ctx.report(place, message, because=story, fixes=fixes, severity=None if last else Severity.INFO)


def _is_about_batch(event: events.FullBatchAssumed, crash: Evidence, _: Context) -> bool:
    full, last = sizes.number(event.batch.usual), sizes.number(event.batch.last)
    if not full:
        return False
    if found := numbers_at(_RESHAPE, crash):
        target, (count,) = found
        needed = abs(sizes.number(sizes.product(target)) or 0)
        return target[:1] == (full,) and (count % full != 0 or count < needed)
    if found := numbers_at(_PRODUCT, crash):
        (rows,), (arrives,), (expected,) = found
        return rows == full and last is not None and rows * arrives == last * expected
    printed = numbers_in(crash.message)
    if full not in printed or last is not None:
        return full in printed and last in printed
    return any(1 < size < full and printed.count(size) == 1 for size in printed)


def _narrows_the_input(event: events.FullBatchAssumed, crash: Evidence, ctx: Context) -> bool:
    """`view(full, -1)` spreads a short batch over all the rows, and a later layer gets too few."""
    found = next(filter(None, (search(pattern, crash) for pattern in _WIDTHS)), None)
    if found is None or event.site.callee not in flattening.RESHAPES or ctx.at_crash(faults.Fault):
        return False
    full, last = sizes.number(event.batch.usual) or 0, sizes.number(event.batch.last)
    samples, rest = divmod(full * int(found["got"]), int(found["expected"]) or 1)
    flattened = (dataflow.last_reshaping(node).call for node in ctx.operands_at_crash())
    is_direct = any(call and call.site == event.site for call in flattened)
    return is_direct and not rest and 0 < samples < full and last in (None, samples)


@rule.on_crash(
    f"{_RESHAPE}|{_PRODUCT}|{_OTHERS}", confirms=events.FullBatchAssumed, fits=_is_about_batch
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    """Unless the analysis confirms them, these messages belong to the rules for their ops."""


for _pattern in _WIDTHS:
    rule.on_crash(_pattern, caused_by=(events.FullBatchAssumed,), fits=_narrows_the_input)(
        in_traceback
    )
