"""`torchpit check`: findings in source files."""

from __future__ import annotations

import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from torchpit.analysis.analyzer import check
from torchpit.analysis.findings import Finding, Skipped
from torchpit.cli.console import BadInput, Console, ExitStatus, counted, shown_path, standard_input
from torchpit.cli.reporting import settings_in, show_report
from torchpit.source.files import UnreadableSource, decode_source
from torchpit.source.snapshot import Snapshot, absolute, python_files_under


def run(arguments: Namespace, out: Console, err: Console) -> ExitStatus:
    names: list[str] = arguments.paths or ["-" if arguments.stdin_filename else "."]
    buffers = _piped_file(names, arguments.stdin_filename)
    given = [absolute(name) for name in names if name != "-"]
    here = Path.cwd()
    outside = [path for path in given if os.path.isdir(path) and not path.is_relative_to(here)]
    snapshot = Snapshot([here, *outside], buffers)
    settings = settings_in(_common_folder([*buffers, *given]), arguments.select, arguments.ignore)

    found = list(dict.fromkeys([*buffers, *(item for path in given for item in _files_at(path))]))
    files = [item for item in found if isinstance(item, Path)]
    if not found:
        err.tell("warning", "found no Python files to check")
    report = check(snapshot, files, settings)

    requested = set(files)
    report.findings = [finding for finding in report.findings if _touches(finding, requested)]
    report.skipped += [item for item in found if isinstance(item, Skipped)]
    checked = requested - {skipped.path for skipped in report.skipped}
    for path in sorted(checked):
        file = snapshot.find(path)
        for line, problem in file.parsed.problems if file else ():
            where = f"{shown_path(path)}:{line}"
            err.tell("warning", f"{where}: left out a statement with a syntax error: {problem}")
    scope = counted(len(checked), "file")
    status = show_report(report, snapshot, arguments.output_format, scope, out, err)
    return status if len(checked) == len(found) else ExitStatus.BAD_INPUT


def _common_folder(paths: list[Path]) -> Path:
    try:
        common = Path(os.path.commonpath(paths))
    except ValueError:  # several drives
        return Path.cwd()
    return common if os.path.isdir(common) else common.parent


def _piped_file(names: list[str], stdin_filename: str | None) -> dict[Path, str]:
    if "-" not in names:
        if stdin_filename:
            raise BadInput("--stdin-filename names standard input, so give - as the path")
        return {}
    try:
        return {absolute(stdin_filename or "-"): decode_source(standard_input().read())}
    except (UnreadableSource, OSError) as error:
        raise BadInput(f"cannot read standard input: {error}") from error


def _files_at(path: Path) -> Iterator[Path | Skipped]:
    if not os.path.isdir(path):
        yield path
    elif os.access(path, os.R_OK | os.X_OK):
        yield from python_files_under(path)
    else:
        yield Skipped(path, "Permission denied")


def _touches(finding: Finding, paths: set[Path]) -> bool:
    spans = [finding.span, *(note.span for note in finding.related)]
    return any(span is not None and span.path in paths for span in spans)
