"""Words for a process that died without a traceback, from its exit status or a shell's report."""

from __future__ import annotations

import re
import signal
import sys
from collections.abc import Sequence

from torchpit.evidence.crashes.model import Crash

_FIND_THE_LINE = "Run it again with PYTHONFAULTHANDLER=1 to see the line of Python."
_SEGFAULT = (
    "a segmentation fault: native code used memory that is not its own. Usual causes are an "
    "extension built for another torch or CUDA, and two libraries that clash."
)
_ILLEGAL = "an illegal instruction: a library was built for a newer or another processor."
_CAUSES = {
    "SIGSEGV": _SEGFAULT,
    "SIGILL": _ILLEGAL,
    "SIGBUS": "a bus error: most often shared memory (/dev/shm) is full, or a mapped file shrank.",
    "SIGFPE": "an arithmetic fault in native code, such as an integer division by zero.",
    "SIGABRT": "an abort: native code gave up, and the lines before this may say why.",
    "SIGKILL": "SIGKILL. Unless someone sent it, memory ran out or the job hit a limit: see "
    "`dmesg`, or `sacct` under Slurm. A smaller batch and fewer DataLoader workers need less.",
    "SIGXCPU": "SIGXCPU: it reached its limit of processor time (`ulimit -t`).",
}
_FROM_OUTSIDE = ("SIGKILL", "SIGXCPU")
_WINDOWS_STATUSES = {
    0xC0000005: "SIGSEGV",  # access violation
    0xC000001D: "SIGILL",
    0xC0000094: "SIGFPE",
    0xC0000409: "SIGABRT",  # as the C runtime aborts
}
_REPORTS = {
    "segmentation fault": "SIGSEGV",
    "illegal (?:hardware )?instruction": "SIGILL",
    "bus error": "SIGBUS",
    "killed": "SIGKILL",
}


def death_note(status: int, crashes: Sequence[Crash]) -> str | None:
    """None for an ordinary end, which includes Ctrl+C and `kill`."""
    name = _signal_in(status) or (_reported_in(crashes) if status else None)
    if name not in _CAUSES:
        return None
    who = "the command" if _signal_in(status) else "a process of the command"
    note = f"{who} died of {_CAUSES[name]}"
    if name in _FROM_OUTSIDE:
        return note
    dumps = (crash for crash in reversed(crashes) if crash.message.startswith("Fatal Python"))
    frame = next((crash.user_frame for crash in dumps), None)
    return f"{note} " + (f"It was at {frame.path}:{frame.line}." if frame else _FIND_THE_LINE)


def _signal_in(status: int) -> str | None:
    if sys.platform == "win32":
        return _WINDOWS_STATUSES.get(status)
    return next((each.name for each in signal.Signals if each == -status), None)


def _reported_in(crashes: Sequence[Crash]) -> str | None:
    """By the shell that runs a launcher script."""
    reports = (crash.message for crash in reversed(crashes) if not crash.exception)
    names = (
        name
        for report in reports
        for words, name in _REPORTS.items()
        if re.match(rf"(?i){words}\b", report)
    )
    return next(names, None)
