from __future__ import annotations

from torchpit.query import events, order, syntax, values
from torchpit.rulekit import Context, Fix, Rule, SetKeyword, Severity, note

rule = Rule("loader-tuning", severity=Severity.HINT)


@rule.on(events.LoaderIterated)
def in_source(epoch: events.LoaderIterated, ctx: Context) -> None:
    trace, options, made = ctx.trace, epoch.options, epoch.loader.made_by
    dataset, own_pass = options.dataset, order.innermost_pass(epoch)
    if made is None or made.has_unknown_args or made.site.callee != "DataLoader":
        return
    if not isinstance(dataset, values.Instance | values.Unknown) or own_pass is None:
        return
    if not any(own_pass in b.at.passes for b in order.later(trace, events.Backward, epoch)):
        return
    moves = [m for m in order.later(trace, events.Transfer, epoch) if own_pass in m.at.passes]
    if not any(m.result.device and m.result.device.kind == "cuda" for m in moves):
        return
    # A value that is written out was chosen. Workers only slow down tensors that are in memory.
    is_in_memory = isinstance(dataset, values.Instance) and dataset.cls.name == "TensorDataset"
    lacks_workers = not is_in_memory and not syntax.argument_of(made.site, "num_workers", 5)
    lacks_pinning = not syntax.argument_of(made.site, "pin_memory", 7)
    lacks_workers &= options.num_workers == values.Const(0)
    lacks_pinning &= options.pin_memory == values.FALSE
    missing = ["`num_workers`"] * lacks_workers + ["`pin_memory=True`"] * lacks_pinning
    if missing:
        pin = Fix("Pass `pin_memory=True`", (SetKeyword(made.site, "pin_memory", "True"),))
        ctx.report(
            made.site,
            f"the GPU may wait for this loader, which has no {' and no '.join(missing)}",
            because=[note(moves[0].site, "its batches go to the GPU here")],
            fixes=[pin] * lacks_pinning,
        )
