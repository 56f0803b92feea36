"""A program on a real pseudo-terminal, with the test as its user."""

import fcntl
import os
import select
import shutil
import signal
import struct
import subprocess
import termios

import pytest


def needs(program):
    """In CI its absence fails the test."""
    is_missing = not shutil.which(program) and not os.environ.get("CI")
    return pytest.mark.skipif(is_missing, reason=f"needs {program}")


def _take_the_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits it ignored


class Terminal:
    def __init__(self, command, cwd, **environment):
        self.ours, theirs = os.openpty()
        self.resize(133)
        self._unread = b""
        inherited = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "LINES", "LESS")}
        self.process = subprocess.Popen(
            command,
            stdin=theirs,
            stdout=theirs,
            stderr=theirs,
            cwd=cwd,
            env={**inherited, "TERM": "xterm", **environment},
            start_new_session=True,
            preexec_fn=_take_the_terminal,
        )
        os.close(theirs)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.ours)  # which hangs up
        self.process.wait(120)

    def resize(self, columns):
        fcntl.ioctl(self.ours, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))

    def type(self, keys):
        os.write(self.ours, keys.encode())

    def read_until(self, text):
        """What was printed since the last call, up to the end of `text`."""
        wanted = text.encode()
        while wanted not in self._unread:
            assert select.select([self.ours], [], [], 120)[0], self._unread
            self._unread += os.read(self.ours, 4096)
        before, _, self._unread = self._unread.partition(wanted)
        return before.decode(errors="replace") + text

    @property
    def modes(self):
        return termios.tcgetattr(self.ours)
