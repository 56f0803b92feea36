"""How much torchpit takes on. Past these, a file is refused at once."""

from __future__ import annotations

from torchpit.source.files import UnreadableSource
from torchpit.source.revisions import Content

LARGEST_SOURCE = 2_000_000  # a table of numbers takes five hundred times as much memory
LARGEST_NOTEBOOK = 128_000_000  # with its outputs
LONGEST_LINE = 1_000_000


def refuse_large_file(size: int, is_notebook: bool) -> None:
    limit = LARGEST_NOTEBOOK if is_notebook else LARGEST_SOURCE
    if size > limit:
        raise UnreadableSource(f"it is over the limit of {limit // 10**6} MB")


def refuse_large_code(content: Content) -> None:
    text = content if isinstance(content, str) else "\n".join(cell.source for cell in content)
    if len(text) > LARGEST_SOURCE:
        raise UnreadableSource(f"its code is over the limit of {LARGEST_SOURCE // 10**6} MB")
    lines = text.replace("\r", "\n").split("\n") if len(text) > LONGEST_LINE else []
    if any(len(line) > LONGEST_LINE for line in lines):
        raise UnreadableSource(f"a line is over the limit of {LONGEST_LINE:,} characters")
