"""Reads the cells of an `.ipynb` file, and writes them back without touching another byte."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from torchpit.source.notebooks import Cell

_SPACE = re.compile(r"[ \t\r\n\ufeff]*")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_DECODER = json.JSONDecoder(strict=False)


class NotANotebook(ValueError):
    """The message names the cause."""


class _Extent(NamedTuple):
    start: int
    end: int


def stored_cells(text: str) -> list[dict[str, Any]]:
    """Every cell as the file holds it, in nbformat 4 or 3."""
    return _all_cells(_document(text))


def read_cells(text: str) -> list[Cell]:
    """The cells of Python code. A notebook in another language has none."""
    document = _document(text)
    cells, metadata = _all_cells(document), document.get("metadata")
    language = (
        _under(metadata, "kernelspec", "language")
        or _under(metadata, "language_info", "name")
        or _under(metadata, "language")
    )
    return [
        Cell(number, _source_of(cell), count if type(count) is int else None)
        for number, cell in enumerate(cells, 1)
        if cell.get("cell_type") == "code"
        and _is_python(language)
        and _is_python(cell.get("language") or _under(cell, "metadata", "vscode", "languageId"))
        for count in [cell.get("execution_count", cell.get("prompt_number"))]
    ]


def write_cells(data: bytes, cells: Iterable[Cell]) -> bytes:
    """The file `data` with these cells' sources. Lines that stay keep their spelling."""
    text = data.decode("utf-8")
    stored, extents = stored_cells(text), list(_cell_extents(text))
    for cell in sorted(cells, reverse=True):
        old = stored[cell.number - 1]
        if cell.source != _source_of(old):
            extent = dict(_children(text, extents[cell.number - 1].start))[_source_key(old)]
            text = text[: extent.start] + _spelt(cell.source, text, extent) + text[extent.end :]
    return text.encode("utf-8")


def _document(text: str) -> dict[str, Any]:
    text = text.removeprefix("\ufeff")
    if not text.strip():  # as an editor creates it
        return {"cells": []}
    try:
        document = _DECODER.decode(text)
    except ValueError as error:
        raise NotANotebook(f"it is not valid JSON ({error})") from error
    except RecursionError as error:
        raise NotANotebook("its JSON is nested too deeply") from error
    if not isinstance(document, dict):
        raise NotANotebook("it is JSON, but not a notebook")
    return document


def _all_cells(document: dict[str, Any]) -> list[dict[str, Any]]:
    sheets = [document] if "cells" in document else document.get("worksheets")
    lists = [_under(sheet, "cells") for sheet in (sheets if isinstance(sheets, list) else [{}])]
    if not all(isinstance(cells, list) for cells in lists):
        raise NotANotebook("it is JSON, but has no list of cells")
    return [cell if isinstance(cell, dict) else {} for cells in lists for cell in cells]


def _under(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _is_python(language: object) -> bool:
    return not isinstance(language, str) or not language or "python" in language.lower()


def _source_key(cell: dict[str, Any]) -> str:
    return "source" if "source" in cell else "input"


def _source_of(cell: dict[str, Any]) -> str:
    source = cell.get(_source_key(cell))
    lines = [line for line in source if isinstance(line, str)] if isinstance(source, list) else []
    # Before nbformat 4, lines could be stored without their ends.
    lacks_ends = "input" in cell and lines and not lines[0].endswith(("\n", "\r"))
    return source if isinstance(source, str) else ("\n" if lacks_ends else "").join(lines)


def _skip_space(text: str, at: int) -> int:
    space = _SPACE.match(text, at)
    return space.end() if space else at


def _children(text: str, start: int) -> Iterator[tuple[str, _Extent]]:
    """Where each member of the valid object or array at `start` stands, with its key if any."""
    at = _skip_space(text, start + 1)
    while text[at] not in "]}":
        key = ""
        if text[start] == "{":
            key, at = _DECODER.raw_decode(text, at)
            at = _skip_space(text, _skip_space(text, at) + 1)
        end = _DECODER.raw_decode(text, at)[1]
        yield key, _Extent(at, end)
        at = _skip_space(text, end)
        at = _skip_space(text, at + (text[at] == ","))


def _cell_extents(text: str) -> Iterator[_Extent]:
    sheets = [dict(_children(text, _skip_space(text, 0)))] if text.strip("\ufeff \t\r\n") else []
    if sheets and "cells" not in sheets[0]:
        listed = _children(text, sheets[0]["worksheets"].start)
        sheets = [dict(_children(text, sheet.start)) for _, sheet in listed]
    for sheet in sheets:
        yield from (extent for _, extent in _children(text, sheet["cells"].start))


def _spelt(source: str, text: str, old: _Extent) -> str:
    """`source` as JSON, laid out like the value that it replaces."""
    escapes_all = text.isascii() and re.search(r"\\u(?!00[0-7])", text) is not None

    def literal(piece: str) -> str:
        return json.dumps(piece, ensure_ascii=escapes_all or bool(_SURROGATE.search(piece)))

    if text[old.start] != "[":
        return literal(source)
    items = [extent for _, extent in _children(text, old.start)]
    known = {
        piece: text[start:end]
        for start, end in items
        if isinstance(piece := _DECODER.decode(text[start:end]), str)
    }
    lines = [known.get(line) or literal(line) for line in _LINE.findall(source)]
    if not items or not lines:
        return f"[{', '.join(lines)}]"
    opening, closing = text[old.start : items[0].start], text[items[-1].end : old.end]
    comma = text[items[0].end : items[1].start] if len(items) > 1 else f",{opening[1:]}"
    return opening + comma.join(lines) + closing
