"""What the cells of an executed notebook printed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from torchpit.source.ipynb import NotANotebook, stored_cells
from torchpit.source.limits import LARGEST_NOTEBOOK

_NOTEBOOK_KEY = re.compile(r'"(?:cells|worksheets)"\s*:\s*\[|"nbformat"\s*:\s*\d')
_END_OF_OUTPUT = "\n" * 4


def outputs_by_cell(blocks: Iterator[str]) -> Iterable[tuple[int | None, Iterable[str]]]:
    """Each cell's number and outputs. Text that is no notebook is passed through, with None."""
    held = [next((block for block in blocks if block), "")]
    if held[0].lstrip().startswith("{") and _NOTEBOOK_KEY.search(held[0]):
        size = 0
        while size < LARGEST_NOTEBOOK and (block := next(blocks, None)) is not None:
            held.append(block)
            size += len(block)
        try:
            cells = stored_cells("".join(held))
        except NotANotebook:
            return [(None, chain(held, blocks))]
        return ((number, map(_text_of, _outputs(cell))) for number, cell in enumerate(cells, 1))
    return [(None, chain(held, blocks))]


def _outputs(cell: dict[str, object]) -> list[dict[str, object]]:
    items = cell.get("outputs")
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _text_of(output: dict[str, object]) -> str:
    if output.get("output_type") in ("error", "pyerr"):
        fallback = f"{output.get('ename')}: {output.get('evalue')}"
        text = (_joined(output.get("traceback"), "\n") or fallback) + _END_OF_OUTPUT
    elif isinstance(data := output.get("data"), dict):  # rich displays its box, then its message
        text = _joined(data.get("text/plain"), "").removesuffix("\n") + "\n"
    else:
        text = _joined(output.get("text"), "") + _END_OF_OUTPUT
    return text.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair


def _joined(text: object, separator: str) -> str:
    pieces = text if isinstance(text, list) else [text]
    return separator.join(piece for piece in pieces if isinstance(piece, str))
