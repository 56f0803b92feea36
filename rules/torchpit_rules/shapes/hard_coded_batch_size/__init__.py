from __future__ import annotations

from torchpit.rulekit import (
    Context,
    Evidence,
    Fix,
    Replace,
    Rule,
    Severity,
    Site,
    dims,
    expressions,
    note,
    size_events,
    sizes,
    wording,
)
from torchpit_rules.shapes import flattening, loaders
from torchpit_rules.shapes.messages import numbers_in

rule = Rule("hard-coded-batch-size", severity=Severity.WARNING)

_SIZE_ERRORS = (
    r"is invalid for input of size|Expected hidden(?:\[\d\])? size|Using a target size"
    r"|must be the same as input size|to match target batch_size|must match the size of tensor b"
    r"|Sizes of tensors must match except|The expanded size of the tensor"
)


@rule.on(size_events.FullBatchAssumed)
def in_source(event: size_events.FullBatchAssumed, ctx: Context) -> None:
    loader, last = sizes.loader_around(ctx.trace, event), sizes.number(event.batch.last)
    full = sizes.number(event.batch.usual)
    if loader is None or not loaders.keeps_last_batch(loader) or not full:
        return
    if ctx.crash is None and loaders.may_skip_batches(loader, event):
        return
    if ctx.crash is not None and not _is_about_batch(ctx.crash, event, full):
        return
    place, fixes = _fixed_size(event, full)
    shorter = f"the last batch has {last} sample{'' if last == 1 else 's'}"
    if not last:
        shorter = "the last batch is shorter" if ctx.crash else "the last batch may be shorter"
    made = loaders.constructor_of(loader)
    story = [note(made, "this loader keeps its last batch")] if made else []
    if place.line != event.site.line:
        story.append(note(event.site, "the two sizes meet here"))
    ctx.report(
        place,
        f"this assumes a batch of {wording.show_size(full)}, but {shorter}",
        because=story,
        fixes=[*fixes, *loaders.dropping_last_batch(loader)],
        severity=None if last else Severity.INFO,
    )


def _is_about_batch(crash: Evidence, event: size_events.FullBatchAssumed, full: int) -> bool:
    printed = numbers_in(crash.message)
    if full not in printed:
        return False
    if "invalid for input" not in crash.message:
        last = sizes.number(event.batch.last)
        return (
            last in printed
            if last
            else any(0 < n < full and printed.count(n) == 1 for n in printed)
        )
    *target, count = printed
    return target[0] == full and (
        count % full != 0 or count < abs(sizes.number(dims.product(target)) or 0)
    )


def _fixed_size(event: size_events.FullBatchAssumed, full: int) -> tuple[Site, list[Fix]]:
    call = event.call
    if call.site.callee in ("view", "reshape"):
        written, receiver = flattening.written_sizes(call.site), call.site.receiver
        own = next((f for _, value in call.written if (f := sizes.facts_of(value))), None)
        first = own and sizes.first_size(own.shape)
        is_fixed = any(
            s in written[:1] and sizes.number(v) == full for s, v in sizes.written_arguments(call)
        )
        if not is_fixed or receiver is None or first != dims.from_symbol(event.batch):
            return call.site, []
        if "-1" not in [size.text for size in written]:
            return written[0], [Fix("Infer the batch size", (Replace(written[0], "-1"),))]
        edit = Replace(written[0], "{0}.size(0)", (receiver,))
        fix = Fix(f"Use `{receiver.brief}.size(0)`", (edit,))
        return written[0], [fix] if expressions.is_name(
            receiver
        ) and receiver.text != "torch" else []
    for facts in sizes.operands_of(call):
        own_dims = sizes.dims_of(facts.shape) or ()
        origin = facts.origins.shape
        if (
            origin
            and full in map(sizes.number, own_dims)
            and not any(map(sizes.batch_in, own_dims))
        ):
            return origin.site, []
    return call.site, []


@rule.on_crash(_SIZE_ERRORS, confirms=size_events.FullBatchAssumed)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    """Without the analysis, these messages belong to the rules for their ops."""
