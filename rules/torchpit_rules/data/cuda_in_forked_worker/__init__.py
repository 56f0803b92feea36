from __future__ import annotations

from torchpit.query import events, faults, tensors
from torchpit.rulekit import Context, Evidence, Fix, Rule, Severity, note
from torchpit_rules.data import loaders

rule = Rule("cuda-in-forked-worker", severity=Severity.WARNING)

_ADVICE = "keep the samples on the CPU, and move each batch in the loop"


@rule.on(faults.GpuTensorInLoader)
def in_source(fault: faults.GpuTensorInLoader, ctx: Context) -> None:
    made = loaders.made_at(fault.epoch)
    cause = tensors.origin_of(fault.tensor, "device")
    if fault.is_pinned:
        problem, why = "`pin_memory` cannot pin samples that are on a GPU", "this loader pins"
    else:
        problem = "a loader's forked workers (as on Linux) cannot use a GPU"
        why = "this loader has worker processes"
    ctx.report(
        cause.site if cause and cause.site != fault.site else made,
        f"{problem}: {_ADVICE}",
        because=[note(made, why), loaders.reading_note(fault)],
        fixes=_fixes(fault.epoch, fault.is_pinned, ctx),
    )


def _fixes(epoch: events.LoaderIterated, is_pinned: bool, ctx: Context) -> list[Fix]:
    """Dropping the move alone would leave the loop with batches on the wrong device."""
    others = ctx.trace.with_same_run(faults.GpuTensorInLoader, epoch)
    epochs = loaders.one_for_each_loader([epoch, *(fault.epoch for fault in others)])
    if not is_pinned:
        return loaders.without_workers(epochs, unpins=True)
    edits = tuple(loaders.set_option(one, "pin_memory", "False") for one in epochs)
    return [Fix("Set `pin_memory=False`", edits)] if all(map(loaders.can_edit, epochs)) else []


@rule.on_crash(
    r"Cannot re-initialize CUDA in forked subprocess|CUDA error: initialization error"
    r"|cuda runtime error \(3\) ?: initialization error"
)
def in_worker(crash: Evidence, ctx: Context) -> None:
    is_in_worker = "DataLoader worker" in crash.crash.wrapper or any(
        frame.function == "_worker_loop" for frame in crash.crash.call_chain
    )
    if is_in_worker or ("forked" in crash.message and loaders.is_in_loader(crash)):
        _explain(crash, ctx, f"a loader's forked worker cannot use the GPU: {_ADVICE}", False)
    elif "forked" in crash.message:
        message = "a forked process cannot use the GPU once its parent has: start it with `spawn`"
        ctx.report(crash.span, message)


@rule.on_crash(r"cannot pin '(?:torch\.cuda\.|CUDA)")
def in_pinning(crash: Evidence, ctx: Context) -> None:
    _explain(crash, ctx, f"a tensor that is on the GPU cannot be pinned: {_ADVICE}", True)


def _explain(crash: Evidence, ctx: Context, message: str, is_pinned: bool) -> None:
    epoch = loaders.epoch_at_crash(crash, ctx)
    found = [f for f in ctx.trace.events(faults.GpuTensorInLoader) if f.epoch is epoch]
    if found:
        in_source(found[0], ctx)
    elif epoch is None:
        ctx.report(crash.span, message)
    else:
        because = [note(loaders.made_at(epoch), "the loader is made here")]
        ctx.report(crash.span, message, because=because, fixes=_fixes(epoch, is_pinned, ctx))
