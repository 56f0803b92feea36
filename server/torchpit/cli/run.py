"""`torchpit run`: runs a command, explains its crashes, and shows them in the open editors."""

from __future__ import annotations

import os
import shlex
import signal
import sys
import threading
import uuid
from argparse import Namespace
from pathlib import Path

from torchpit.analysis.analyzer import explain
from torchpit.analysis.settings import Settings
from torchpit.cli.child import Child
from torchpit.cli.choices import settings_at
from torchpit.cli.console import BadInput, Console
from torchpit.cli.reporting import Output
from torchpit.crashes.decoding import LineDecoder
from torchpit.crashes.handover import Parcel, hand_over
from torchpit.crashes.live import LiveReader
from torchpit.crashes.model import Crash, Execution
from torchpit.source.snapshot import Snapshot

_POLL_SECONDS = 0.15
_MOST_CRASHES = 100
_NOT_FOUND, _CANNOT_RUN = 127, 126  # as a shell says it


class _Output:
    """Collects the crashes in what the child's relays, each a thread, pass on."""

    def __init__(self, execution: Execution) -> None:
        self._lock = threading.Lock()
        self._streams = {stream: (LineDecoder(), LiveReader(execution)) for stream in (1, 2)}
        self._news: list[Crash] = []
        self._quiet_polls = 0

    def receive(self, stream: int, data: bytes) -> None:
        decoder, reader = self._streams[stream]
        with self._lock:
            self._news += reader.feed(decoder.decode(data))
            self._quiet_polls = 0

    def take_news(self, *, has_ended: bool) -> list[Crash]:
        with self._lock:
            self._quiet_polls += 1
            for decoder, reader in self._streams.values():
                if has_ended:
                    self._news += reader.feed(decoder.finish()) + reader.finish()
                elif self._quiet_polls == 2:
                    self._news += reader.preview()
            news, self._news = self._news, []
        return news


def run(arguments: Namespace, out: Console, err: Console) -> int:
    command = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not command:
        raise BadInput("give the command to run, as in: torchpit run -- python train.py")
    settings = settings_at(Path.cwd())  # a mistake in them must not wait for the end of a long run
    execution = Execution(uuid.uuid4().hex, shlex.join(command), os.getcwd())
    output = _Output(execution)
    try:
        child = Child(command, output.receive)
    except OSError as error:
        err.tell("error", f"cannot run {command[0]}: {error.strerror}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN

    crashes: list[Crash] = []
    status, trouble = None, None
    while status is None:
        status = child.wait(_POLL_SECONDS)
        news = output.take_news(has_ended=status is not None)
        crashes = [*crashes, *news][-_MOST_CRASHES:]
        try:
            if news or status == 0:
                hand_over(Parcel(execution, news, has_succeeded=status == 0))
        except (OSError, RuntimeError) as error:
            trouble = error
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if crashes:
        _explain(crashes, settings, err)
        if trouble:
            err.tell("warning", f"open editors were not told: {trouble}")
    return _passed_on(status)


def _explain(crashes: list[Crash], settings: Settings, err: Console) -> None:
    snapshot = Snapshot([Path.cwd()], path_mappings=settings.path_mappings)
    report = explain(snapshot, list(dict.fromkeys(crashes)), settings)
    if report.findings or report.failures:
        err.line()
        Output(err, err, "this run").show(report, snapshot)


def _passed_on(status: int) -> int:
    """A shell stops a loop at Ctrl-C only if the command died of that signal."""
    if status == -signal.SIGINT and sys.platform != "win32":
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        os.kill(os.getpid(), signal.SIGINT)
    return status if status >= 0 else 128 - status
