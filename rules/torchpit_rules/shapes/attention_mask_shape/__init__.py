from __future__ import annotations

import re

from torchpit.rulekit import Context, Evidence, Rule, Severity

rule = Rule("attention-mask-shape", severity=Severity.ERROR)

_ADVICE = "if the input has the batch first, build the layer with `batch_first=True`"
_ATTENTION = (
    r"The shape of the [23]D attn_mask is torch\.Size\((\[[\d, ]*\])\), but should be \(([\d, ]*)\)"
)


@rule.on_crash(_ATTENTION)
def attention_mask(crash: Evidence, ctx: Context) -> None:
    if found := re.search(_ATTENTION, crash.texts[0]):
        ctx.report(
            crash.span, f"the mask is {found[1]}, but the input needs [{found[2]}]: {_ADVICE}"
        )


@rule.on_crash(r"[Ee]xpect(ed|ing) `?key_padd(ed|ing)_mask`?[. ]shape")
def padding_mask(crash: Evidence, ctx: Context) -> None:
    ctx.report(crash.span, f"the padding mask is not [batch, length] of the input: {_ADVICE}")
