"""Things that are built by name, and what their findings assume."""

import subprocess
import sys

import pytest

from tests.support.analysis import program, trace_of
from tests.support.reality import claims_in
from torchpit.check.analyzer import check
from torchpit.check.shapes import FileShapes
from torchpit.check.tracing import Tracer
from torchpit.interpreter.entries import interpret
from torchpit.project.settings import Settings
from torchpit.query.trace import Trace
from torchpit.query.wording import show_shape
from torchpit.rulekit import Severity
from torchpit.source.modules import Answers
from torchpit.source.positions import Position
from torchpit.source.snapshot import Snapshot

FLAGS = program("""
    import argparse, importlib, os, sys
    from pathlib import Path
    parser = argparse.ArgumentParser()
    parser.add_argument("--arch", default="small")
    parser.add_argument("--loud", default="SMALL")
    parser.add_argument("--depth", type=int, default=18)
    parser.add_argument("--other", action="store_true")
    args = parser.parse_args()
""")
NETS = program("""
    class Net(nn.Module):
        def __init__(self, width=3, **others):
            super().__init__()
            self.width = width
            self.head = nn.Linear(4, width)
        def forward(self, x):
            return self.head(x)
    def small(): return Net(3)
    def large(): return Net(9)
    net18 = small
""")
REGISTRY = """
MODELS = {}
def register(maker):
    if maker.__name__ in MODELS:
        raise KeyError(maker.__name__)
    MODELS[maker.__name__] = maker
    return maker
def build(name):
    if name not in MODELS:
        raise KeyError(name)
    return MODELS[name]()
"""
MEMBER = (
    "from torch import nn\nfrom {0}.registry import register\n"
    "@register\ndef {1}(): return nn.Linear(4, {2})\n"
)
SCANNING = """
import importlib, os
for file in os.listdir(os.path.dirname(__file__)):
    if file.endswith("_net.py"):
        importlib.import_module(f".{file[:-3]}", __package__)
"""
FILES = {
    "nets": NETS,
    "plugins/small": "from nets import small as Model",
    "vendor/code/hidden": "from nets import small",
    "zoo/__init__": "from . import first_net, second_net",
    "scan/__init__": SCANNING,
    **{f"{package}/registry": REGISTRY for package in ("zoo", "scan")},
    **{f"{package}/first_net": MEMBER.format(package, "large", 9) for package in ("zoo", "scan")},
    **{f"{package}/second_net": MEMBER.format(package, "small", 3) for package in ("zoo", "scan")},
}
ARCH = "with the default `--arch 'small'`"
# Each line makes a model with 3 outputs, under the condition beside it.
BUILT = {
    "model = {'small': nets.small, 'large': nets.large}[args.arch]()": ARCH,
    "model = {'small': nets.small(), 'large': nets.large()}[args.arch]": ARCH,
    "model = {'small': nets.small}.get(args.arch)()": ARCH,
    "cls, n = {'small': (nets.Net, 3)}[args.arch]; model = cls(n)": ARCH,
    "model = nn.Linear(4, {'small': {'n': 3}}[args.arch]['n'])": ARCH,
    "model = nets.Net(**{'small': {}, 'large': {'width': 9}}[args.arch])": ARCH,
    "model = nn.Linear(4, getattr(nets, args.arch)().width)": ARCH,
    "model = nn.Sequential(nets.__dict__[args.arch]())": ARCH,
    "{'small': lambda: setattr(args, 'n', 3)}[args.arch](); model = nn.Linear(4, args.n)": ARCH,
    "model = getattr(nets, args.arch.split('_')[0][:5])()": ARCH,
    "model = vars(nets)[args.arch]()": ARCH,
    "from nets import small; model = globals()[args.arch]()": ARCH,
    "model = getattr(nets, args.loud.lower())()": "with the default `--loud 'SMALL'`",
    "model = getattr(nets, f'net{args.depth}')()": "with the default `--depth 18`",
    "model = getattr(nets, 'net%d' % args.depth)()": "with the default `--depth 18`",
    "model = getattr(nets, 'net' + str(args.depth))()": "with the default `--depth 18`",
    "model = getattr(nets, '{}'.format(args.arch).replace('-', '_'))()": ARCH,
    "model = importlib.import_module('plugins.' + args.arch).Model()": ARCH,
    "model = getattr(importlib.import_module(f'.{args.arch}', 'plugins'), 'Model')()": ARCH,
    "model = importlib.import_module('plugins.small').__getattribute__('Model')()": "",
    "model = nets.__dict__['small']()": "",
    "model = nn.__dict__['Linear'](4, 3)": "",
    "from zoo.registry import build; model = build(args.arch)": ARCH,
    "from zoo.registry import build; model = build('small')": "",
    "from scan.registry import MODELS; model = MODELS[args.arch]()": ARCH,
    "sys.path.append('vendor/code'); import hidden; model = hidden.small()": "",
    "sys.path.insert(0, os.path.join(os.path.dirname(__file__), 'vendor', 'code'));"
    "import hidden; model = hidden.small()": "",
    "sys.path.append(str(Path(__file__).parent / 'vendor' / 'code'));"
    "import hidden; model = hidden.small()": "",
    "model = (lambda arch, **rest: getattr(nets, arch)())(**vars(args))": ARCH,
    "model = (lambda arch, **rest: getattr(nets, arch)())(**args.__dict__)": ARCH,
    "model = (lambda **rest: nets.Net(**rest))(**vars(args))": "",
    "more = argparse.ArgumentParser(parents=[parser], add_help=False).parse_args();"
    "model = getattr(nets, more.arch)()": ARCH,
}
HEAD = f"{FLAGS}import nets\n"
PICKED = f"{HEAD}model = getattr(nets, args.arch)()\n"


class Project:
    """On the disk, as packages are folders."""

    def __init__(self, root):
        self.root, self.main = root, root / "main.py"
        for name, text in FILES.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / f"{name}.py").write_text(text)

    def snapshot(self, source):
        return Snapshot([self.root], {self.main: source})

    def trace(self, source):
        snapshot = self.snapshot(source)
        return Trace(interpret(snapshot, snapshot.read(self.main), lambda: False))

    def claim(self, source, name):
        claims = claims_in([self.trace(source)], self.main)
        return next(facts for (_, own), facts in claims.items() if own == name)

    def problems(self, source):
        report = check(self.snapshot(source), [self.main], Settings())
        assert report.failures == []
        return [f for f in report.findings if f.severity in (Severity.ERROR, Severity.WARNING)]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.mark.parametrize("line", BUILT)
def test_a_fault_after_it_names_the_default(project, line):
    source = f"{HEAD}{line}\ny = model(torch.ones(2, 4))\nz = y @ torch.ones(5, 6)\n"
    assert show_shape(project.claim(source, "y").shape) == "[2, 3]"
    (finding,) = project.problems(source)
    assert finding.rule == "matmul-shape-mismatch"
    assert finding.severity is (Severity.WARNING if BUILT[line] else Severity.ERROR)
    assert finding.message.endswith(f"({BUILT[line]})") or not BUILT[line]


def test_python_builds_the_same_models(project):
    after = "\nassert model(torch.ones(2, 4)).shape == (2, 3)\nsys.modules.pop('hidden', None)\n"
    project.main.write_text(HEAD + after.join([*BUILT, ""]))
    subprocess.run([sys.executable, "main.py"], cwd=project.root, check=True)


def test_a_fault_inside_it_is_a_warning(project):
    (finding,) = project.problems(f"{PICKED}model(torch.ones(2, 7))")
    assert finding.severity is Severity.WARNING
    assert finding.message.endswith(f"({ARCH})")


@pytest.mark.parametrize(
    "test",
    ["True", "args.other", "args.arch == 'large'", "hasattr(model, 'aux')", "model.width > 5",
     "not isinstance(model, nets.Net)", "getattr(nets, args.arch) is nets.large"],
)  # fmt: skip
def test_no_branch_is_switched_off_and_other_faults_stay_errors(project, test):
    (finding,) = project.problems(f"{PICKED}if {test}:\n    torch.ones(2, 3) @ torch.ones(2, 3)")
    assert finding.severity is Severity.ERROR


@pytest.mark.parametrize(
    "test",
    [
        "args.other",
        "args.arch == 'large'",
        "model.width == 9",
        "'large' in args.arch",
        "args.arch[:2] == 'la'",
    ],
)
def test_the_default_is_not_mixed_with_an_unusual_arm(project, test):
    assert (
        project.problems(f"{PICKED}if {test}:\n    model(torch.ones(2, 4)) @ torch.ones(9, 6)")
        == []
    )


def test_an_arm_for_another_name_does_not_get_the_default(project):
    source = f"{HEAD}if args.arch != 'small':\n    y = getattr(nets, args.arch)()(torch.ones(2, 4))"
    assert project.claim(source, "y") is None


def test_an_empty_default_picks_nothing(project):
    flag = "parser.add_argument('--name', default='')\nname = parser.parse_args().name"
    source = (
        f"{HEAD}{flag}\ny = importlib.import_module('zoo.' + name).first_net.large()(torch.ones(4))"
    )
    assert project.claim(source, "y") is None


def test_the_batches_of_a_picked_dataset_name_the_default(project):
    dataset = """
class Rows(torch.utils.data.Dataset):
    def __len__(self): return 8
    def __getitem__(self, index): return torch.ones(3)
for x in torch.utils.data.DataLoader({"small": Rows}[args.arch](), batch_size=2):
    nn.Linear(5, 1)(x)
"""
    (finding,) = project.problems(HEAD + dataset)
    assert finding.message.endswith(f"({ARCH})")


def test_a_fault_after_a_join_still_names_the_default(project):
    (finding,) = project.problems(
        f"{PICKED}y = model(torch.ones(2, 4))\nif os.getenv('A'):\n    y = y.relu()\n"
        "torch.zeros(y.shape) @ torch.ones(5, 6)"
    )
    assert finding.message.endswith(f"({ARCH})")


def test_shapes_name_the_default_only_where_they_rest_on_it(project):
    source = f"{PICKED}x = torch.ones(2, 4)\ny = model(x).relu()\n"
    shapes = FileShapes(Tracer(project.snapshot(source)), project.main)
    assert [one.conditions for one in shapes.assignments()] == [[], [ARCH]]
    _, hover = shapes.summary_at(Position(PICKED.count("\n"), 1))
    assert hover == f"Net: [2, 4] → [2, 3] · 15 parameters · {ARCH}"


def test_a_registry_runs_only_the_modules_that_it_needs(project):
    run = project.trace(f"{HEAD}from zoo.registry import build\nbuild(args.arch)").run
    ran = {event.site.file.path.name for event in run.events}
    assert ran & {"first_net.py", "second_net.py"} == {"second_net.py"}
    assert "first_net.py" in [file.path.name for file in run.files_read]


def test_a_table_with_unknown_keys_is_not_taken_for_a_registry():
    modules = {
        "tables": "import vendor, user\nBY_NAME = {name: mode for mode, name in vendor.MODES.items()}\nEMPTY = {}",
        "user": "MODE = 'bilinear'",
    }
    for table, files in (("BY_NAME", 2), ("EMPTY", 3)):
        trace = trace_of(f"import torch, tables\ntables.{table}['bilinear']", **modules)
        assert len(trace.files) == files


def test_a_new_file_in_a_package_that_scans_itself_outdates_the_result(project):
    source = f"{HEAD}from scan.registry import build\nbuild(args.arch)"
    answers = project.trace(source).run.answers
    assert Answers(project.snapshot(source)).agree_with(answers)
    (project.root / "scan" / "new_net.py").touch()
    assert not Answers(project.snapshot(source)).agree_with(answers)


@pytest.mark.parametrize(
    "change",
    ["vars(args).update(width=9)", "args.__dict__['width'] = 9", "setattr(args, input(), 9)",
     "parser.add_argument(input()); args = parser.parse_args()"],
)  # fmt: skip
def test_flags_that_may_have_been_added_replace_a_parameters_default(project, change):
    use = "nets.Net(**vars(args))(torch.ones(2, 4)) @ torch.ones(9, 6)"
    assert project.problems(f"{HEAD}{change}\n{use}") == []
