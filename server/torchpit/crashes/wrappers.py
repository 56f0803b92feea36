"""Unwraps errors that another process or thread raised again."""

from __future__ import annotations

from dataclasses import replace

from torchpit.crashes.model import Crash
from torchpit.crashes.tracebacks import Printed

_MOST_WRAPPERS = 8


def unwrapped(printed: list[Printed]) -> list[Crash]:
    """One process's crashes in order, with anomaly mode's warnings left out."""
    crashes: list[Crash] = []
    wrappers: list[Crash] = []  # around the chain of errors that is being read
    is_open = False  # the last wrapper has not got its error yet
    for entry in printed:
        crash = entry.crash
        if entry.is_forward_call:
            continue
        if crash.is_warning or crash.assertions:
            crashes.append(crash)
            continue
        if not is_open and not crash.follows:
            wrappers = []
        is_open = entry.wraps_next
        if is_open:
            wrappers = [*wrappers[-_MOST_WRAPPERS:], crash]
        elif crashes and _is_raised_again_by_pool(crashes[-1], crash, wrappers):
            inner = crashes[-1]
            crashes[-1] = replace(inner, outer_frames=crash.frames + inner.outer_frames)
            wrappers = []
        else:
            if crash.follows and crashes:
                crashes[-1] = replace(crashes[-1], is_handled=True)
            crashes.append(_inside(wrappers, crash))
    if is_open:  # the output ends before the inner traceback
        crashes.append(_inside(wrappers[:-1], wrappers[-1]))
    return crashes


def _is_raised_again_by_pool(inner: Crash, outer: Crash, wrappers: list[Crash]) -> bool:
    is_remote = any(wrapper.exception.endswith("RemoteTraceback") for wrapper in wrappers)
    return is_remote and outer.follows == "cause" and outer.exception == inner.exception


def _inside(wrappers: list[Crash], crash: Crash) -> Crash:
    if not wrappers:
        return crash
    if not crash.message and not crash.exception:  # cut off: the wrapper says all that is known
        crash = replace(crash, exception=wrappers[-1].exception, message=wrappers[-1].message)
    lines = [f"{each.exception}: {' '.join(each.message.split())}" for each in wrappers]
    return replace(
        crash,
        wrapper="\n".join(line.strip() for line in lines),
        outer_frames=(*(f for wrapper in wrappers for f in wrapper.frames), *crash.outer_frames),
        follows=crash.follows or wrappers[0].follows,
    )
