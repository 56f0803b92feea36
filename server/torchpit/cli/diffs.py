"""Changes as a unified diff, which `patch -p0` and `git apply -p0` take."""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from difflib import diff_bytes, unified_diff

from torchpit.cli.console import Console, Style, shown_path
from torchpit.cli.saving import Revision
from torchpit.source.files import encoding_of

_STYLES = {"-": Style.RED, "+": Style.GREEN, "@": Style.CYAN}


def show_diff(revision: Revision, data: bytes, out: Console) -> None:
    """`data` is the old file. Raises `NotSaved` where writing the new one would."""
    new_data, name = revision.encoded(data), out.printable(shown_path(revision.old.path))
    if revision.old.notebook and revision.new.notebook:
        encoding = "utf-8"
        parts = [
            (f"{name}:cell {old.number}", _cell_bytes(old.source), _cell_bytes(new.source))
            for old, new in zip(
                revision.old.notebook.cells, revision.new.notebook.cells, strict=True
            )
        ]
    else:
        encoding, parts = encoding_of(data), [(name, data, new_data)]
    for label, old, new in parts:
        lines = list(_diff(label, old, new))
        if not out.is_terminal:
            out.raw(b"".join(lines))
            continue
        for number, line in enumerate(lines):
            text = os.fsdecode(line) if number < 2 else line.decode(encoding, "replace")
            style = Style.BOLD if number < 2 else _STYLES.get(text[0])
            text = text.rstrip("\r\n")
            out.line((text, style) if style else text)


def _cell_bytes(source: str) -> bytes:
    return f"{source}\n".encode(errors="backslashreplace")


def _diff(label: str, old: bytes, new: bytes) -> Iterator[bytes]:
    name = os.fsencode(f"{label}\t" if " " in label else label)  # the tab ends a name for `patch`
    lines = (io.BytesIO(data).readlines() for data in (old, new))
    for line in diff_bytes(unified_diff, next(lines), next(lines), name, name):
        if line.endswith(b"\n"):
            yield line
        else:
            yield from (line + b"\n", b"\\ No newline at end of file\n")
