from __future__ import annotations

import re

from torchpit.rulekit import Context, Evidence, Rule, Severity

rule = Rule("not-a-module", severity=Severity.ERROR)

_REFUSED = r"([\w.]+) is not a Module subclass"


@rule.on_crash(_REFUSED)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    found = re.search(_REFUSED, crash.texts[0])
    kind = found[1].rpartition(".")[2] if found else "it"
    advice = "only layers can go in here"
    if kind in ("list", "tuple", "generator"):
        advice = "unpack it with `*`"
    elif found and found[1].startswith("torch.nn.modules."):
        advice = f"this is the class, so call it, as in `{kind}()`"
    ctx.report(crash.span, f"`{kind}` is not a layer: {advice}")
