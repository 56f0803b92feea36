import pytest

from tests.support.analysis import findings_in
from torchpit.source.repair import parse_with_repair

SCRIPT = '''\
import torch

def scale(values, factor=2):
    """Doubles
    each value."""
    total = {"sum": 0, "items": [
        1, 2]}
    for value in values:
        if value > 0:
            total["sum"] += value * factor
        else:
            print(f"skipping {value}")
    try:
        with open("log") as log:
            log.write('done')
    except OSError:
        pass
    return total

class Model:
    def run(self):
        x = torch.zeros(2, 3).t()
        return x.view(-1)
'''
LINES = SCRIPT.split("\n")
VIEW_LINE = LINES.index("        return x.view(-1)") + 1


@pytest.mark.parametrize("row", [2, *range(5, 18)])
def test_a_finding_survives_every_prefix_of_a_line_elsewhere(row):
    for length in range(len(LINES[row])):
        source = "\n".join([*LINES[:row], LINES[row][:length], *LINES[row + 1 :]])
        assert [finding.span.start.line for finding in findings_in(source)] == [VIEW_LINE], source


@pytest.mark.parametrize(
    "typed",
    ["y = foo(", "y = [1,", "if x", "for i in", "y = 'abc", "x.", "def g(", "with a as", "@"],
)
def test_a_finding_survives_a_new_line_in_its_own_function(typed):
    source = SCRIPT.replace("        return x.view", f"        {typed}\n        return x.view")
    assert [finding.span.start.line for finding in findings_in(source)] == [VIEW_LINE + 1]


def test_what_a_broken_line_assigns_is_forgotten():
    assert (
        findings_in(
            SCRIPT.replace("        return x.v", "        x = x.contiguous(\n        return x.v")
        )
        == []
    )


def test_several_broken_lines_are_each_reported():
    parsed = parse_with_repair("a = (\nb = 1\nc = 1 +\nd = 'x\ne = 2\n")
    assert not parsed.is_beyond_repair
    assert len(parsed.problems) == 3
    assert [node.lineno for node in parsed.tree.body] == [1, 2, 3, 4, 5]


def test_a_bom_in_a_buffer_shifts_no_position():
    (finding,) = findings_in("\ufeffimport torch; x = torch.zeros(2, 3).t(); x.view(-1)\n")
    assert finding.span.start.column == len("\ufeffimport torch; x = torch.zeros(2, 3).t(); ")
