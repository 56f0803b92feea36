from __future__ import annotations

import re

from torchpit.query import assumptions, events, faults, syntax, values
from torchpit.rulekit import Context, Evidence, Rule, Severity, note
from torchpit_rules.data import loaders
from torchpit_rules.data.collate_bad_type import fixes

rule = Rule("collate-bad-type", severity=Severity.ERROR)

_REFUSED = "which the default collate function cannot batch"
_NOT_FOUND = assumptions.guess("the loop does not find every index below the dataset's length")
_WHEN = {
    "handler": "when this handler swallows an error",
    "missing branch": "when no branch here applies",
    "plain": "as it ends here with no `return`",
    "search": "when no pass of this loop returns",
}


@rule.on(faults.SampleCannotBeCollated)
def in_source(fault: faults.SampleCannotBeCollated, ctx: Context) -> None:
    if any(unseen.is_hole for unseen in loaders.inside(fault.call, events.Unseen, ctx)):
        return  # the line that does not parse may be the `return`
    where = "".join(f"[{key!r}]" for key in fault.place)
    where = f" in `sample{where}`" if where else ""
    because = [note(loaders.first_line(fault.site), "the samples are batched here")]
    if isinstance(image := fault.found, values.Instance):
        opened = (image.made_by or fault.call).site
        message = f"the dataset gives a PIL image{where}, {_REFUSED}: convert it with `ToTensor`"
        site = fault.returned_at[0] if fault.returned_at else opened
        because[:0] = [note(opened, "the image comes from here")] if site != opened else []
        ctx.report(site, message, because=because, fixes=fixes.to_tensor(fault, site))
    elif fault.returned_at:
        site = fault.returned_at[0]
        message = f"`__getitem__` returns `None`{where}, {_REFUSED}"
        found = fixes.skipping(fault, site, ctx) if fixes.marks_a_skip(site) else []
        ctx.report(site, message, because=because, fixes=found)
    elif fault.getter and (ends := syntax.open_ends(fault.getter.site)):
        end = min(ends, key=lambda end: list(_WHEN).index(end.kind))
        message = f"`__getitem__` returns `None` {_WHEN[end.kind]}, and that cannot be batched"
        ctx.assume(_NOT_FOUND, when=end.kind == "search")
        is_only_gap = len(ends) == 1 and end.kind == "handler"
        found = fixes.skipping(fault, end.site, ctx) if is_only_gap else []
        ctx.report(loaders.first_line(end.site), message, because=because, fixes=found)
    else:
        ctx.report(loaders.first_line(fault.site), f"a sample has `None`{where}, {_REFUSED}")


@rule.on_crash(r"batch must contain tensors", confirms=faults.SampleCannotBeCollated)
def in_first_sample(crash: Evidence, ctx: Context) -> None:
    found = re.search(r"found (?:<(?:class|type) '([\w.]+)'>|([\w<|]+))", crash.message)
    _explain(crash, ctx, found[1] or f"array of {found[2]}" if found else None)


@rule.on_crash(
    r"NoneType|expected Tensor as element|must be real number, not|\w*Image\w*' (?:object|has)",
    confirms=faults.SampleCannotBeCollated,
)
def in_later_sample(crash: Evidence, ctx: Context) -> None:
    if loaders.is_in_default_collate(crash):
        found = re.search(r"NoneType|(?<=but got )[\w.]+|(?<=number, not )\w+", crash.message)
        _explain(crash, ctx, found[0] if found else None, "some samples")


def _explain(crash: Evidence, ctx: Context, kind: str | None, whose: str = "a sample") -> None:
    what = "`None`" if kind == "NoneType" else f"a `{kind}`" if kind else "a value"
    message = f"{what} in {whose} cannot be batched"
    if kind and kind.startswith("PIL."):
        message = f"a PIL image in {whose} cannot be batched: convert it with `ToTensor`"
    elif kind != "NoneType":
        message += ": return tensors, arrays of numbers, numbers or strings, alike in every sample"
    epoch = loaders.epoch_at_crash(crash, ctx)
    returns = {returned.site for returned in epoch.returns} if epoch else set()
    if epoch and kind == "NoneType":
        getters = {each.function.site for each in epoch.returns}
        ends = {end.site for getter in getters for end in syntax.open_ends(getter)}
        returns = ends.union(filter(fixes.marks_a_skip, returns)) or returns
    if epoch is None or len(returns) != 1:
        return loaders.report_on_loader(crash, ctx, message)
    return ctx.report(
        loaders.first_line(returns.pop()), message, because=[loaders.reading_note(epoch)]
    )
