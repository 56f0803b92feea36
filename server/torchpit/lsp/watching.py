"""Brings in the crashes that no client sends: from `torchpit run`, and from log files."""

from __future__ import annotations

import asyncio
from pathlib import Path

from torchpit.crashes.following import LogFollower
from torchpit.crashes.handover import Inbox, Parcel
from torchpit.lsp.documents import Documents
from torchpit.lsp.scheduler import Scheduler

_INBOX_SECONDS = 0.2
_LOG_SECONDS = 0.7


class Watcher:
    """Polls: file events need a client that sends them, and miss writes from other machines."""

    def __init__(self, documents: Documents, scheduler: Scheduler) -> None:
        self._documents, self._scheduler = documents, scheduler
        self._inbox = Inbox()
        self._tasks = [
            asyncio.ensure_future(job) for job in (self._read_inbox(), self._read_logs())
        ]

    def stop(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _read_inbox(self) -> None:
        while True:
            await asyncio.sleep(_INBOX_SECONDS)
            for parcel in filter(self._is_ours, await asyncio.to_thread(self._inbox.collect)):
                if parcel.has_succeeded:
                    self._scheduler.forget_earlier_runs(parcel.execution)
                self._scheduler.add_crashes(list(parcel.crashes))

    def _is_ours(self, parcel: Parcel) -> bool:
        """Whether it ran in the workspace, or ran the workspace's code. Success is always news."""
        printed = [
            frame.path
            for crash in parcel.crashes
            for frame in crash.call_chain
            if frame.is_user_code
        ]
        folders = self._documents.roots or [path.parent for path in self._documents.open]
        roots = {*folders, *(folder.resolve() for folder in folders)}
        paths = [Path(parcel.execution.cwd or "", path) for path in ("", *printed)]
        is_inside = any(path.is_relative_to(root) for path in paths for root in roots)
        return is_inside or not parcel.crashes

    async def _read_logs(self) -> None:
        follower = LogFollower()
        while True:
            if patterns := self._scheduler.settings.log_files:
                self._scheduler.add_crashes(await asyncio.to_thread(follower.poll, patterns))
            await asyncio.sleep(_LOG_SECONDS)
