from __future__ import annotations

from torchpit.rulekit import Context, Evidence, Rule, Severity
from torchpit_rules.data import loaders

rule = Rule("too-many-open-files", severity=Severity.ERROR)


@rule.on_crash(r"received \d+ items of ancdata|Too many open files")
def in_traceback(crash: Evidence, ctx: Context) -> None:
    is_named = "</torch_" in crash.message or "with the workers" in " ".join(crash.message.split())
    is_sharing = loaders.passes_through(crash, r"torch/multiprocessing/")
    is_pasted = "ancdata" in crash.message and not crash.crash.frames
    if is_named or is_sharing or is_pasted or loaders.is_in_loader(crash):
        message = (
            "the process ran out of file descriptors, and each tensor kept from a worker holds "
            "one: `clone()` what you keep, or raise `ulimit -n`"
        )
        ctx.report(crash.span, message)
