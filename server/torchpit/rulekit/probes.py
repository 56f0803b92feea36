"""Edits that mend nothing, but make the next run say more."""

from __future__ import annotations

from torchpit.edits.descriptions import InsertStatement
from torchpit.edits.fixes import Fix
from torchpit.edits.spelling import spelling_of
from torchpit.evidence.crashes.evidence import Evidence
from torchpit.query import symbols
from torchpit.query.syntax.scripts import first_after_imports


def anomaly_detection(crash: Evidence) -> list[Fix]:
    """For a failed backward pass: its next traceback then names the forward call."""
    script = next((place.file for place in crash.places if place is not None), None)
    if script is None or crash.crash.forward_frames:
        return []
    if symbols.external(script, "detect_anomaly", "set_detect_anomaly"):
        return []
    start = first_after_imports(script)
    if start is None:
        return []
    code, imports = spelling_of("torch.autograd.set_detect_anomaly", start)
    switch = InsertStatement(start, f"{code}(True)  # slow: remove it once the cause is found")
    return [
        Fix("Turn on anomaly detection, so that the next run names the cause", (*imports, switch))
    ]
