"""Joins to an error the evidence that was printed apart from it."""

from __future__ import annotations

import re
from dataclasses import replace

from torchpit.evidence.crashes import native
from torchpit.evidence.crashes.model import Crash

_MOST_ATTACHMENTS = 20
_ON_GPU = re.compile(r"(?i)cuda|cublas|cudnn|device-side|nccl")
_BACKWARD = re.compile(r"backward|\bgrad\b")


def with_forward_calls(crashes: list[Crash], warnings: list[Crash]) -> list[Crash]:
    """Gives the frames of anomaly mode's warnings to the errors raised in a backward pass."""
    distinct = list(dict.fromkeys(warnings))[:_MOST_ATTACHMENTS]
    waiting = [index for index, crash in enumerate(crashes) if distinct and _is_in_backward(crash)]
    if not waiting:
        return [*crashes, *distinct]
    crashes = [*crashes]
    for warning in distinct:
        node = re.search(r"Error detected in (\w+?)(?:Backward\d*)?\.", warning.message)
        named = [index for index in waiting if node and node[1] in crashes[index].message]
        for index in (named or waiting)[:1]:
            crashes[index] = replace(crashes[index], forward_frames=warning.frames)
            waiting.remove(index)
    return crashes


def _is_in_backward(crash: Crash) -> bool:
    if crash.is_warning:
        return False
    if not crash.frames:
        return crash.exception == "RuntimeError"
    return any(_BACKWARD.search(f"{frame.function} {frame.code}") for frame in crash.frames)


def with_assertions(crashes: list[Crash]) -> list[Crash]:
    """A kernel prints its assertion before or after the error that it leads to."""
    lines: dict[str, str] = {}
    for line in (line for crash in crashes for line in crash.assertions):
        assertion = native.assertion_in(line)
        lines.setdefault(assertion.identity if assertion else line, line)
    if not lines:
        return crashes
    assertions = tuple(lines.values())[:_MOST_ATTACHMENTS]
    others = [
        replace(crash, assertions=assertions) if _may_follow_assertion(crash) else crash
        for crash in crashes
        if not crash.assertions
    ]
    if any(crash.assertions for crash in others):
        return others
    return [Crash("", "\n".join(assertions), (), assertions=assertions), *others]


def _may_follow_assertion(crash: Crash) -> bool:
    is_cut_off = not crash.exception and not crash.message
    return is_cut_off or (not crash.is_warning and _ON_GPU.search(crash.message) is not None)
