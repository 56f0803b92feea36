from __future__ import annotations

from torchpit.rulekit import Context, Evidence, Rank, Rule, Severity
from torchpit_rules.data import loaders

rule = Rule("debugger-worker-interrupt", severity=Severity.ERROR)


_ADVICE = "stop it from attaching to subprocesses, or use `num_workers=0` while debugging"
_WAITING = {"_shutdown_workers", "_try_get_data", "_try_get_batch", "_get_batch", "_worker_loop"}


def _is_debugged(crash: Evidence) -> bool:
    return loaders.passes_through(crash, r"pydev|debugpy|ptvsd")


@rule.on_crash(r"^$")
def interrupted(crash: Evidence, ctx: Context) -> None:
    functions = {frame.function for frame in crash.crash.call_chain}
    if crash.crash.exception != "KeyboardInterrupt" or not loaders.is_in_loader(crash):
        return
    if _is_debugged(crash) and functions & (_WAITING | {"_Popen"}):
        message = f"the debugger interrupted the loader's workers: {_ADVICE}"
        loaders.report_on_loader(crash, ctx, message, has_fix=True)
    # A plain Ctrl-C finds the loader waiting for a batch, not for its workers to end.
    elif {"_shutdown_workers", "join"} <= functions and "__del__" not in functions:
        message = f"the loader's workers did not end, as happens under a debugger: {_ADVICE}"
        loaders.report_on_loader(crash, ctx, message, has_fix=True)


@rule.on_crash(
    r"DataLoader worker \(pid.*(?:exited unexpectedly$|killed by signal: (?:Term|Interrupt))",
    rank=Rank.GENERAL,
)
def killed(crash: Evidence, ctx: Context) -> None:
    if _is_debugged(crash):
        message = f"a worker ended under the debugger: {_ADVICE}"
        loaders.report_on_loader(crash, ctx, message, has_fix=True)
