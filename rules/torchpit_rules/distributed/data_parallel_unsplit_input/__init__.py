from __future__ import annotations

from torchpit.query import events, wording
from torchpit.rulekit import Context, Rule, Severity

rule = Rule("data-parallel-unsplit-input", severity=Severity.WARNING)


@rule.on(events.UnsplitArgument)
def in_source(unsplit: events.UnsplitArgument, ctx: Context) -> None:
    site = unsplit.argument
    size = wording.shown_size(unsplit.length)
    elements = f"all {size} elements" if isinstance(size, int) else "every element"
    message = (
        f"`DataParallel` does not split {f'`{site.brief}`' if site else 'an argument'} with the "
        f"batch: on several GPUs each replica gets {elements}"
    )
    if unsplit.holds_tensors:
        message += ", each tensor cut along its first dimension"
    else:
        message += ", but only its share of the tensors"
    ctx.report(site or unsplit.site, message)
