from __future__ import annotations

import re

from torchpit.rulekit import Context, Evidence, Rule, Severity

rule = Rule("sizes-not-divisible", severity=Severity.ERROR)

_REFUSED = (
    r"\b(embed_dim|in_channels|out_channels|num_channels)(?: \((\d+)\))? must be divisible by "
    r"(num_heads|groups|num_groups)\b(?: \((\d+)\))?"
)


@rule.on_crash(_REFUSED)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    found = re.search(_REFUSED, crash.texts[0])
    if found and "torch" in crash.packages_below:
        whole, parts = (f"`{found[i]}` {found[i + 1] or ''}".strip() for i in (1, 3))
        ctx.report(crash.span, f"{whole} cannot be split evenly by {parts}")
