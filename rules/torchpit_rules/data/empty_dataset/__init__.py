from __future__ import annotations

from torchpit.query import events, values
from torchpit.rulekit import Context, Evidence, Rule, Severity, note

rule = Rule("empty-dataset", severity=Severity.ERROR)


@rule.on_crash(r"num_samples should be a positive inte(?:ger|geral) value, but got num_samples=0\b")
def without_samples(crash: Evidence, ctx: Context) -> None:
    message = "the dataset has no samples: check its path, and whatever filters or splits it"
    datasets = [made.options.dataset for made in ctx.at_crash(events.LoaderMade)]
    calls = {d.made_by.site: d for d in datasets if isinstance(d, values.Instance) and d.made_by}
    if len(calls) != 1 or crash.span is None:
        return ctx.report(crash.span, message)
    because = [note(crash.span, "shuffling needs at least one sample")]
    return ctx.report(next(iter(calls)), message, because=because)


@rule.on_crash(
    r"Found (?:0 (?:files|images) in subfolders|no valid file for the classes)"
    r"|Couldn't find any class folder in"
)
def without_images(crash: Evidence, ctx: Context) -> None:
    message = "the folder has no images where they are expected: one subfolder for each class"
    ctx.report(crash.span, message)
