"""TorchScript quotes several lines for each frame, and points at one with `<--- HERE`."""

from __future__ import annotations

from torchpit.evidence.crashes import grammar

_MOST_QUOTED_LINES = 30


def rewrite(lines: list[str]) -> list[str]:
    rewritten: list[str] = []
    serialized = None  # where the frames of generated code begin
    for line in lines:
        if line.startswith("Traceback of TorchScript, serialized"):
            serialized = len(rewritten)
        elif line.startswith("Traceback of TorchScript, original") and serialized is not None:
            del rewritten[serialized:]
            serialized = None
        if line.rstrip().endswith("<--- HERE"):
            _keep_marked_line(rewritten)
        else:
            rewritten.append(line)
    return rewritten


def _keep_marked_line(lines: list[str]) -> None:
    for row in range(len(lines) - 2, max(len(lines) - _MOST_QUOTED_LINES, -1), -1):
        if grammar.FRAME.search(lines[row]):
            lines[row + 1 :] = [f"    {lines[-1].strip()}"]
            return
