"""`torchpit shapes`: what is known of each tensor that a file assigns, or of each of its models."""

from __future__ import annotations

import ast
import json
import os
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

from torchpit.assists.models import Model
from torchpit.assists.summary import Layer
from torchpit.assists.table import table_of, totals_of
from torchpit.check.shapes import Assignment, FileShapes
from torchpit.check.tracing import Tracer
from torchpit.cli.choices import settings_at
from torchpit.cli.console import BadInput, Console, ExitStatus, Style, shown_path
from torchpit.cli.places import Place
from torchpit.facts.shapes import Shape, settled
from torchpit.interpreter.budget import THOROUGH
from torchpit.query.wording import shown_size, told_apart
from torchpit.source.files import SourceFile, UnreadableSource
from torchpit.source.positions import Position
from torchpit.source.snapshot import Snapshot, absolute

_Record = dict[str, object]


def run(arguments: Namespace, out: Console, err: Console) -> ExitStatus:
    shapes = _analysed(absolute(arguments.file), err)
    is_json = arguments.output_format == "json"
    if arguments.summary and is_json:
        _print_json(map(_model_record, shapes.models()), out)
    elif arguments.summary:
        _print_models(shapes.models(), out, err)
    elif is_json:
        named = (item for item in shapes.assignments() if isinstance(item.target.node, ast.Name))
        _print_json(map(_tensor_record, named), out)
    else:
        _print_annotated(shapes, out)
    return ExitStatus.CLEAN


def _analysed(path: Path, err: Console) -> FileShapes:
    if os.path.isdir(path):
        raise BadInput(
            f"cannot read {shown_path(path)}: `shapes` takes one Python file or notebook"
        )
    here = Path.cwd()
    root = here if path.is_relative_to(here) else path.parent
    settings = settings_at(path.parent)
    snapshot = Snapshot([root, *settings.source_roots])
    tracer = Tracer(snapshot, effort=THOROUGH, arguments_of=settings.arguments_of)
    try:
        shapes = FileShapes(tracer, path)
    except UnreadableSource as error:
        raise BadInput(f"cannot read {shown_path(path)}: {error}") from error
    for line, problem in shapes.file.parsed.problems:
        where = _where(shapes.file, line)
        if shapes.file.parsed.is_beyond_repair:
            raise BadInput(f"{where}: the file does not parse: {problem}")
        err.tell("warning", f"{where}: left out a statement with a syntax error: {problem}")
    for failure in tracer.failures:
        err.lines(failure)
    return shapes


def _place(file: SourceFile, line: int) -> dict[str, int]:
    """In a notebook, lines count within their cell."""
    if file.notebook is None or not file.notebook.cells:
        return {"line": line}
    cell, position = file.notebook.to_cell(Position(line, 0))
    return {"cell": cell, "line": position.line}


def _where(file: SourceFile, line: int) -> str:
    place = _place(file, line)
    return f"{Place(file.span_of_line(line), place.get('cell')).part}:{place['line']}"


def _print_json(records: Iterable[_Record], out: Console) -> None:
    text = ",\n".join(f"  {json.dumps(record)}" for record in records)
    out.lines(f"[\n{text}\n]" if text else "[]")


def _sizes(shape: Shape) -> list[int | str | None] | None:
    shape = settled(shape)
    return [shown_size(dim) for dim in told_apart(shape)] if isinstance(shape, tuple) else None


def _tensor_record(assignment: Assignment) -> _Record:
    target, facts, conditions = assignment
    return {
        **_place(target.file, target.line),
        "name": target.text,
        "shape": _sizes(facts.shape),
        "dtype": facts.dtype and facts.dtype.name,
        "device": facts.device and facts.device.kind,
        "requires_grad": facts.requires_grad,
        "contiguous": facts.is_contiguous,
        "conditions": conditions,
    }


def _model_record(model: Model) -> _Record:
    return {**_place(model.site.file, model.site.line), **_layer_record(model.summary)}


def _layer_record(layer: Layer) -> _Record:
    return {
        "name": layer.name,
        "class": layer.kind,
        "repeats": layer.repeats,
        "inputs": list(map(_sizes, layer.inputs)),
        "outputs": [list(map(_sizes, shapes)) for shapes in layer.outputs],
        "parameters": layer.parameters,
        "trainable_parameters": layer.trainable,
        "layers": list(map(_layer_record, layer.layers)),
    }


def _print_models(models: Sequence[Model], out: Console, err: Console) -> None:
    if not models:
        err.tell("note", "found no model that this file builds or defines")
    for number, (site, summary) in enumerate(models):
        if number:
            out.line()
        name = site.brief if summary.name else summary.kind or ""
        out.line((name, Style.BOLD), f" at {_where(site.file, site.line)}")
        headings, *rows = table_of(summary, out.printable, out.width)
        out.line((headings, Style.BLUE))
        for row in rows:
            out.line(row)
        out.line((totals_of(summary), Style.CYAN))


def _print_annotated(shapes: FileShapes, out: Console) -> None:
    notes: dict[int, list[str]] = {}
    for position, text in shapes.labels():
        notes.setdefault(position.line, []).append(text)

    def print_lines(lines: Sequence[str], first: int) -> None:
        for number, line in enumerate(lines if lines[-1] else lines[:-1], first):
            if number in notes:
                out.line(line.rstrip(), (f"  # {'; '.join(notes[number])}", Style.CYAN))
            else:
                out.line(line)

    if (notebook := shapes.file.notebook) is None:
        print_lines(shapes.file.lines.lines, 1)
        return
    for cell, first in zip(notebook.cells, notebook.first_lines, strict=True):
        out.line((f"# %% cell {cell.number}", Style.BLUE))
        print_lines(notebook.lines_of(cell.number).lines, first)
