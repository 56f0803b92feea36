"""Reads the client's messages, until it leaves or dies.

pygls's own loop leaves a malformed or late request unanswered, and changes threads four times for
each message, which is slow while the analysis holds the interpreter lock.
"""

from __future__ import annotations

import asyncio
import json
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from lsprotocol.types import ErrorCodes
from pygls.exceptions import JsonRpcException

from torchpit.lsp.session import Server

# Not anchored at the start: what a wrong length left of one message lies before the next header.
_LENGTH = re.compile(rb"content-length: *(\d{1,10})\s*$", re.IGNORECASE)
_BLOCK_BYTES = 2**20
_PULSE_SECONDS = 2


class _Output:
    def __init__(self, stream: BinaryIO, is_over: asyncio.Event) -> None:
        self._stream, self._is_over = stream, is_over

    def write(self, data: bytes) -> None:
        try:
            self._stream.write(data)
            self._stream.flush()
        except (OSError, ValueError):
            self.close()

    def close(self) -> None:
        self._is_over.set()


async def talk(server: Server) -> None:
    """On standard input and output."""
    loop, is_over = asyncio.get_running_loop(), asyncio.Event()
    output = _Output(os.fdopen(os.dup(sys.stdout.fileno()), "wb"), is_over)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a stray `print` would break the stream
    server.protocol.set_writer(output)

    def read() -> None:
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError), open(sys.stdin.fileno(), "rb", closefd=False) as stream:
                for body in _bodies(stream):
                    loop.call_soon_threadsafe(_handle, server, output, body)
            loop.call_soon_threadsafe(is_over.set)

    threading.Thread(target=read, name="input", daemon=True).start()
    await is_over.wait()


def _bodies(stream: BinaryIO) -> Iterator[bytes]:
    length = None
    while line := stream.readline():
        if found := _LENGTH.search(line):
            length = int(found[1])
        elif length is not None and not line.strip():
            blocks = []
            while length and (block := stream.read(min(length, _BLOCK_BYTES))):
                blocks.append(block)
                length -= len(block)
            yield b"".join(blocks)
            length = None


def _handle(server: Server, output: _Output, body: bytes) -> None:
    def refuse(request_id: object, code: ErrorCodes, reason: str) -> None:
        error = {"code": code.value, "message": reason}
        reply = json.dumps({"jsonrpc": "2.0", "id": request_id, "error": error}).encode()
        output.write(b"Content-Length: %d\r\n\r\n%s" % (len(reply), reply))

    try:
        # A buffer in another encoding must not cost the server its copy of the document.
        data = json.loads(body.decode("utf-8", "replace"))
    except (ValueError, RecursionError) as error:
        return refuse(None, ErrorCodes.ParseError, f"the message is not JSON: {error}")
    if not isinstance(data, dict) or data.get("jsonrpc") != "2.0":
        request_id = data.get("id") if isinstance(data, dict) else None
        return refuse(request_id, ErrorCodes.InvalidRequest, "the message is not JSON-RPC 2.0")
    method = data.get("method")
    if server.was_shut_down and "id" in data and method not in (None, "exit"):
        return refuse(data["id"], ErrorCodes.InvalidRequest, "the server has been shut down")
    if isinstance(method, str) and server.protocol.get_message_type(method) is None:
        data.setdefault("params", None)  # pygls insists on them for methods of our own
    try:
        server.protocol.handle_message(server.protocol.structure_message(data))
    except Exception:
        reason = f"the parameters of {method!r} are not as the protocol has them"
        if "id" in data and "method" in data:
            return refuse(data["id"], ErrorCodes.InvalidParams, reason)
        server.report_server_error(ValueError(f"Ignored a message: {reason}"), JsonRpcException)
    return None


def end_with(server: Server, process_id: int | None) -> None:
    """Ends the talk when that process ends: another child of a dead editor may keep our input open.

    A process that is out of sight from the start, as from a container, is not waited for.
    """

    def look(watched: int) -> None:
        if _exists(watched):
            asyncio.get_running_loop().call_later(_PULSE_SECONDS, look, watched)
        elif server.protocol.writer:
            server.protocol.writer.close()

    if os.name == "posix" and process_id and process_id > 0 and _exists(process_id):
        look(process_id)


def _exists(process_id: int) -> bool:
    try:
        os.kill(process_id, 0)
    except (ProcessLookupError, OverflowError):
        return False
    except PermissionError:
        pass
    return True
