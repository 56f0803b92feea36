"""Runs the interpreter on a file, if the file can have anything to do with PyTorch."""

from __future__ import annotations

import gc
import re
import sys
import traceback
from collections.abc import Callable

from torchpit.domain.observations import Observations
from torchpit.domain.runs import Run
from torchpit.interpreter.budget import Cancelled
from torchpit.interpreter.entries import interpret
from torchpit.source.files import SourceFile
from torchpit.source.snapshot import Snapshot
from torchpit.trace.timeline import Trace

_IMPORTED = re.compile(r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+import|import[ \t]+([\w., \t]+))", re.M)
_RECURSION_LIMIT = 4000  # each call that the interpreter follows costs it some twenty frames
_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000  # a run frees almost nothing until it ends


def empty_trace(file: SourceFile) -> Trace:
    return Trace(Run(file, (file,), [], Observations(), frozenset(), frozenset()))


def _may_use_torch(file: SourceFile) -> bool:
    if "torch" in file.text:
        return True
    names = (name for match in _IMPORTED.findall(file.text) for name in "".join(match).split(","))
    packages = {name.strip().partition(" ")[0].partition(".")[0] for name in names}
    return not packages <= sys.stdlib_module_names


def trace_of(
    snapshot: Snapshot, file: SourceFile, should_stop: Callable[[], bool], failures: list[str]
) -> Trace:
    """Raises `Cancelled`. A bug of ours is added to `failures`, and costs only this file."""
    if should_stop():
        raise Cancelled
    if not _may_use_torch(file):
        return empty_trace(file)
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    try:
        return Trace(interpret(snapshot, file, should_stop))
    except Cancelled:
        raise
    except Exception:
        failures.append(f"analysing {file.path} failed:\n{traceback.format_exc()}")
        return empty_trace(file)
