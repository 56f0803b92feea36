"""A wrong size is marked and mended where it is written, and no name turns into a literal."""

import pytest

from tests.support.analysis import program
from tests.support.project import Project

MLP = """
class MLP(nn.Module):
    def __init__(self, in_dim=10, hidden=8):
        super().__init__()
        self.first, self.last = nn.Linear(in_dim, hidden), nn.Linear(hidden, 2)
    def forward(self, x):
        return self.last(self.first(x))
"""
FLAGS = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("-d", "--in-dim", type=int, default=10)
args = parser.parse_args()
"""
BLOCK = """
class Block(nn.Module):
    def __init__(self, channel):
        super().__init__()
        self.gate = nn.Linear(channel, 1)
    def forward(self, x):
        return x * self.gate(x)
"""
GATE = """
class Gate(nn.Module):
    def __init__(self, channel):
        super().__init__()
        self.fc = nn.Sequential(nn.Linear(channel, channel // 2), nn.Linear(channel // 2, channel))
    def forward(self, x):
        return x * self.fc(x)
"""
DATA = "(torch.ones(4, 13))"

# The program, the text that the fix replaces, its replacement, and the fix's title.
MENDS = {
    "constant": (f"{MLP}IN_DIM = 10\nMLP(IN_DIM){DATA}", "IN_DIM = 10", "IN_DIM = 13", "Set `IN_DIM` to 13"),
    "flag": (f"{MLP}{FLAGS}MLP(args.in_dim){DATA}", "default=10", "default=13", "Set the default of `--in-dim` to 13"),
    "default": (f"{MLP}MLP(){DATA}", "in_dim=10", "in_dim=13", "Set the default of `in_dim` to 13"),
    "call": (f"{MLP}MLP(7){DATA}", "MLP(7)", "MLP(13)", "Set in_features to 13"),
    "dict": (f"{MLP}cfg = {{'n': 7}}\nMLP(cfg['n']){DATA}", "'n': 7", "'n': 13", "Set `n` to 13"),
    "dataclass": (
        f"{MLP}from dataclasses import dataclass\n@dataclass\nclass Config:\n    width: int = 7\nMLP(Config().width){DATA}",
        "int = 7", "int = 13", "Set `width` to 13",
    ),
    "shared layer": (
        f"{BLOCK}Block(5)(torch.ones(4, 5))\nBlock(7){DATA}", "Block(7)", "Block(13)", "Set in_features to 13",
    ),
    "a block that uses its width all through": (
        f"{GATE}nn.Sequential(nn.Linear(13, 6), Gate(6), nn.Linear(6, 8), Gate(4)){DATA}",
        "Gate(4)", "Gate(8)", "Set in_features to 8",
    ),
    "both ends of an autoencoder": (
        "N = 7\nx = torch.ones(4, 13)\nF.mse_loss(nn.Sequential(nn.Linear(N, 3), nn.Linear(3, N))(x), x)",
        "N = 7", "N = 13", "Set `N` to 13",
    ),
    "two models of one constant": (
        f"{MLP}N = 7\nonline, target = MLP(N), MLP(N)\nonline{DATA}\ntarget{DATA}", "N = 7", "N = 13", "Set `N` to 13",
    ),
    "one factor": (
        "STEPS, WIDTH = 5, 7\nnn.Linear(STEPS * WIDTH, 2)(torch.ones(4, 5, 13).flatten(1))",
        "= 5, 7", "= 5, 13", "Set in_features to 13",
    ),
    "a formula kept in an attribute": (
        "C = 6\nflat = C * 5 * 5\nnn.Linear(flat, 2)(nn.Conv2d(3, C, 3)(torch.ones(4, 3, 8, 8)).flatten(1))",
        "C * 5 * 5", "C * 6 * 6", "Set `flat` to `C * 6 * 6`",
    ),
    "a right number, used wrongly": (
        "H = 6\nout, _ = nn.LSTM(3, H, bidirectional=True)(torch.ones(5, 4, 3))\nnn.Linear(H, 2)(out)",
        "Linear(H,", "Linear(H * 2,", "Set in_features to `H * 2`",
    ),
    "the wrong name": (
        "def build(h):\n    return nn.Sequential(nn.Linear(13, h), nn.Linear(h, h // 2), nn.Linear(h, 2))\n"
        f"build(8){DATA}",
        "Linear(h, 2)", "Linear(h // 2, 2)", "Set in_features to `h // 2`",
    ),
    "a norm and the layer after it": (
        "C = 7\nnn.Sequential(nn.Conv2d(3, 5, 1), nn.BatchNorm2d(C), nn.Conv2d(C, 2, 1))(torch.ones(2, 3, 4, 4))",
        "C = 7", "C = 5", "Set `C` to 5",
    ),
    "classes": (
        "CLASSES = 3\nF.cross_entropy(nn.Linear(2, CLASSES)(torch.ones(2, 2)), torch.tensor([0, 4]))",
        "CLASSES = 3", "CLASSES = 5", "Set `CLASSES` to 5",
    ),
    "ids that follow the constant": (
        "V = 9\nnn.Embedding(V, 2)(torch.arange(V + 1))", "Embedding(V,", "Embedding(V + 1,", "Add 1 to `num_embeddings`",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", MENDS)
def test_the_fix_goes_where_the_number_is_written(name, tmp_path):
    text, old, new, title = MENDS[name]
    source = program(text)
    project = Project(tmp_path, source)
    explained = project.crash()
    finding = next(one for one in project.check() if one.rule == explained.rule)
    assert finding.fixes[0].title == title
    assert (explained.span, explained.fixes[0].title) == (finding.span, title)
    assert finding.span.start.line == source[: source.index(old)].count("\n") + 1
    project.apply(finding.fixes[0])
    assert project.source == source.replace(old, new)
    project.assert_runs()


NO_EDIT = {
    "from a file": (f"{MLP}import json\ncfg = json.loads('{{\"n\": 7}}')\nMLP(cfg['n']){DATA}", "cfg['n']"),
    "a length": (f"{MLP}names = ['a', 'b']\nMLP(len(names)){DATA}", "len(names)"),
    "a sum": (f"{MLP}A, B = 3, 4\nMLP(A + B){DATA}", "A + B"),
    "another model needs it": (f"{MLP}N = 7\nMLP(N)(torch.ones(4, 7))\nMLP(N){DATA}", "N"),
    "a shared block": (f"{GATE}N = 7\nGate(N)(torch.ones(4, 7))\nGate(N){DATA}", "N"),
    "an inner width in the input's place": (
        f"{MLP.replace('Linear(in_dim', 'Linear(hidden')}MLP(13, 8){DATA}", "hidden",
    ),
    "another flag was passed": (
        f"{MLP}import os, sys\nos.environ.get('X') or sys.argv.extend(['-d', '11'])\n{FLAGS}MLP(args.in_dim){DATA}",
        "args.in_dim",
    ),
}  # fmt: skip


@pytest.mark.parametrize("name", NO_EDIT)
def test_a_number_out_of_reach_is_named_and_not_edited(name, tmp_path):
    text, marked = NO_EDIT[name]
    project = Project(tmp_path, program(text))
    finding = project.crash()
    assert (project.text_at(finding.span), finding.fixes) == (marked, ())
    assert finding.message.endswith(f"`{marked}` has to be 13 here")


def test_a_literal_that_serves_several_blocks_stays(tmp_path):
    source = program(f"nn.Sequential(*[nn.Linear(7, 7) for _ in range(3)]){DATA}")
    assert Project(tmp_path, source).check()[0].fixes == ()


def test_a_constant_in_another_file_is_marked_there(tmp_path):
    source = program(f"from config import N\nnn.Linear(N, 2){DATA}")
    project = Project(tmp_path, source, config="N = 7\n")
    (finding,) = project.check()
    assert finding.span.path.name == "config.py"
    assert [note.span.path.name for note in finding.related][:1] == ["main.py"]
    project.apply(finding.fixes[0])
    project.assert_runs()


def test_a_fix_in_another_file_names_it(tmp_path):
    source = program("from config import N\nnn.Linear(N, 2)(torch.ones(4, 13).view(-1, 7))")
    (finding,) = Project(tmp_path, source, config="N = 7\n").check()
    assert finding.span.path.name == "main.py"
    assert finding.fixes[0].title.endswith("(here and in `config.py`)")


def test_the_script_that_passes_a_constant_on_is_a_related_place(tmp_path):
    source = program(f"from config import N\nfrom net import MLP\nMLP(N){DATA}")
    (finding,) = Project(tmp_path, source, config="N = 7\n", net=program(MLP)).check()
    assert [note.span.path.name for note in finding.related][:2] == ["main.py", "net.py"]
