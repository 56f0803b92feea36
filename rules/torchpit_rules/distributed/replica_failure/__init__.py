from __future__ import annotations

import re

from torchpit.rulekit import Context, Evidence, Rank, Rule, Severity

rule = Rule("replica-failure", severity=Severity.ERROR)


@rule.on_crash(r"", rank=Rank.LAST_RESORT)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    text = f"{crash.crash.wrapper} {crash.message}"
    found = re.search(r"Caught (\w+) in replica (\d+) on device (\d+)", text)
    if found is None:
        return
    error, replica, device = found.groups()
    message = f"`{error}` in `DataParallel`'s replica {replica}, on device {device}: "
    if error == "StopIteration":
        message += "`parameters()` is empty in a replica, so take the device or dtype from an input"
    elif replica != "0":
        message += "replica 0 passed, so look for a fixed device or a fixed batch size"
    else:
        message += "run on one GPU to see whether splitting the batch is the cause"
    ctx.report(crash.span, message)
