"""`torchpit run`: runs a command, explains its crashes, and shows them in the open editors.

Once the command has started, nothing here may change its output or its exit status.
"""

from __future__ import annotations

import os
import shlex
import threading
import traceback
import uuid
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from torchpit.check.analyzer import explain
from torchpit.cli.choices import settings_at
from torchpit.cli.console import BadInput, Console
from torchpit.cli.deaths import death_note
from torchpit.cli.reporting import Output
from torchpit.cli.wrapper.child import Child, blocked, end_as, interrupt_on_signal
from torchpit.evidence.crashes.handover import Outbox
from torchpit.evidence.crashes.live import LiveReader
from torchpit.evidence.crashes.model import Crash, Execution
from torchpit.project.settings import Settings
from torchpit.source.decoding import LineDecoder
from torchpit.source.snapshot import Snapshot

_POLL_SECONDS = 0.15
_MOST_CRASHES = 100
_THREAD_STACK_BYTES = 16 * 2**20  # the default on macOS and musl is too small for deep analysis
_NOT_FOUND, _CANNOT_RUN = 127, 126  # as a shell says it


class _Run:
    """Collects the crashes in what the relays, each a thread, pass on, and tells the editors."""

    def __init__(self, command: Sequence[str], root: Path, settings: Settings) -> None:
        self._root, self._settings = root, settings
        execution = Execution(uuid.uuid4().hex, shlex.join(command), str(root))
        self._lock = threading.Lock()
        self._streams = {stream: (LineDecoder(), LiveReader(execution)) for stream in (1, 2)}
        self._news: list[Crash] = []
        self._quiet_polls = 0
        self._crashes: list[Crash] = []
        self._failure: str | None = None  # the traceback of a bug of ours
        self._trouble: OSError | None = None  # with the hand-over
        self._has_ended = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self.outbox = Outbox(execution, command)

    def start(self) -> None:
        threading.stack_size(_THREAD_STACK_BYTES)
        with blocked():
            self._watcher.start()

    def receive(self, stream: int, data: bytes) -> None:
        decoder, reader = self._streams[stream]
        with self._lock, self._contained():
            self._news += reader.feed(decoder.decode(data))
            self._quiet_polls = 0

    def finish(self, status: int, err: Console) -> None:
        self._has_ended.set()
        self._watcher.join()
        with self._contained():
            try:
                os.getcwd()
            except OSError:  # the command has removed it, and paths are shown relative to it
                os.chdir(self._root.anchor)
            self._hand_over(self._take_news(has_ended=True), has_succeeded=status == 0)
            if self._crashes:
                self._explain(err)
            if note := death_note(status, self._crashes):
                err.tell("note", note)
        if self._failure:
            err.tell("warning", "a bug in torchpit may have cost some findings:")
            err.lines(self._failure)
        self.outbox.wait_until_read()

    @contextmanager
    def _contained(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._failure = self._failure or traceback.format_exc()

    def _watch(self) -> None:
        while not self._has_ended.wait(_POLL_SECONDS):
            with self._contained():
                self._hand_over(self._take_news(has_ended=False))
                self.outbox.take_back_expired()

    def _take_news(self, *, has_ended: bool) -> list[Crash]:
        with self._lock:
            self._quiet_polls += 1
            for decoder, reader in self._streams.values():
                if has_ended:
                    self._news += reader.feed(decoder.finish()) + reader.finish()
                elif self._quiet_polls == 2:
                    self._news += reader.preview()
            news, self._news = self._news[-_MOST_CRASHES:], []
        if news:
            self._crashes = list(dict.fromkeys([*self._crashes, *news]))[-_MOST_CRASHES:]
        return news

    def _hand_over(self, news: list[Crash], has_succeeded: bool = False) -> None:
        try:
            if (news or has_succeeded) and self.outbox.has_readers():
                self.outbox.send(self._explained(news), has_succeeded)
        except OSError as error:
            self._trouble = error

    def _explained(self, news: list[Crash]) -> list[Crash]:
        """Any other error may hold a secret, and an editor would not show it."""
        if not news:
            return []
        warnings = [crash for crash in news if crash.is_warning]  # an error's rule may read them
        output = self._crashes if news != warnings else []  # tells causes from consequences
        report = explain(self._snapshot(), output, self._settings, earlier=warnings)
        explained = {finding.crash for finding in report.findings}
        return [crash for crash in news if crash in explained]

    def _snapshot(self) -> Snapshot:
        return Snapshot([self._root], path_mappings=self._settings.path_mappings)

    def _explain(self, err: Console) -> None:
        snapshot = self._snapshot()
        report = explain(snapshot, self._crashes, self._settings)
        if report.findings or report.failures:
            err.line()
            Output(err, err, "this run").show(report, snapshot)
            if self._trouble:
                err.tell("warning", f"open editors were not told: {self._trouble}")


def run(arguments: Namespace, out: Console, err: Console) -> int:
    command = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not command:
        raise BadInput("give the command to run, as in: torchpit run -- python train.py")
    settings = settings_at(Path.cwd())  # a mistake in them must not wait for the end of a long run
    this = _Run(command, Path.cwd(), settings)
    try:
        child = Child(command, this.receive)
    except OSError as error:
        err.tell("error", f"cannot run {command[0]}: {error.strerror}")
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
    this.start()
    status = child.wait()
    with suppress(KeyboardInterrupt, BadInput):  # the latter, if standard error cannot be written
        if child.loss:
            err.tell("error", f"some of the command's output was lost: {child.loss.strerror}")
        interrupt_on_signal()
        this.finish(status, err)
    with suppress(KeyboardInterrupt):
        this.outbox.close()
    return end_as(status)
