"""The calls in `samples.txt` against real torch. They cover the rows that `op_db` does not."""

import ast
from pathlib import Path

import pytest
import torch

from tests.support.op_entries import ENTRIES
from tests.support.spellings import described, judge, spellings_of
from torchpit.models.kit.registry import registered_names
from torchpit.models.kit.rows import ROWS

_TEXT = (Path(__file__).parent / "samples.txt").read_text(encoding="utf-8")
LINES = [line for line in _TEXT.splitlines() if line and not line.startswith("#")]
NAMES = {
    "torch": torch,
    "f": lambda *size: torch.rand(size),
    "g": lambda *size: torch.rand(size, requires_grad=True),
    "i": lambda *size: torch.ones(size, dtype=torch.int64),
    "b": lambda *size: torch.ones(size, dtype=torch.bool),
}


def parsed(line):
    """The spelling, and the expressions of the arguments with the receiver first."""
    call = ast.parse(line, mode="eval").body
    name = ast.unparse(call.func)
    if "(" in name:
        return f".{call.func.attr}", [call.func.value, *call.args], call.keywords
    return name.replace("F.", "torch.nn.functional.", 1), call.args, call.keywords


def value_of(node):
    return eval(ast.unparse(node), dict(NAMES))


@pytest.mark.parametrize("line", LINES)
def test_no_fact_is_wrong(line):
    torch.manual_seed(0)
    spelling, args, keywords = parsed(line)
    assert described(spelling) is not None
    kwargs = {keyword.arg: value_of(keyword.value) for keyword in keywords}
    verdict, _ = judge(spelling, tuple(map(value_of, args)), kwargs)
    assert verdict is not None, "torch rejects this call"
    assert verdict.wrong == []
    assert "result" not in verdict.unknown


def test_every_row_is_tried_against_torch():
    registered_names()
    tried = {name for entry in ENTRIES.values() for name in entry.spellings}
    tried |= {parsed(line)[0] for line in LINES}
    tried.add(".cuda")  # it needs a GPU, and is the same cast as `.cpu`
    names = [list(spellings_of(row)) for row in ROWS]
    of_torch = [own for own in names if own[0].startswith((".", "torch."))]
    missing = [own[0] for own in of_torch if not tried.intersection(own)]
    assert not missing, f"add a line to samples.txt for each of: {' '.join(missing)}"
