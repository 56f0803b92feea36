"""Starts the server. Each feature is a module with a `register` function, listed here."""

from __future__ import annotations

import asyncio
import gc
import logging
import sys
import threading
from contextlib import suppress

from torchpit.lsp.features import code_actions, crashes, life_cycle, lookups, rules, sync
from torchpit.lsp.session import Server
from torchpit.lsp.transport import talk

_FEATURES = (life_cycle, sync, lookups, code_actions, crashes, rules)
_THREAD_STACK_BYTES = 16 * 2**20  # the default on macOS and musl is too small for deep analysis
_SWITCH_SECONDS = 0.001  # a request waits this long for the analysis at each read and write


def serve() -> int:
    """Talks on standard input and output until the client leaves. Returns the exit status."""
    threading.stack_size(_THREAD_STACK_BYTES)
    sys.setswitchinterval(_SWITCH_SECONDS)
    logging.getLogger("pygls").setLevel(logging.CRITICAL)  # its errors go to the client's log
    server = Server()
    for feature in _FEATURES:
        feature.register(server)
    try:
        with suppress(SystemExit):  # pygls raises it on `exit`
            asyncio.run(talk(server))
    finally:
        if server.started:
            server.started.scheduler.stop()
        gc.freeze()  # or Python would walk every tree once more on its way out
    return 0 if server.was_shut_down else 1
