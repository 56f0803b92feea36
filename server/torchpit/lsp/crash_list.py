"""The list of recent crashes, for a client with a view of its own."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from torchpit.check.explaining import variables_for_rerun
from torchpit.lsp.client import Client
from torchpit.lsp.places import Places
from torchpit.lsp.review import Review
from torchpit.lsp.tracking import TrackedCrash
from torchpit.source.positions import Span
from torchpit.source.snapshot import Snapshot

CRASHES = "torchpit/crashes"


class CrashList:
    def __init__(self, server: LanguageServer, client: Client, places: Places) -> None:
        self._places = places
        self._server = server
        self._client = client
        self._published: list[dict[str, Any]] = []

    def publish(self, review: Review) -> None:
        if self._client.lists_crashes:
            crashes = [self._entry(one, review.snapshot) for one in reversed(review.shown_crashes)]
            if crashes != self._published:
                self._published = crashes
                self._server.protocol.notify(CRASHES, {"crashes": crashes})

    def fix_titles(self, crash_id: object) -> list[str]:
        """As the client last saw them."""
        entries = (entry for entry in self._published if entry["id"] == crash_id)
        return [fix["title"] for entry in entries for fix in entry["fixes"]]

    def _entry(self, tracked: TrackedCrash, snapshot: Snapshot) -> dict[str, Any]:
        def location(span: Span) -> dict[str, str | types.Range]:
            at = self._places.location(span, snapshot)
            return {"uri": at.uri, "range": at.range}

        finding, crash = tracked.finding, tracked.printed
        command = crash.execution.command if crash.execution else None
        frames = []
        for printed in crash.call_chain:
            if printed.is_user_code:
                path, line, _ = tracked.lines.get(printed, (None, 0, 0))
                at = location(snapshot.read(path).span_of_line(line)) if path else None
                place = {"file": printed.path, "line": printed.line, "function": printed.function}
                frames.append({**place, "location": at})
        return {
            "id": tracked.id,
            "rule": finding.rule,
            "severity": finding.severity.value,
            "message": finding.message,
            "error": ": ".join(filter(None, (crash.exception, crash.message))),
            "command": command,
            "cwd": Path(crash.cwd).absolute().as_uri() if crash.cwd else None,
            "location": location(finding.span) if finding.span else None,
            "related": [{**location(at), "message": message} for at, message in finding.related],
            "frames": frames,
            "fixes": [{"title": fix.title, "safe": fix.safe} for fix, _ in tracked.fixes],
            "rerunWith": variables_for_rerun(crash) or None,
        }
