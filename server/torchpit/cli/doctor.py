"""`torchpit doctor`: what an installation of PyTorch consists of, and what is wrong with it."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Iterator

from torchpit.check.diagnosing import Problem, diagnose
from torchpit.cli.console import BadInput, Console, ExitStatus, Style, counted
from torchpit.evidence.doctor.facts import Installation, to_json
from torchpit.evidence.doctor.interpreters import default_interpreter, interpreter_at
from torchpit.evidence.doctor.probing import CannotProbe, examine
from torchpit.evidence.doctor.summary import rows, verdict
from torchpit.rulekit import Severity

_LOUD = {Severity.ERROR: Style.RED, Severity.WARNING: Style.YELLOW}
_LONGEST_TIMEOUT = 24 * 60 * 60
_MOST_PRINTED_LINES = 30


def run(arguments: Namespace, out: Console, err: Console) -> ExitStatus:
    if not 0 < arguments.timeout <= _LONGEST_TIMEOUT:
        raise BadInput(f"--timeout takes seconds, above 0 and up to {_LONGEST_TIMEOUT}")
    try:
        given = arguments.python
        python = default_interpreter() if given is None else interpreter_at(given)
        found = examine(python, arguments.timeout)
    except CannotProbe as error:
        raise BadInput(str(error)) from error
    return report(found, arguments.output_format, out, is_in_editor=arguments.in_editor)


def report(
    found: Installation, output_format: str, out: Console, *, is_in_editor: bool = False
) -> ExitStatus:
    problems = diagnose(found)
    loud = sum(problem.advice.severity in _LOUD for problem in problems)
    if output_format == "json":
        record = {"verdict": verdict(found), "problems": [*map(_record, problems)]}
        out.lines(json.dumps(record | to_json(found), indent=2))
    else:
        _show(found, problems, out, is_in_editor)
        for hint in _hints(found, is_in_editor):
            out.line(hint)
        count = f"Found {counted(loud, 'problem')}." if loud else "Found no problem."
        out.line((f"{verdict(found)} {count}", Style.BOLD))
    return ExitStatus.FINDINGS if loud else ExitStatus.CLEAN


def _record(problem: Problem) -> dict[str, str]:
    rule, advice, _ = problem
    return {
        "rule": rule,
        "severity": advice.severity.value,
        "message": advice.message,
        "next_step": advice.next_step,
    }


def _show(found: Installation, problems: list[Problem], out: Console, is_in_editor: bool) -> None:
    table = list(rows(found))
    width = max(len(label) for label, _ in table)
    for label, text in table:
        out.line((label.ljust(width), Style.BOLD), "  ", text)
    out.line()
    for rule, advice, printed in problems:
        heading = (f"{advice.severity.value}[{rule}]", _LOUD.get(advice.severity, Style.CYAN))
        out.line(heading, (f": {advice.message}", Style.BOLD))
        for line in printed.strip().splitlines()[-_MOST_PRINTED_LINES:]:
            out.line(("     |", Style.BLUE), f" {line}")
        out.line(("  help", Style.CYAN), ": ", advice.next_step)
        more = (
            "follow the link on the rule's name" if is_in_editor else f"run `torchpit rule {rule}`"
        )
        out.line(("     =", Style.BLUE), f" for more, {more}")
        out.line()


def _hints(found: Installation, is_in_editor: bool) -> Iterator[str]:
    """How to run it otherwise, which the rules cannot know."""
    if "torch" not in found.packages:
        how = 'check again and choose "Another Python…"' if is_in_editor else "use `--python`"
        yield f"To examine another environment, {how}."
    if not is_in_editor and any(failure.kind == "timeout" for failure in found.failures):
        yield "To allow each step more time, use `--timeout`."
