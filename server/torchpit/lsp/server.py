"""Starts the server. Each feature is a module with a `register` function, listed here."""

from __future__ import annotations

import logging
import threading

from torchpit.lsp.features import code_actions, crashes, life_cycle, lookups, rules, sync
from torchpit.lsp.session import Server

_FEATURES = (life_cycle, sync, lookups, code_actions, crashes, rules)
_THREAD_STACK_BYTES = 16 * 2**20  # the default on macOS and musl is too small for deep analysis


def serve() -> int:
    """Talks on standard input and output until the client leaves. Returns the exit status."""
    threading.stack_size(_THREAD_STACK_BYTES)
    logging.getLogger("pygls").setLevel(logging.ERROR)  # it warns of every late cancellation
    server = Server()
    for feature in _FEATURES:
        feature.register(server)
    try:
        server.start_io()
    finally:
        if server.started:
            server.started.scheduler.stop()
    return 0 if server.was_shut_down else 1
