from __future__ import annotations

import re

from torchpit.rulekit import Context, Evidence, Rank, Rule, Severity

rule = Rule("launcher-summary", severity=Severity.ERROR)

_NAME_OF_SIGNAL = {
    1: "SIGHUP",
    2: "SIGINT",
    4: "SIGILL",
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV",
    15: "SIGTERM",
}
_MEANING = {
    "SIGHUP": "the terminal was closed; run the job under `tmux` or `setsid`",
    "SIGINT": "it was interrupted",
    "SIGILL": "a library uses an instruction that this CPU lacks",
    "SIGABRT": "native code gave up, often after a time-out of NCCL; the reason is printed earlier",
    "SIGBUS": "shared memory (`/dev/shm`) has probably run out",
    "SIGKILL": "most often the system has run out of RAM",
    "SIGSEGV": "native code crashed; run with `PYTHONFAULTHANDLER=1` to see where",
    "SIGTERM": "a scheduler, a user or the launcher stopped it",
}
_READ_ITS_LOG = "its own error is earlier in its log, and `@record` on `main` brings it here"


@rule.on_crash(
    r"^[\w.]*(ChildFailedError|ProcessExitedException|SignalException):"
    r"|^process \d+ terminated with (signal|exit code)",
    rank=Rank.LAST_RESORT,
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    # The launcher stops the other ranks itself, so only the first failure says anything.
    text = crash.message.rpartition("Root Cause")[2]
    rank = re.search(r"\brank *: (\d+)|^process (\d+) terminated", text)
    who = f"rank {rank[1] or rank[2]}" if rank else "a process"
    code = re.search(r"exit ?code *:? (-?\d+)", text)
    signal = re.search(r"\bSIG[A-Z]+\b", text)
    received = re.search(r"got signal: (\d+)", text)
    number = int(received[1]) if received else -int(code[1]) if code else 0
    name = signal[0] if signal else _NAME_OF_SIGNAL.get(number)
    if name is not None:
        who = "the launcher" if received else who
        message = f"{who} was ended by {name}: {_MEANING.get(name, 'look at the end of its log')}"
    else:
        message = f"{who} {f'exited with status {code[1]}' if code else 'failed'}: {_READ_ITS_LOG}"
    ctx.report(crash.span, message)
