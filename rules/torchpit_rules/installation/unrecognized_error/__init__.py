from __future__ import annotations

import re

from torchpit.query import events
from torchpit.rulekit import Context, Evidence, Failure, Rank, Rule, Severity, note

rule = Rule("unrecognized-error", severity=Severity.ERROR)

_LONGEST_QUOTE = 200
_NO_FAULT = ("KeyboardInterrupt", "SystemExit", "GeneratorExit", "bdb.BdbQuit")
# Torch's C++ code leaves no frame, and raises these.
_FROM_KERNELS = ("RuntimeError", "NotImplementedError")


@rule.on_crash(r"", rank=Rank.ANY_ERROR)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    error = crash.crash
    if error.is_warning or error.exception in ("", *_NO_FAULT) or crash.is_another_frameworks:
        return
    if not _is_raised_by_torch(crash, ctx):
        return
    headline = error.message.partition("\n")[0].replace("`", "'").rstrip(". ")
    if len(headline) > _LONGEST_QUOTE:
        headline = f"{headline[:_LONGEST_QUOTE]}…"
    message = f"`{error.exception.rpartition('.')[2]}`" + (f": {headline}" if headline else "")
    if crash.forward_span and crash.span:
        because = [note(crash.span, "the backward pass fails here")]
        ctx.report(crash.forward_span, message, because=because)
    else:
        ctx.report(crash.span, message)


def _is_raised_by_torch(crash: Evidence, ctx: Context) -> bool:
    error = crash.crash
    if error.exception.startswith(("torch.", "c10::")) or "torch" in crash.packages_below:
        return True
    code = (error.frames[-1].code or "") if error.frames else ""
    if re.match(r"(raise|assert)\b", code) and "torchvision" not in crash.packages_below:
        return False
    if "torchvision" in crash.packages_below or re.search(
        r"\btorch\.|^CUDA error: ", error.message
    ):
        return True
    calls_torch = bool(re.search(r"\btorch\.[\w.]+\(", code)) or any(
        use.form == "call" and crash.may_be_at(use.site)
        for use in ctx.trace.events(events.NameUsed)
    )
    is_near_torch = calls_torch or "torch" in crash.packages
    if re.search(r"\b[Tt]ensors?\b", error.message):
        return is_near_torch or bool(ctx.trace.events(events.NameUsed))
    if error.exception == "TypeError":  # as torch's argument parser words it
        return calls_torch and bool(re.match(r"\w+\(\):", error.message))
    return is_near_torch and error.exception in _FROM_KERNELS


@rule.on_failed_probe(Rank.ANY_ERROR)
def in_probe(failure: Failure) -> str:
    if failure.kind == "timeout":
        return "a network file system can be this slow: try again"
    if failure.detail == "SIGKILL":
        return "the system ended it, which it does when memory runs out: check the job's limit"
    return "if what it printed names no cause, install torch in a new environment"
