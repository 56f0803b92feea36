"""A process beside the command, which gets the signals that are sent to the whole job.

It is given the command's words as arguments, so that `pkill -f` picks both or neither. It writes
the number of each signal as one byte. It reads lines: first the command's process id, then
questions. At a question it joins the command's process group and writes a zero byte, which shows
that every earlier signal has been reported. If its input ends, the wrapper was killed, and the
command must die too.

It runs without `site`, so it can import only the standard library.
"""

import os
import signal
import sys
from contextlib import suppress


def main() -> None:
    if sys.platform == "win32":
        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, signal.SIG_IGN)
    else:
        os.set_blocking(1, False)
        signal.set_wakeup_fd(1, warn_on_full_buffer=False)
        blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [])  # by the wrapper, until now
        for each in blocked:
            signal.signal(each, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, blocked)
    command = int(input())
    with suppress(OSError):
        for _ in sys.stdin:
            with suppress(OSError):
                os.setpgid(0, os.getpgid(command))
            os.write(1, b"\0")
    os.kill(command, signal.SIGTERM if sys.platform == "win32" else signal.SIGKILL)


if __name__ == "__main__":
    main()
