"""What a finding rests on decides whether it is an error, a warning that says so, or left out."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.analysis import findings_in, program
from torchpit.check.verdict import verdict
from torchpit.facts.assumptions import Assumption, Kind
from torchpit.rulekit import Severity
from torchpit.source.files import Site, SourceFile

FLAGS = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--width", type=int, default=5)
parser.add_argument("--wide", action="store_true")
args = parser.parse_args()
"""
GPU = 'device = "cuda" if torch.cuda.is_available() else "cpu"\n'


def verdicts(source):
    """The severity of each finding, with the condition that ends its message."""
    found = (f for f in findings_in(program(source)) if f.severity.value in ("error", "warning"))
    return [(f.severity.value, f.message.partition(" (")[2][:-1]) for f in found]


@pytest.mark.parametrize(
    ("source", "condition"),
    [
        (f"{FLAGS}nn.Linear(args.width, 1)(torch.ones(3))", "with the default `--width 5`"),
        (f"{GPU}torch.ones(3).to(device) + torch.ones(3)", "when the program runs on a GPU"),
        (f"{FLAGS}layer = nn.Linear(5, 1) if args.wide else nn.Linear(3, 1)\nlayer(torch.ones(3))", "when `args.wide`"),
        (f"{FLAGS}layer = nn.Linear(3, 1) if args.wide else nn.Linear(5, 1)\nlayer(torch.ones(3))", "unless `args.wide`"),
        (
            f"{FLAGS}loss = nn.Linear(3, 1)(torch.ones(3)).tanh()\nif not args.wide:\n    loss.backward()\nloss.backward()",
            "unless `args.wide`",
        ),
        ("layer = nn.Linear(3, 1) if torch.cuda.is_available() else nn.Linear(5, 1)\nlayer(torch.ones(3))", "without a GPU"),
        ("F.cross_entropy(torch.ones(4, 3), torch.randint(0, 4, (4,)))", "for some random draws"),
        (
            "def f(x, n: int):\n    return nn.Linear(n, 1)(nn.Linear(3, 2 * n)(x))",
            "for any width above 0",
        ),
    ],
)  # fmt: skip
def test_a_warning_names_its_condition(source, condition):
    assert verdicts(source) == [("warning", condition)]


def test_a_fault_with_every_alternative_is_an_error():
    source = (
        f"{FLAGS}layer = nn.Linear(5, 1) if args.wide else nn.Linear(4, 1)\nlayer(torch.ones(3))"
    )
    assert verdicts(source) == [("error", "")] * 2


def test_a_default_is_a_related_place():
    (finding,) = findings_in(program(f"{FLAGS}torch.ones(args.width) + torch.ones(3)"))
    assert [(n.span.start.line, n.message) for n in finding.related] == [
        (6, "the default is set here")
    ]


MODEL = """
class Net(nn.Module):
    def __init__(self, bias=False):
        super().__init__()
        self.first, self.second, self.bias = nn.Linear(3, 4), nn.Linear(5, 6), bias
        self.third = nn.Linear(7, 1)
    def forward(self, x):
        {check}
        if self.bias:
            return {body}
    def reset(self, n):
        self.{replaced} = nn.Linear(3, n)
"""


@pytest.mark.parametrize(
    "check",
    [
        "pass",
        "if x.dim() != 2: raise ValueError",
        "if not x.is_floating_point() or x.dim() > 3: raise TypeError",
    ],
)
def test_an_input_check_that_raises_is_no_assumption(check):
    source = MODEL.format(check=check, body="self.second(self.first(x))", replaced="other")
    assert verdicts(source) == [("error", "")]


@pytest.mark.parametrize(
    ("body", "replaced", "is_found"),
    [
        ("self.second(self.first(x))", "first", False),
        ("self.second(self.first(x))", "second", False),
        ("self.first(x).relu() + torch.ones(9)", "first", False),
        ("self.second(self.first(x))", "third", True),
        ("self.third(self.second(torch.cat([self.first(x), x[..., :1]], -1)))", "first", True),
    ],
)
def test_a_layer_that_another_method_replaces_is_a_guess(body, replaced, is_found):
    source = MODEL.format(check="pass", body=body, replaced=replaced)
    assert bool(verdicts(source)) == is_found


def shapes_of(path):
    command = [sys.executable, "-m", "torchpit", "shapes", path.name, "--output-format", "json"]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, check=True)
    return {one["name"]: (one["shape"], one["conditions"]) for one in json.loads(done.stdout)}


def test_a_shape_says_which_default_it_rests_on(tmp_path):
    (tmp_path / "a.py").write_text(program(f"{FLAGS}x = torch.ones(args.width)\ny = x.sum()"))
    found = shapes_of(tmp_path / "a.py")
    assert found == {"x": ([5], ["with the default `--width 5`"]), "y": ([], [])}


def test_a_shape_says_which_caller_it_rests_on(tmp_path):
    (tmp_path / "a.py").write_text(program("def f(x):\n    y = x.relu()\n    z = torch.ones(2)"))
    (tmp_path / "train.py").write_text(program("from a import f\nf(torch.ones(3))"))
    found = shapes_of(tmp_path / "a.py")
    assert found == {"y": ([3], ["as called from `train.py`"]), "z": ([2], [])}


def test_two_sizes_never_share_a_name(tmp_path):
    source = """
        def length(x):
            n = x.size(0)
            return n
        def pairs(a, b):
            both = torch.ones(length(a), length(b))
        def rebound(a, b):
            n = a.size(0)
            first = torch.ones(n)
            n = b.size(0)
            second = torch.ones(n)
    """
    (tmp_path / "a.py").write_text(program(source))
    found = {name: shape for name, (shape, _) in shapes_of(tmp_path / "a.py").items()}
    assert found == {"both": ["n", "n′"], "first": ["n"], "second": ["n′"]}


SHARED = """
from elsewhere import options
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.keeps, self.widens = nn.Linear(4, {width}), nn.Linear({width}, 8)
    def block(self, layer, x, index):
        if options.residual[index]:
            return x + layer(x)
        return layer(x)
    def forward(self, x):
        return self.block(self.widens, self.block(self.keeps, x.view(2, 4), 0), 1)
"""


def test_a_line_that_works_for_another_call_fails_only_if_its_test_lets_this_one_through():
    assert verdicts(SHARED.format(width=4)) == []
    called = SHARED.format(width=4) + "Net()(torch.ones(8))"
    assert verdicts(called) == [("warning", "when `options.residual[index]`")]


def test_a_line_that_works_for_no_call_is_an_error():
    assert {severity for severity, _ in verdicts(SHARED.format(width=5))} == {"error"}


OPTIONAL_SKIP = """
class Decoder(nn.Module):
    def __init__(self, skip=True):
        super().__init__()
        self.skip, self.first, self.last = skip, nn.Linear(4, 4), nn.Linear(8, 1)
    def decode(self, x, early=None):
        x = self.first(x)
        return self.last(torch.cat([x, early], -1) if self.skip else x)
    def forward(self, x):
        if self.skip:
            return self.decode(x, x)
        return self.decode(x)
"""


def test_a_line_that_fails_only_for_a_caller_with_a_rare_option_is_no_error():
    assert "error" not in dict(verdicts(OPTIONAL_SKIP))
    called = f"{FLAGS}{OPTIONAL_SKIP}Decoder(not args.wide)(torch.ones(2, 4))"
    assert [severity for severity, _ in verdicts(called)] == ["warning"]


def test_a_fault_that_needs_a_mix_of_variants_is_left_out():
    file = SourceFile(Path("main.py"), "a\nb\n")
    sites = (Site(file, statement) for statement in file.tree.body)
    first, second = (Assumption(Kind.VARIANT, f"when `{site.text}`", site) for site in sites)
    assert verdict(Severity.ERROR, (first,)) == (Severity.WARNING, "when `a`")
    assert verdict(Severity.ERROR, (first, second)) is None


MENU = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("--model", {flag})
name = parser.parse_args().model
class First(nn.Module):
    def forward(self, x):
        return {first}
class Last(nn.Module):
    def forward(self, x):
        return {last}
if name == "first":
    model = First()
elif name == "plain":
    model = {plain}
elif name == "last":
    model = Last()
else:
    raise ValueError(name)
model(torch.ones(8, 16))
"""
FOR_IMAGES, FOR_TOKENS = "x.permute(0, 2, 3, 1)", "F.embedding(x, torch.ones(5, 3))"


def menu(flag="default='first'", first="x", plain="nn.ReLU()", last="x"):
    return verdicts(MENU.format(flag=flag, first=first, plain=plain, last=last))


@pytest.mark.parametrize("flag", ["default='first'", "default='other'", "required=True"])
@pytest.mark.parametrize("last", [FOR_IMAGES, FOR_TOKENS])
def test_another_model_may_be_meant_for_other_data(flag, last):
    assert menu(flag, last=last) == []


def test_the_default_model_must_take_the_data():
    assert menu(first=FOR_IMAGES) == [("error", "")]


def test_data_that_no_model_takes_is_reported():
    found = menu("required=True", FOR_IMAGES, "First()", FOR_TOKENS)
    assert [severity for severity, _ in found] == ["error", "error"]


def test_a_size_inside_another_model_names_the_tests_that_choose_it():
    condition = 'unless `name == "first"` and unless `name == "plain"`'
    assert menu(last="x + torch.ones(12)") == [("warning", condition)]


def test_a_layer_for_another_rank_that_a_setting_out_of_sight_may_choose():
    source = """
        from elsewhere import options
        def convolution(rank=2):
            return nn.Conv1d(3, 4, 1) if rank == 1 else nn.Conv2d(3, 4, 1)
        convolution(**options)(torch.ones(2, 3, 8, 8))
    """
    assert verdicts(source) == []


@pytest.mark.parametrize(
    ("call", "count"), [("Net(width=6)", 0), ("Net(6)", 0), ("Net(**options)", 1), ("None", 1)]
)
def test_a_default_that_each_call_in_the_file_overrides(call, count):
    source = f"""
        class Net(nn.Module):
            def __init__(self, width=4, head=6):
                super().__init__()
                self.body, self.head = nn.Linear(3, width), nn.Linear(head, 2)
            def forward(self, x):
                return self.head(self.body(x))
        def small(options):
            return {call}
    """
    assert len(verdicts(source)) == count
