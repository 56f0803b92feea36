"""A bare client for the language server: bytes in, messages out, and nothing in between."""

from __future__ import annotations

import json
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any

Message = dict[str, Any]
_PATIENCE_SECONDS = 120


class Wire:
    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        command = [sys.executable, "-m", "torchpit", "server"]
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
        )
        self._received: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._ids = count(1)
        self._versions = count(1)
        threading.Thread(target=self._read, daemon=True).start()

    def __enter__(self) -> Wire:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def write(self, data: bytes) -> None:
        assert self.process.stdin
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, body: bytes) -> None:
        self.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))

    def notify(self, method: str, params: object, **more: object) -> None:
        message = {"jsonrpc": "2.0", "method": method, "params": params, **more}
        self.send(json.dumps(message).encode())

    def ask(self, method: str, params: object) -> int:
        request_id = next(self._ids)
        self.notify(method, params, id=request_id)
        return request_id

    def request(self, method: str, params: object) -> Message:
        """The reply. Messages that come before it are dropped."""
        request_id = self.ask(method, params)
        return self.wait_for(lambda one: one.get("id") == request_id and "method" not in one)

    def wait_for(self, matches: Callable[[Message], object]) -> Message:
        while message := self._received.get(timeout=_PATIENCE_SECONDS):
            if matches(message):
                return message
        raise EOFError("the server has ended")

    def start(self, folder: Path, process_id: int | None = None, **options: object) -> None:
        params: Message = {"processId": process_id, "rootUri": folder.as_uri(), "capabilities": {}}
        self.request("initialize", {**params, "initializationOptions": options})
        self.notify("initialized", {})

    def open(self, path: Path, text: str) -> int:
        """Returns the document's version, as `change` does."""
        version = next(self._versions)
        item = {"uri": path.as_uri(), "languageId": "python", "version": version, "text": text}
        self.notify("textDocument/didOpen", {"textDocument": item})
        return version

    def change(self, path: Path, text: str) -> int:
        version = next(self._versions)
        item = {"uri": path.as_uri(), "version": version}
        params = {"textDocument": item, "contentChanges": [{"text": text}]}
        self.notify("textDocument/didChange", params)
        return version

    def diagnostics(self, version: int) -> list[Message]:
        published = self.wait_for(lambda one: one.get("params", {}).get("version") == version)
        return list(published["params"]["diagnostics"])

    def settle(self) -> None:
        """Waits until the open files are fully analysed, as inlay hints do."""
        self.request("textDocument/inlayHint", place(Path.cwd() / "none", 0, 0))

    def _read(self) -> None:
        assert self.process.stdout
        length = 0
        while line := self.process.stdout.readline():
            if line.startswith(b"Content-Length:"):
                length = int(line.split()[1])
            elif not line.strip():
                self._received.put(json.loads(self.process.stdout.read(length)))
        self._received.put(None)


def place(path: Path, line: int, character: int) -> Message:
    """Parameters that suit hovers, code actions and inlay hints alike."""
    position = {"line": line, "character": character}
    return {
        "textDocument": {"uri": path.as_uri()},
        "position": position,
        "range": {"start": position, "end": position},
        "context": {"diagnostics": []},
    }
