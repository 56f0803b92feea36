"""A `squeeze()` that took the batch dimension along, and made a later op fail."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile

from torchpit.query import Node, Site, Span, assumptions, dataflow, sizes
from torchpit.rulekit import Context, Fix, Replace, note

# After one of these, a missing dimension is no longer the squeeze's doing.
_SET_THE_RANK = ("view", "reshape", "flatten", "unsqueeze", "stack", "sum", "mean", "max", "slice")


def _squeeze_behind(node: Node) -> Node | None:
    for step in takewhile(lambda step: step.op not in _SET_THE_RANK, dataflow.history(node)):
        if step.op == "squeeze" and step.call and len(step.call.args) + len(step.call.kwargs) == 1:
            before = sizes.dims_of(step.inputs[0].shape)
            return None if before and isinstance(before[0], int) else step
    return None


def report_squeeze(
    ctx: Context, failing: Site | Span | None, message: str, rank: int, nodes: Iterable[Node]
) -> bool:
    """For a tensor with fewer dimensions than `rank`. Only a crash bears it out."""
    found = filter(None, map(_squeeze_behind, nodes))
    squeezes = {step.call.site: step for step in found if step.call}
    if len(squeezes) != 1:
        return False
    [(site, step)] = squeezes.items()
    before = sizes.settled(step.inputs[0].shape or sizes.OpenShape())
    tail = sizes.known_tail(before)
    ones = len(list(takewhile(lambda size: size == 1, reversed(tail))))
    fixes = []
    if site.receiver and site.text.endswith("()") and 1 not in tail[: len(tail) - ones]:
        if ones and len(tail) - ones + isinstance(before, sizes.OpenShape) == rank:
            edit = Replace(site, "{0}" + ".squeeze(-1)" * ones, (site.receiver,))
            fixes = [Fix("Name the dimensions to remove", (edit,))]
    with ctx.assuming(assumptions.guess("a batch has one sample")):
        ctx.report(
            site,
            f"{message}: `squeeze()` also removes the batch dimension when it has one sample",
            because=[note(failing, "fails here")] if failing else [],
            fixes=fixes,
        )
    return True
