from __future__ import annotations

import re

from torchpit.rulekit import Context, Evidence, Rank, Rule, Severity

rule = Rule("device-side-assert", severity=Severity.ERROR)

_FAILURES = {
    "device-side assert triggered": "a CUDA kernel failed an assertion, often on a label or index",
    "illegal memory access": "a CUDA kernel used memory that is not its own",
    "misaligned address": "a CUDA kernel used a misaligned address",
    "illegal instruction was": "a CUDA kernel ran an illegal instruction",
    "unspecified launch failure": "a CUDA kernel crashed",
}
_ASSERTION = r"thread: \[[\d, ]+\] Assertion .(.*). failed"


@rule.on_crash(
    rf"(?i:cuda|hip).{{0,60}}(?:{'|'.join(_FAILURES)})|{_ASSERTION}",
    rank=Rank.GENERAL,
    rerun_with={"CUDA_LAUNCH_BLOCKING": "1"},
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    if crash.is_another_frameworks:
        return
    text = " ".join(crash.texts)
    failure = next((said for words, said in _FAILURES.items() if words in text), "")
    for line in crash.crash.assertions[:1] or crash.texts[:1]:
        if asserted := re.search(_ASSERTION, line):
            failure = f"a CUDA kernel failed the assertion `{asserted[1][:150].replace('`', '')}`"
    ctx.report(
        crash.span,
        f"{failure}; it may have been started by an earlier line, so run again on the CPU or with "
        "`CUDA_LAUNCH_BLOCKING=1`",
    )
