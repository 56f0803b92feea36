"""Runs a command as if directly, and lets a listener read what it prints.

Only its output is routed through this process. Its input and its controlling terminal stay the
user's own, so typing, Ctrl-C and Ctrl-Z need no relaying.
"""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

Listener = Callable[[int, bytes], None]  # takes the stream's descriptor, and a piece of it
_BLOCK = 1 << 16
_POLL_SECONDS = 0.1


class Child:
    def __init__(self, command: Sequence[str], listener: Listener) -> None:
        """Raises `OSError` if the command cannot start."""
        self._listener = listener
        self._terminals: dict[int, int] = {}  # our end of each pseudo-terminal, by real stream
        channels = {1: self._channel(1)}
        # With one destination, one channel keeps the order of the two streams.
        is_shared = sys.platform != "win32" and os.path.sameopenfile(1, 2)
        channels |= {} if is_shared else {2: self._channel(2)}
        self._process = subprocess.Popen(
            command, stdout=channels[1][1], stderr=channels[max(channels)][1], close_fds=False
        )
        self._relays = []
        for stream, (ours, theirs) in channels.items():
            os.close(theirs)
            self._relays.append(
                threading.Thread(target=self._relay, args=(ours, stream), daemon=True)
            )
            self._relays[-1].start()
        self._handle_signals()

    def wait(self, seconds: float) -> int | None:
        """The exit status, once it has ended and its output is passed on. Negative for a signal."""
        try:
            status = self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        for relay in self._relays:
            relay.join(5 if sys.platform == "win32" else None)
        return status

    def _channel(self, stream: int) -> tuple[int, int]:
        """Our end and the child's. Programs use colours and progress bars only on a terminal."""
        if sys.platform == "win32" or not os.isatty(stream):
            return os.pipe()
        import termios

        ours, theirs = os.openpty()
        modes = termios.tcgetattr(stream)
        modes[1] &= ~termios.OPOST  # the real terminal translates line ends
        termios.tcsetattr(theirs, termios.TCSANOW, modes)
        self._terminals[stream] = ours
        self._copy_sizes()
        return ours, theirs

    def _copy_sizes(self) -> None:
        if sys.platform != "win32":
            import fcntl
            import termios

            for stream, ours in self._terminals.items():
                with suppress(OSError):
                    size = fcntl.ioctl(stream, termios.TIOCGWINSZ, bytes(8))
                    fcntl.ioctl(ours, termios.TIOCSWINSZ, size)

    def _handle_signals(self) -> None:
        def forward(number: int, _: object) -> None:
            self._process.send_signal(number)

        def interrupt(number: int, _: object) -> None:
            if not _is_in_foreground():  # there, the terminal has signalled the child too
                forward(number, None)

        def resize(number: int, _: object) -> None:
            self._copy_sizes()
            forward(number, None)

        handlers = {"SIGINT": interrupt, "SIGQUIT": interrupt, "SIGWINCH": resize}
        handlers |= dict.fromkeys(("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"), forward)
        for name, handler in handlers.items():
            if hasattr(signal, name):
                signal.signal(getattr(signal, name), handler)

    def _relay(self, ours: int, stream: int) -> None:
        # A pseudo-terminal ends with an error. If our own reader leaves, so does the child's.
        with suppress(OSError):
            while self._has_more(ours) and (data := os.read(ours, _BLOCK)):
                unwritten = data
                while unwritten:
                    unwritten = unwritten[os.write(stream, unwritten) :]
                self._listener(stream, data)
        self._terminals.pop(stream, None)
        os.close(ours)

    def _has_more(self, ours: int) -> bool:
        """A process that the child left running can hold the channel open for ever."""
        while sys.platform != "win32":
            has_ended = self._process.returncode is not None
            is_ready = bool(select.select([ours], [], [], _POLL_SECONDS)[0])
            if is_ready or has_ended:
                return is_ready
        return True


def _is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
