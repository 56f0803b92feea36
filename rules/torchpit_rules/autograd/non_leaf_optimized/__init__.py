from __future__ import annotations

from collections.abc import Iterator

from torchpit.query import Site, Value, events, faults, tensors, values
from torchpit.rulekit import Context, Evidence, Rule, Severity, note
from torchpit_rules.autograd.leaves import make_leaves, maker_of

rule = Rule("non-leaf-optimized", severity=Severity.ERROR)


@rule.on(faults.NonLeafOptimized)
def in_source(fault: faults.NonLeafOptimized, ctx: Context) -> None:
    every = ctx.to_get_past(ctx.trace.with_same_run(faults.NonLeafOptimized, fault))
    _report(ctx, fault.site, fault.tensor, [fault.facts, *(one.facts for one in every)])


@rule.on_crash(r"can't optimize a non-leaf (Tensor|Variable)", confirms=faults.NonLeafOptimized)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    for event in (*ctx.at_crash(events.NewOptimizer), *ctx.at_crash(events.Unseen)):
        given = [t for _, value in event.call.written for t in _tensors_in(value)]
        moved = [t for t in given if not t.facts.is_leaf and t.facts.node.op == "to"]
        if suspects := [t for t in given if t.facts.is_leaf is False] or moved:
            _report(ctx, event.site, suspects[0], [t.facts for t in suspects])
            return
    ctx.report(
        crash.span,
        "one of these tensors is the result of an op, such as `.to(device)` or `* 0.01`, on a "
        "tensor that requires grad: call `requires_grad_()` last",
    )


def _tensors_in(value: Value, depth: int = 3) -> Iterator[tensors.Tensor]:
    if isinstance(value, tensors.Tensor):
        yield value
    elif isinstance(value, values.Unknown) and value.shadow and not value.is_modified:
        yield value.shadow  # unless it was changed after it was made
    elif depth and isinstance(value, values.List | values.Tuple | values.Dict):
        for part in (
            value.entries().values()
            if isinstance(value, values.Dict)
            else values.samples(value.items)
        ):
            yield from _tensors_in(part, depth - 1)


def _report(
    ctx: Context, optimizer: Site, tensor: tensors.Tensor, mended: list[tensors.Facts]
) -> None:
    site = maker_of(mended[0]) or optimizer
    subject = f"`{tensor.name}`" if tensor.name else "this"
    op = site.callee or mended[0].node.op
    ctx.report(
        site,
        f"{subject} is the result of `{op}`, not a leaf, so the optimizer refuses it",
        because=[note(optimizer, "it is given to the optimizer here")],
        fixes=make_leaves(ctx, mended),
    )
