from __future__ import annotations

import re

from torchpit.rulekit import Context, Evidence, Rule, Severity

rule = Rule("parameter-reassigned", severity=Severity.ERROR)

_REFUSED = r"cannot assign '[\w.]*Tensor' (as|object to) parameter '([\w.]+)'"


@rule.on_crash(_REFUSED)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    found = re.search(_REFUSED, crash.texts[0])
    if found is None:
        return
    advice = "keep the result in a local variable, or `copy_` it in under `torch.no_grad()`"
    if found[1] != "as":
        advice = "wrap it in `nn.Parameter`, or register it as a buffer"
    ctx.report(crash.span, f"the parameter `{found[2]}` is given a plain tensor: {advice}")
