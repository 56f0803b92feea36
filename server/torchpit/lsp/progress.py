"""A progress bar in the editor, which the user can cancel."""

from __future__ import annotations

from contextlib import suppress
from uuid import uuid4

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer


class Progress:
    """Shows nothing until `begin` has succeeded."""

    def __init__(self, server: LanguageServer, can_show: bool) -> None:
        self._can_show = can_show
        self._progress = server.work_done_progress
        self._token = uuid4().hex

    async def begin(self, title: str) -> None:
        if not self._can_show:
            return
        with suppress(JsonRpcException):
            await self._progress.create_async(self._token)
            start = types.WorkDoneProgressBegin(title=title, cancellable=True, percentage=0)
            self._progress.begin(self._token, start)

    @property
    def is_cancelled(self) -> bool:
        return self._is_shown and self._progress.tokens[self._token].cancelled()

    def report(self, done: int, total: int) -> None:
        if self._is_shown:
            message, percentage = f"{done} of {total} files", 100 * done // total
            report = types.WorkDoneProgressReport(message=message, percentage=percentage)
            self._progress.report(self._token, report)

    def end(self) -> None:
        if self._is_shown:
            self._progress.end(self._token, types.WorkDoneProgressEnd())
            self._progress.tokens.pop(self._token, None)  # pygls 2 keeps it

    @property
    def _is_shown(self) -> bool:
        return self._token in self._progress.tokens
