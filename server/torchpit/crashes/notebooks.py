"""What the cells of an executed notebook printed."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain

_CELLS = re.compile(r'"cells"\s*:\s*\[')
_LARGEST_NOTEBOOK = 1 << 28  # JSON is parsed whole
_END_OF_OUTPUT = "\n" * 4


def outputs_if_notebook(blocks: Iterator[str]) -> Iterable[str]:
    """A notebook's outputs, without its sources and prose. Any other text is passed through."""
    held = [next((block for block in blocks if block), "")]
    if held[0].lstrip().startswith("{") and _CELLS.search(held[0]):
        size = 0
        while size < _LARGEST_NOTEBOOK and (block := next(blocks, None)) is not None:
            held.append(block)
            size += len(block)
        try:
            cells = _dicts_under("cells", json.loads("".join(held)))
        except (ValueError, RecursionError):
            return chain(held, blocks)
        return (_text_of(output) for cell in cells for output in _dicts_under("outputs", cell))
    return chain(held, blocks)


def _dicts_under(key: str, parent: object) -> list[dict[str, object]]:
    items = parent.get(key) if isinstance(parent, dict) else None
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _text_of(output: dict[str, object]) -> str:
    if output.get("output_type") == "error":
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
