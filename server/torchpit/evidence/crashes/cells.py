"""Finds the cells that frames stand for. A frame names no notebook, and no cell for sure."""

from __future__ import annotations

import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from torchpit.evidence.crashes.locate import Place, lines_quoted_by, locate
from torchpit.evidence.crashes.model import Crash, Frame
from torchpit.evidence.crashes.paths import execution_count_in, is_cell
from torchpit.source.files import SourceFile
from torchpit.source.notebooks import Cell, Notebook
from torchpit.source.positions import Position
from torchpit.source.snapshot import Snapshot, is_notebook

_MOST_NOTEBOOKS_SEARCHED = 300


class _Fit(NamedTuple):
    is_at_its_number: bool
    is_in_named_cell: bool
    line: int


def locate_frames(crash: Crash, snapshot: Snapshot) -> dict[Frame, Place]:
    """The place of each frame that has one here, in a file or in a cell."""
    frames = [*dict.fromkeys([*crash.call_chain, *crash.forward_frames])]
    in_cells = [frame for frame in frames if is_cell(frame.path)]
    places = {
        frame: place
        for frame in frames
        if frame not in in_cells and (place := locate(frame, snapshot, crash.cwd))
    }
    if in_cells and crash.cell:
        file, cell = printing_cell(crash, snapshot) or (None, None)
        places |= _in_printing_notebook(crash, in_cells, file, cell) if file else {}
    elif in_cells:
        places |= _in_any_notebook(in_cells, snapshot)
    return places


def printing_cell(crash: Crash, snapshot: Snapshot) -> tuple[SourceFile, Cell | None] | None:
    """The notebook in which a crash was printed, and the cell if that is still there."""
    file = snapshot.find(Path(crash.cell.notebook)) if crash.cell else None
    if crash.cell is None or file is None or file.notebook is None:
        return None
    return file, next((c for c in file.notebook.cells if c.number == crash.cell.number), None)


def _in_printing_notebook(
    crash: Crash, frames: list[Frame], file: SourceFile, printing: Cell | None
) -> dict[Frame, Place]:
    notebook, places = file.notebook, {}
    assert notebook is not None
    # A warning names one frame, which may be in a function from another cell.
    tops = () if crash.is_warning else crash.call_chain[:1]
    for frame in frames:
        is_top = frame in tops and frame.function in ("", "<module>")
        own = (printing if is_top else None) or _counted(frame, notebook)
        fits = _fits(frame, file, own or printing)
        if fit := _only_best([f for f in fits if f.is_in_named_cell or not (is_top and printing)]):
            places[frame] = Place(file, fit.line, is_stale=False)
        elif own and (at := notebook.from_cell(own.number, Position(max(frame.line, 1), 0))):
            places[frame] = Place(file, at.line, is_stale=True)
    return places


def _in_any_notebook(frames: list[Frame], snapshot: Snapshot) -> dict[Frame, Place]:
    """Many notebooks have a `loss.backward()`, so one must fit best, with a line at its number."""
    paths = filter(is_notebook, snapshot.python_files)
    nearest = sorted(paths, key=lambda path: (not snapshot.is_buffer(path), len(path.parts)))
    quoting = [frame for frame in frames if frame.code]
    scored: dict[tuple[int, ...], list[dict[Frame, Place]]] = {}
    for path in islice(nearest, _MOST_NOTEBOOKS_SEARCHED) if quoting else ():
        if (file := snapshot.find(path)) is None or file.notebook is None:
            continue
        best = {f: _only_best(_fits(f, file, _counted(f, file.notebook))) for f in quoting}
        fits = {frame: fit for frame, fit in best.items() if fit}
        exact = sum(fit.is_at_its_number for fit in fits.values())
        if exact and 2 * len(fits) > len(quoting):
            score = (len(fits), exact, sum(fit.is_in_named_cell for fit in fits.values()))
            places = {frame: Place(file, fit.line, is_stale=False) for frame, fit in fits.items()}
            scored.setdefault(score, []).append(places)
    winners = scored[max(scored)] if scored else []
    return winners[0] if len(winners) == 1 else {}


def _counted(frame: Frame, notebook: Notebook) -> Cell | None:
    count = execution_count_in(frame.path)
    cells = [cell for cell in notebook.cells if count and cell.execution_count == count]
    return cells[0] if len(cells) == 1 else None


def _fits(frame: Frame, file: SourceFile, named: Cell | None) -> list[_Fit]:
    notebook = file.notebook
    assert notebook is not None

    def fit(line: int) -> _Fit:
        number, (inside, _) = notebook.to_cell(Position(line, 0))
        cell = notebook.cell_at(line)
        is_named = named is not None and named.number == number
        return _Fit(inside - _lines_dropped(cell) == frame.line, is_named, line)

    if frame.code:
        return [fit(line) for line in lines_quoted_by(frame, file)]
    if named is None or not (start := notebook.from_cell(named.number, Position(1, 0))):
        return []
    unquoted = fit(start.line + _lines_dropped(named) + frame.line - 1)
    is_sure = unquoted.is_at_its_number and named == _counted(frame, notebook)
    return [unquoted] if is_sure and unquoted.is_in_named_cell else []


def _lines_dropped(cell: Cell) -> int:
    """IPython counts from the first line that is not blank, and from below a `%%capture`."""
    top = re.match(r"(?:\s*%%capture\b.*)?\s*", cell.source)
    return top[0].count("\n") if top else 0


def _only_best(fits: list[_Fit]) -> _Fit | None:
    best = max(fits, default=None)
    return best if best and sum(fit[:2] == best[:2] for fit in fits) == 1 else None
