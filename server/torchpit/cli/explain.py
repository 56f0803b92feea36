"""`torchpit explain`: findings for the tracebacks in a log."""

from __future__ import annotations

import os
from argparse import Namespace

from torchpit.analysis.analyzer import explain
from torchpit.cli.console import BadInput, Console, ExitStatus, counted, standard_input
from torchpit.cli.reporting import settings_from, show_report
from torchpit.crashes.model import Crash
from torchpit.crashes.reader import read_crashes
from torchpit.source.snapshot import Snapshot, absolute

_MOST_UNEXPLAINED = 10
_LONGEST_QUOTE = 200


def run(arguments: Namespace, out: Console, err: Console) -> ExitStatus:
    settings = settings_from(arguments)
    if not os.path.isdir(arguments.root):
        raise BadInput(f"--root {arguments.root} is not a folder")
    snapshot = Snapshot([absolute(arguments.root)])
    log = "standard input" if arguments.log == "-" else arguments.log
    try:
        crashes = list(dict.fromkeys(_read(arguments.log, err)))
    except OSError as error:
        raise BadInput(f"cannot read {log}: {error.strerror or error}") from error
    if not crashes:
        err.tell("note", f"found no traceback in {log}")

    report = explain(snapshot, crashes, settings)
    explained = {finding.crash for finding in report.findings}
    causes = [crash for crash in crashes if not crash.is_consequence] or crashes
    errors = [crash for crash in causes if not crash.is_warning] or causes
    unexplained = list(dict.fromkeys(_quote(crash) for crash in errors if crash not in explained))
    for quote in unexplained[:_MOST_UNEXPLAINED]:
        err.tell("note", f"no enabled rule recognises {quote}")
    if rest := unexplained[_MOST_UNEXPLAINED:]:
        err.tell("note", f"and {counted(len(rest), 'more error')} that no enabled rule recognises")

    # One problem is one finding, by however many routes the program reached it.
    distinct = {(f.rule, f.message, f.span or f.frame): f for f in report.findings}
    report.findings = list(distinct.values())
    return show_report(report, snapshot, arguments.output_format, log, out, err)


def _read(log: str, err: Console) -> list[Crash]:
    if log != "-":
        with open(log, "rb") as stream:
            return list(read_crashes(stream))
    if standard_input().isatty():
        end_of_input = "Ctrl+Z, Enter" if os.name == "nt" else "Ctrl+D"
        err.tell("note", f"paste a traceback, then press {end_of_input}")
    return list(read_crashes(standard_input()))


def _quote(crash: Crash) -> str:
    message = crash.message.partition("\n")[0]
    if len(message) > _LONGEST_QUOTE:
        message = message[:_LONGEST_QUOTE] + "..."
    frame = crash.user_frame
    where = f" (at {frame.path}:{frame.line})" if frame else ""
    error = ": ".join(filter(None, [crash.exception, message]))
    return (error or "a traceback that is cut off") + where
