"""Decides when the worker thread analyses, and drops what a newer revision has overtaken."""

from __future__ import annotations

import asyncio
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from torchpit.analysis.analyzer import Cancelled
from torchpit.analysis.settings import Settings, SettingsError
from torchpit.analysis.settings_file import settings_for
from torchpit.analysis.shapes import FileShapes
from torchpit.analysis.tracing import TraceCache, Tracer
from torchpit.analysis.versions import torch_version_of
from torchpit.crashes.model import Crash, Execution
from torchpit.lsp.documents import Documents
from torchpit.lsp.options import Options
from torchpit.lsp.review import Job, Review, review
from torchpit.lsp.tracking import TrackedCrash

T = TypeVar("T")

_TYPING_PAUSE_SECONDS = 0.1
_MOST_WAITING_CRASHES = 100


class Scheduler:
    """Runs on the event loop, which alone changes its state and calls `on_review`."""

    def __init__(self, documents: Documents, on_review: Callable[[Review], None]) -> None:
        self._documents = documents
        self._on_review = on_review
        self.settings = Settings()
        self.options = Options()
        self._worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="analysis")
        self._cache = TraceCache()  # only the worker touches it
        self._revision = 0
        self._task: asyncio.Task[None] | None = None
        self._latest: Review | None = None
        self._tracked: tuple[TrackedCrash, ...] = ()
        self._new_crashes: tuple[Crash, ...] = ()

    def refresh(self, *, is_typing: bool = False) -> None:
        self._overtake()
        delay = _TYPING_PAUSE_SECONDS if is_typing else 0
        self._task = asyncio.ensure_future(self._run(delay, self._revision))

    def add_crashes(self, crashes: list[Crash]) -> None:
        if crashes:
            waiting = (crash for crash in self._new_crashes if crash not in crashes)
            self._new_crashes = (*waiting, *dict.fromkeys(crashes))[-_MOST_WAITING_CRASHES:]
            self.refresh()

    def forget_crashes(self, matches: Callable[[Crash], bool] = lambda _: True) -> None:
        before = len(self._tracked), len(self._new_crashes)
        self._tracked = tuple(old for old in self._tracked if not matches(old.crash))
        self._new_crashes = tuple(crash for crash in self._new_crashes if not matches(crash))
        if before != (len(self._tracked), len(self._new_crashes)):
            self.refresh()

    def forget_earlier_runs(self, success: Execution) -> None:
        """Its own crashes stay: `python train.py | tee log` crashes with exit status 0."""
        self.forget_crashes(lambda c: c.execution is not None and success.repeats(c.execution))

    async def current(self) -> Review | None:
        """The review of the documents as they are now, once there is one."""
        while self._task and not self._task.done():
            await asyncio.wait([self._task])
        return self._latest

    async def shapes_in(self, current: Review, path: Path) -> FileShapes | None:
        """None if an edit comes first. It may trace other scripts, so it waits to be asked for."""
        if path not in current.shapes:
            shapes = await self.analyse(path, lambda tracer, _: FileShapes(tracer, path))
            if shapes is None or current is not self._latest:
                return None
            current.shapes[path] = shapes
        return current.shapes[path]

    async def analyse(self, path: Path, work: Callable[[Tracer, Settings], T]) -> T | None:
        """Runs `work` on the documents as they are now. None if an edit comes first."""
        revision = self._revision
        snapshot = self._documents.snapshot(self.settings.path_mappings)
        tracer = Tracer(snapshot, lambda: self._revision != revision, self._cache)
        with suppress(Cancelled):
            return await asyncio.wrap_future(self._worker.submit(work, tracer, self.settings))
        return None

    def in_background(self, work: Callable[[], None]) -> None:
        self._worker.submit(work)

    def stop(self) -> None:
        self._overtake()
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _reload_settings(self) -> str | None:
        """After a mistake in the file, the last good settings stay in force."""
        folders = self._documents.roots or [path.parent for path in self._documents.open]
        try:
            self.settings = settings_for(folders[0]) if folders else Settings()
        except SettingsError as error:
            return str(error)
        python = self.options.interpreter_for(folders[0]) if folders else None
        if python and not self.settings.torch_version:
            self.settings = replace(self.settings, torch_version=torch_version_of(python))
        return None

    def _overtake(self) -> None:
        self._revision += 1
        self._latest = None
        if self._task:
            self._task.cancel()

    async def _run(self, delay: float, revision: int) -> None:
        await asyncio.sleep(delay)
        mistake = self._reload_settings()
        snapshot, entries = (
            self._documents.snapshot(self.settings.path_mappings),
            tuple(self._documents.open),
        )
        job = Job(snapshot, entries, self.settings, self._tracked, self._new_crashes, self._cache)
        running = self._worker.submit(review, job, lambda: self._revision != revision)
        try:
            result = await asyncio.wrap_future(running)
        except Cancelled:
            return
        except Exception:
            # The crashes go too: kept, one of them might fail every later pass.
            result = Review(snapshot, troubles=[traceback.format_exc()])
        result.settings_mistake = mistake
        self._latest, self._tracked, self._new_crashes = result, result.tracked, ()
        self._on_review(result)
