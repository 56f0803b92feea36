"""`torchpit shapes`: what is known of each tensor that a file assigns."""

from __future__ import annotations

import ast
import json
import os
from argparse import Namespace
from pathlib import Path

from torchpit.analysis.shapes import Assignment, FileShapes
from torchpit.analysis.tracing import Tracer
from torchpit.cli.console import BadInput, Console, ExitStatus, Style, shown_path
from torchpit.domain.shapes import settled
from torchpit.source.files import UnreadableSource
from torchpit.source.snapshot import Snapshot, absolute
from torchpit.trace.wording import shown_size


def run(arguments: Namespace, out: Console, err: Console) -> ExitStatus:
    path, here = absolute(arguments.file), Path.cwd()
    if path.suffix == ".ipynb" or os.path.isdir(path):
        raise BadInput(f"cannot read {shown_path(path)}: `shapes` takes one Python file")
    tracer = Tracer(Snapshot([here if path.is_relative_to(here) else path.parent]))
    try:
        shapes = FileShapes(tracer, path)
    except UnreadableSource as error:
        raise BadInput(f"cannot read {shown_path(path)}: {error}") from error
    for line, problem in shapes.file.parsed.problems:
        where = f"{shown_path(path)}:{line}"
        if shapes.file.parsed.is_beyond_repair:
            raise BadInput(f"{where}: the file does not parse: {problem}")
        err.tell("warning", f"{where}: left out a statement with a syntax error: {problem}")
    for failure in tracer.failures:
        err.lines(failure)
    if arguments.output_format == "json":
        named = (item for item in shapes.assignments() if isinstance(item.target.node, ast.Name))
        records = ",\n".join(f"  {json.dumps(_record(item))}" for item in named)
        out.lines(f"[\n{records}\n]" if records else "[]")
    else:
        _print_annotated(shapes, out)
    return ExitStatus.CLEAN


def _record(assignment: Assignment) -> dict[str, object]:
    target, facts = assignment
    shape = settled(facts.shape)
    return {
        "line": target.line,
        "name": target.text,
        "shape": [shown_size(dim) for dim in shape] if isinstance(shape, tuple) else None,
        "dtype": facts.dtype and facts.dtype.name,
        "device": facts.device and facts.device.kind,
        "requires_grad": facts.requires_grad,
        "contiguous": facts.is_contiguous,
    }


def _print_annotated(shapes: FileShapes, out: Console) -> None:
    notes: dict[int, list[str]] = {}
    for position, text in shapes.labels():
        notes.setdefault(position.line, []).append(text)
    lines = shapes.file.lines.lines
    for number, line in enumerate(lines if lines[-1] else lines[:-1], 1):
        if number in notes:
            out.line(line.rstrip(), (f"  # {'; '.join(notes[number])}", Style.CYAN))
        else:
            out.line(line)
