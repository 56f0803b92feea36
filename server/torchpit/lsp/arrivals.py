"""A new crash beside the editor's text, which may not be the text that ran."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from torchpit.check.findings import Finding
from torchpit.check.selection import is_enabled
from torchpit.evidence.crashes.cells import locate_frames
from torchpit.evidence.crashes.model import Crash
from torchpit.lsp.review import Withheld
from torchpit.project.settings import Settings
from torchpit.source.snapshot import Snapshot


def as_run(now: Snapshot, crashes: Sequence[Crash]) -> Snapshot:
    """Python reads files from the disk. Only cells run as they stand in the editor."""
    run, disk = crashes[0].execution, Snapshot(())
    script = Path(run.cell.notebook) if run and run.cell else None
    saved = {
        path: file.text
        for path, buffer in now.buffers.items()
        if isinstance(buffer, str) and path != script
        if (file := disk.find(path)) and file.text != buffer and now.find(path)
    }
    if not saved:
        return now
    before = now.with_texts(saved)
    # The buffer may have been copied to a console or to another machine, and run there.
    return now if _lines_found(crashes, now) > _lines_found(crashes, before) else before


def _lines_found(crashes: Sequence[Crash], snapshot: Snapshot) -> int:
    places = (place for crash in crashes for place in locate_frames(crash, snapshot).values())
    return sum(not place.is_stale for place in places)


def is_from_before_an_edit(crash: Crash, finding: Finding) -> bool:
    """An error stays among a notebook's outputs until its cell runs again, mended or not."""
    return bool(crash.execution and crash.execution.is_saved and finding.outdated)


def unsaved(crash: Crash, path: Path) -> Withheld:
    reason = f"the run did not have your unsaved changes to {path.name}. Save it, and run again."
    return Withheld(crash, reason, is_by_choice=False)


def silenced(crash: Crash, finding: Finding, settings: Settings) -> Withheld:
    span = finding.span
    if span and is_enabled(finding, settings):
        how = f"a comment in {span.path.name} suppresses it"
    else:
        file = (settings.of(span.path) if span else settings).file
        how = f"it is turned off in {file.name}" if file else "it is off by default"
    return Withheld(crash, f"the rule {finding.rule} knows this crash, but {how}.", True)
