"""Relates the errors of one process: those that wrap another, and those chained to another."""

from __future__ import annotations

from dataclasses import replace

from torchpit.evidence.crashes.model import Crash, Frame
from torchpit.evidence.crashes.tracebacks import Printed

_MOST_WRAPPERS = 8


def unwrapped(printed: list[Printed]) -> list[Crash]:
    """The crashes in order, each in place of the errors that wrap it."""
    warnings = [entry.crash for entry in printed if entry.crash.is_warning]
    assertions = [entry.crash for entry in printed if entry.crash.assertions]
    errors: list[Crash] = []
    wrappers: list[Crash] = []  # around the chain of errors that is being read
    is_open = False  # the last wrapper has not got its error yet
    for entry in printed:
        crash = entry.crash
        if crash.is_warning or crash.assertions:
            continue
        if is_open and not _can_wrap(wrappers[-1], crash):
            _add_wrapper_alone(errors, wrappers)
            is_open = False
        if not is_open and not crash.follows:
            wrappers = []
        is_open = entry.wraps_next
        if is_open:
            wrappers = [*wrappers[-_MOST_WRAPPERS:], crash]
        elif errors and _is_raised_again_by_pool(errors[-1], crash, wrappers):
            errors[-1] = replace(errors[-1], outer_frames=crash.frames + errors[-1].outer_frames)
            wrappers = []
        else:
            _add(errors, _inside(wrappers, crash))
    if is_open:
        _add_wrapper_alone(errors, wrappers)
    return warnings + assertions + errors


def _can_wrap(wrapper: Crash, crash: Crash) -> bool:
    """False if the inner traceback is missing, and the next error is another rank's or run's."""
    return not (wrapper.frames and crash.frames and _same_call(wrapper.frames[0], crash.frames[0]))


def _same_call(one: Frame, other: Frame) -> bool:
    return (one.path, one.line) == (other.path, other.line)


def _add_wrapper_alone(errors: list[Crash], wrappers: list[Crash]) -> None:
    """For output in which no inner traceback follows the wrapper."""
    *outer, last = wrappers
    if errors and not last.frames and errors[-1].exception == last.exception:
        errors[-1] = _inside(wrappers, errors[-1])  # a paste with the inner part first
    else:
        _add(errors, _inside(outer, last))


def _add(errors: list[Crash], crash: Crash) -> None:
    if crash.follows and errors:
        handled = errors.pop()
        if handled.exception.endswith("queue.Empty"):  # how a DataLoader waits, not a fault
            crash = replace(crash, follows=handled.follows)
        else:
            callers = handled.outer_frames if handled.failing_frame else _callers(handled, crash)
            errors.append(replace(handled, is_handled=True, outer_frames=callers))
    errors.append(crash)


def _callers(handled: Crash, next_error: Crash) -> tuple[Frame, ...]:
    """A handled error's frames start where it was caught. The next error shows the way there."""
    for depth, frame in enumerate(next_error.call_chain):
        for catcher in handled.frames[:1]:
            if (frame.path, frame.function) == (catcher.path, catcher.function):
                return next_error.call_chain[:depth]
    return handled.outer_frames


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
