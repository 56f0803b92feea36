"""Analyses entry files in other processes."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from torchpit.check.outcomes import outcome_of
from torchpit.check.serialization import encode
from torchpit.check.tasks import Group, tasks_of
from torchpit.check.tracing import TraceCache, Tracer, preload
from torchpit.edits.fixes import FixesUnavailable
from torchpit.evidence.environment.libraries import Libraries
from torchpit.evidence.environment.versions import TorchRange
from torchpit.facts.conditions import forget_verdicts
from torchpit.project.savers import MOST_SAVERS
from torchpit.rulekit.catalogue import rule_named
from torchpit.source.files import UnreadableSource
from torchpit.source.modules import Question
from torchpit.source.revisions import disown_revisions
from torchpit.source.snapshot import Buffer, Snapshot

# A fork starts with the tables loaded. On macOS it is not safe, and Windows has none.
START_METHOD = "fork" if sys.platform == "linux" else "spawn"
# In objects. Reference counts free nearly all of a run, so a collection mostly walks live trees.
_GROWTH_BETWEEN_COLLECTIONS = 300_000


class Assignment(NamedTuple):
    roots: tuple[Path, ...]
    buffers: dict[Path, Buffer]
    rules: list[str]
    torch: TorchRange
    arguments: tuple[str, ...] = ()
    libraries: Libraries = Libraries()


_assignment: Assignment  # in a worker
_savers: TraceCache  # of its latest group, so that those of its last need never be freed
_exists: dict[Question, bool] = {}  # for all of its snapshots


def records_of(
    groups: Sequence[Group], assignment: Assignment, count: int
) -> Iterator[tuple[Path, bytes]]:
    """As they are done. It leaves out what no worker could do, which the caller then does."""
    if START_METHOD == "fork":
        preload()
    context, others = multiprocessing.get_context(START_METHOD), multiprocessing.active_children()
    with suppress(BrokenProcessPool, OSError, NotImplementedError):  # some sandboxes allow no pool
        pool = ProcessPoolExecutor(count, context, _start, (assignment,))
        try:
            tasks = ([[file.path for file in g] for g in task] for task in tasks_of(groups, count))
            for done in as_completed([pool.submit(_records_of, task) for task in tasks]):
                yield from done.result()
        finally:
            for worker in set(multiprocessing.active_children()).difference(others):
                worker.kill()  # freeing its trees, or ending its task, would only take time
            pool.shutdown(cancel_futures=True)


def _start(assignment: Assignment) -> None:
    global _assignment
    _assignment = assignment
    disown_revisions()
    gc.disable()  # all that a task makes lives until it ends
    gc.freeze()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if (parent := multiprocessing.parent_process()) is not None:
        parent.join()
        os._exit(1)


def _records_of(groups: list[list[Path]]) -> list[tuple[Path, bytes]]:
    global _savers
    records = []
    for group in groups:
        _savers = TraceCache(MOST_SAVERS)
        forget_verdicts()
        # Not between its files, as the savers' traces are alive then, and are most of the objects.
        if gc.get_count()[0] > _GROWTH_BETWEEN_COLLECTIONS:
            gc.collect()
        records += [(path, record) for path in group if (record := _record_of(path, _savers))]
    return records


def _record_of(path: Path, savers: TraceCache | None = None) -> bytes | None:
    forget_verdicts()
    # A snapshot of its own, as one that lasted would hold every tree of the project.
    snapshot = Snapshot(_assignment.roots, _assignment.buffers)
    snapshot.exists = _exists
    rules = [rule_named(name) for name in _assignment.rules]
    try:
        file = snapshot.read(path)
        tracer = Tracer(snapshot, arguments_of=lambda _: _assignment.arguments)
        tracer.savers = savers or tracer.savers
        return encode(outcome_of(file, tracer, rules, _assignment.torch, _assignment.libraries))
    except (UnreadableSource, FixesUnavailable):
        return None
