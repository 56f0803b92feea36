"""`torchpit doctor`: what an installation of PyTorch consists of, and what is wrong with it."""

from __future__ import annotations

import json
from argparse import Namespace

from torchpit.analysis.diagnosing import Problem, diagnose
from torchpit.cli.console import BadInput, Console, ExitStatus, Style, counted
from torchpit.doctor.facts import Installation, to_json
from torchpit.doctor.interpreters import default_interpreter, interpreter_at
from torchpit.doctor.probing import CannotProbe, examine
from torchpit.doctor.summary import rows, verdict
from torchpit.rulekit import Severity

_LOUD = {Severity.ERROR: Style.RED, Severity.WARNING: Style.YELLOW}
_LONGEST_TIMEOUT = 24 * 60 * 60


def run(arguments: Namespace, out: Console, err: Console) -> ExitStatus:
    if not 0 < arguments.timeout <= _LONGEST_TIMEOUT:
        raise BadInput(f"--timeout takes seconds, above 0 and up to {_LONGEST_TIMEOUT}")
    try:
        given = arguments.python
        python = default_interpreter() if given is None else interpreter_at(given)
        found = examine(python, arguments.timeout)
    except CannotProbe as error:
        raise BadInput(str(error)) from error
    return report(found, arguments.output_format, out)


def report(found: Installation, output_format: str, out: Console) -> ExitStatus:
    problems = diagnose(found)
    loud = sum(problem.advice.severity in _LOUD for problem in problems)
    if output_format == "json":
        record = {"verdict": verdict(found), "problems": [*map(_record, problems)]}
        out.lines(json.dumps(record | to_json(found), indent=2))
    else:
        _show(found, problems, out)
        count = f"Found {counted(loud, 'problem')}." if loud else "Found no problem."
        out.line((f"{verdict(found)} {count}", Style.BOLD))
    return ExitStatus.FINDINGS if loud else ExitStatus.CLEAN


def _record(problem: Problem) -> dict[str, str]:
    rule, advice = problem
    return {
        "rule": rule,
        "severity": advice.severity.value,
        "message": advice.message,
        "next_step": advice.next_step,
    }


def _show(found: Installation, problems: list[Problem], out: Console) -> None:
    table = list(rows(found))
    width = max(len(label) for label, _ in table)
    for label, text in table:
        out.line((label.ljust(width), Style.BOLD), "  ", text)
    out.line()
    for rule, advice in problems:
        heading = (f"{advice.severity.value}[{rule}]", _LOUD.get(advice.severity, Style.CYAN))
        out.line(heading, (f": {advice.message}", Style.BOLD))
        out.line(("  help", Style.CYAN), ": ", advice.next_step)
        out.line(("     =", Style.BLUE), f" for more, run `torchpit rule {rule}`")
        out.line()
