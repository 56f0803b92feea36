"""The arguments with which a crashed script was started."""

from __future__ import annotations

import ast
import re
import shlex
from contextlib import suppress
from pathlib import Path

from torchpit.evidence.crashes.model import Crash

_OVERRIDES = "Error executing job with overrides: "
_LONGEST_LINE = 2000
# Hydra's report, and a command as a prompt or `set -x` shows it.
_COMMAND = re.compile(
    rf"{_OVERRIDES}\[[^\r\n]*\]"
    r"|[$>#%+] (?:\w+=\S* )*(?:python[\d.]*|torchrun|accelerate|deepspeed) [^\r\n]*"
)


class PrintedCommands:
    """Those in an output that comes in pieces. The output of several runs names none."""

    def __init__(self) -> None:
        self._rest = ""
        self._found: dict[bool, set[str]] = {False: set(), True: set()}  # by whether it is Hydra's

    def feed(self, text: str) -> None:
        lines, _, rest = (self._rest + text).rpartition("\n")
        self._rest = rest[-_LONGEST_LINE:]
        if any(sign in lines for sign in (_OVERRIDES, ".py ")):
            for command in _COMMAND.findall(lines):
                found = self._found[command.startswith(_OVERRIDES)]
                if len(found) < 2:
                    found.add(command[:_LONGEST_LINE])

    @property
    def only(self) -> str | None:
        return next((min(found) for found in self._found.values() if len(found) == 1), None)


def arguments_of(crash: Crash, script: Path) -> tuple[str, ...] | None:
    """None if nothing tells."""
    for command in filter(None, (crash.execution and crash.execution.command, crash.command)):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            if command.startswith(_OVERRIDES):
                return tuple(map(str, ast.literal_eval(command.removeprefix(_OVERRIDES)))) or None
            # A backslash is a part of a path on Windows, and hardly ever an escape here.
            words = shlex.split(command.replace("\\", "/"))
            for index, word in enumerate(words):
                is_module = words[index - 1] == "-m" and word.rpartition(".")[2] == script.stem
                if is_module or word.rpartition("/")[2] == script.name:
                    rest = words[index + 1 :]
                    ends = (i for i, one in enumerate(rest) if re.match(r"\d?[|&;<>]", one))
                    return tuple(rest[: next(ends, None)])
    return None
