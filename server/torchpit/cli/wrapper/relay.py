"""Copies what the command prints to the stream that it would have printed to."""

from __future__ import annotations

import errno
import os
import secrets
import select
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

_BLOCK = 1 << 16
_COPIER = f"""\
import os, sys
while data := os.read(0, {_BLOCK}):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()
"""


class Relay:
    """The command writes to `theirs`, and a thread reads that from `ours`.

    The end of the output cannot be waited for, since a process that the command leaves running
    holds `theirs` open. So we write a mark to `theirs`: what precedes it is all that was printed.
    """

    def __init__(self, stream: int, ends: tuple[int, int], listener: Callable[[bytes], None]):
        self.stream = stream
        self.ours, self.theirs = ends
        self.loss: OSError | None = None  # why some output could not be written
        self._listener = listener
        self._mark = secrets.token_hex(16).upper().encode()
        self._awaited: list[tuple[threading.Event, bool]] = []  # for each mark; whether it is last
        self._senders: list[threading.Thread] = []
        self._is_open = True

    def start(self) -> None:
        threading.Thread(target=self._copy, daemon=True).start()

    def flush(self, *, is_last: bool = False) -> threading.Event:
        """Set once all that was printed so far is passed on."""
        passed = threading.Event()
        self._awaited.append((passed, is_last))
        if self._is_open:  # the channel can be full, and then the mark must wait
            self._senders.append(threading.Thread(target=self._send_mark, daemon=True))
            self._senders[-1].start()
        else:
            passed.set()
        return passed

    def leave(self) -> None:
        """After the last flush. Processes that still run keep a reader, until they end."""
        for sender in self._senders:
            sender.join()
        os.close(self.theirs)
        if self._is_open and not self._has_ended():
            subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _COPIER],
                stdin=self.ours,
                stdout=self.stream,
                stderr=subprocess.DEVNULL,
                cwd=os.path.abspath(os.sep),
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            ).returncode = 0  # it is not ours to wait for

    def pass_on(self, data: bytes) -> None:
        _write_all(self.stream, data)

    def hang_up(self) -> None:
        os.close(self.ours)

    def _has_ended(self) -> bool:
        try:
            if not _is_ready(self.ours):
                return False
            data = os.read(self.ours, _BLOCK)
            self._deliver(data)
        except OSError:  # as a pseudo-terminal ends
            return True
        return not data

    def _send_mark(self) -> None:
        with suppress(OSError):
            _write_all(self.theirs, self._mark)

    def _copy(self) -> None:
        data = b""
        with suppress(OSError):
            while piece := os.read(self.ours, _BLOCK):
                data += piece
                while self._awaited and self._mark in data:
                    before, _, data = data.partition(self._mark)
                    self._deliver(before)
                    passed, is_last = self._awaited[0]
                    if is_last:
                        self._deliver(data)
                        passed.set()
                        return
                    self._awaited.pop(0)[0].set()
                if not self._awaited:
                    self._deliver(data)
                    data = b""
        # Our reader has left, and the command learns that at its next write, as it would have.
        self._is_open = False
        self.hang_up()
        for passed, _ in self._awaited:
            passed.set()

    def _deliver(self, data: bytes) -> None:
        try:
            self.pass_on(data)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            self.loss = error  # there may be room again later, and the job can finish without
        self._listener(data)


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:  # another program has made the stream non-blocking
            select.select([], [descriptor], [])


def _is_ready(ours: int) -> bool:
    """Whether a read would return at once, with output or with its end."""
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        with suppress(BrokenPipeError):
            return bool(_winapi.PeekNamedPipe(msvcrt.get_osfhandle(ours))[0])
        return True
    return bool(select.select([ours], [], [], 0)[0])
