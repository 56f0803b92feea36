"""What one script or method saves, and another one loads."""

import pytest

from tests.support.analysis import findings_in, program
from tests.support.project import EVERY_RULE, Project
from torchpit.check.analyzer import check
from torchpit.check.scheduling import ExecutionOptions
from torchpit.lsp.checks import Check, NotingSnapshot, content_in
from torchpit.rulekit import Severity
from torchpit.source.snapshot import Snapshot

NETS = program("""
    class Net(nn.Module):
        def __init__(self, width=4):
            super().__init__()
            self.body, self.head = nn.Linear(4, width), nn.Linear(width, 2)
        def forward(self, x):
            return self.head(self.body(x))
""")
START = "import argparse, os, sys\nimport numpy as np\nfrom nets import Net\nnet = Net()\n"
WRAPPED = "nn.DataParallel(net).state_dict()"
READ = "torch.load('run/last.pt', map_location='cpu')"
ANY = "torch.load(sys.argv[1], map_location='cpu')"
KEYS = "state-dict-key-mismatch"


def script(body):
    return program(f"{START}{body}\n")


def saving(saved, path="'run/last.pt'"):
    return script(f"os.makedirs('run', exist_ok=True)\ntorch.save({saved}, {path})")


def loud(findings):
    return [f for f in findings if f.severity in (Severity.ERROR, Severity.WARNING)]


def alarms(body, **scripts):
    return [f.rule for f in loud(findings_in(script(body), nets=NETS, **scripts))]


# What is saved, how it is read, and the rule.
CRASHES = {
    "module.": (WRAPPED, f"net.load_state_dict({READ})", KEYS),
    "_orig_mod.": ("torch.compile(net).state_dict()", f"net.load_state_dict({READ})", KEYS),
    "into a wrapper": ("net.state_dict()", f"nn.DataParallel(net).load_state_dict({READ})", KEYS),
    "a part": ("nn.ModuleDict({'a': net}).state_dict()", f"net.load_state_dict({READ})", KEYS),
    "nested": ("{'step': 1, 'net': net.state_dict()}", f"net.load_state_dict({READ})", KEYS),
    "not nested": ("net.state_dict()", f"net.load_state_dict({READ}['net'])", KEYS),
    "other key": ("{'weights': net.state_dict()}", f"net.load_state_dict({READ}['weight'])", KEYS),
    "as a model": ("net.state_dict()", f"net = {READ}\nnet.eval()", "checkpoint-kind-confused"),
    "NumPy": ("{'best': 100 * np.mean([1.0])}", f"print({READ})", "load-weights-only"),
    "size": ("Net(8).state_dict()", f"net.load_state_dict({READ})", "state-dict-size-mismatch"),
}


@pytest.mark.parametrize(("saved", "body", "rule"), CRASHES.values(), ids=CRASHES)
def test_the_source_foretells_the_crash_and_each_fix_mends_it(saved, body, rule, tmp_path):
    def fresh():
        return Project(tmp_path, script(body), nets=NETS, train=saving(saved))

    project = fresh()
    (finding,) = loud(project.check())
    assert (finding.rule, finding.severity) == (rule, Severity.WARNING)
    assert finding.message.endswith("(if the file is one that `train.py` saves)")
    assert project.run("train").status == 0
    assert project.run().status != 0
    for fix in finding.fixes:
        project = fresh()
        project.apply(fix)
        assert loud(project.check()) == []
        assert project.run("train").status == 0
        project.assert_runs()


def test_a_crash_is_pinned_on_the_script_that_saves(tmp_path):
    body = f"net.load_state_dict({READ})"
    project = Project(tmp_path, script(body), nets=NETS, train=saving(WRAPPED))
    assert project.run("train").status == 0
    assert project.crash().span.path.name == "train.py"
    # A file from elsewhere gets the advice that its own keys call for.
    (tmp_path / "train.py").write_text(saving("nn.Linear(1, 1).state_dict()"))
    assert project.run("train").status == 0
    (tmp_path / "train.py").write_text(saving(WRAPPED))
    assert "another architecture" in project.crash().message


SOMETIMES = "if torch.cuda.device_count() > 1: net = nn.DataParallel(net)\n"
BY_HAND = "for key in list(state): state[key[7:]] = state.pop(key)"
MATCHES = {
    "the same model": (f"net.load_state_dict({ANY})", saving(WRAPPED, "sys.argv[1]")),
    "a numbered file": (
        "net.load_state_dict(torch.load('run/epoch_10.pt', map_location='cpu'))",
        saving("{'net': net.state_dict()}", "os.path.join('run', 'epoch_%d.pt' % count())"),
    ),
    "a wrapper in some runs": (
        f"net.load_state_dict({ANY})",
        script(f"{SOMETIMES}torch.save(net.state_dict(), sys.argv[1])"),
    ),
}
QUIET = {
    "another name": (f"net.load_state_dict({READ})", saving(WRAPPED, "'run/first.pt'")),
    "another folder": (f"net.load_state_dict({READ})", saving(WRAPPED, "'old/last.pt'")),
    "another model": (f"nn.Linear(2, 2).load_state_dict({ANY})", saving(WRAPPED)),
    "perhaps released weights": (f"net.load_state_dict({ANY})", saving("{'a': net.state_dict()}")),
    "one save fits": (
        f"net.load_state_dict({ANY})",
        saving(WRAPPED) + "torch.save(net.state_dict(), 'run/final.pt')",
    ),
    "one save is out of sight": (
        f"net.load_state_dict({ANY})",
        saving(WRAPPED) + "torch.save(export(net), sys.argv[2])",
    ),
    "unwrapped under another test": (
        f"net.load_state_dict({ANY})",
        script(f"{SOMETIMES}torch.save((net.module if many() else net).state_dict(), sys.argv[1])"),
    ),
    "both wrap in some runs": (
        f"{SOMETIMES}net.load_state_dict({ANY})",
        script(f"{SOMETIMES}torch.save(net.state_dict(), sys.argv[1])"),
    ),
    "renamed by hand": (f"state = {READ}\n{BY_HAND}\nnet.load_state_dict(state)", saving(WRAPPED)),
    "renamed out of sight": (
        f"state = {READ}\nstrip(state)\nnet.load_state_dict(state['net'])",
        saving(f"{{'net': {WRAPPED}}}"),
    ),
    "either layout": (
        f"state = {READ}\nif 'net' in state: net.load_state_dict(state['net'])\n"
        "else: net.load_state_dict(state)",
        saving("{'net': net.state_dict()}"),
    ),
    "an optional entry": (
        f"state = {READ}\nif 'ema' in state: print(state['ema'])",
        saving("{'net': net.state_dict()}"),
    ),
    "tried": (
        f"try: net.load_state_dict({READ})\nexcept RuntimeError: print('wrapped')",
        saving(WRAPPED),
    ),
    "a plain float": (f"print({READ})", saving("{'best': float(np.mean([1.0]))}")),
}


@pytest.mark.parametrize(("body", "train"), MATCHES.values(), ids=MATCHES)
def test_a_file_is_known_by_its_name_or_its_model(body, train):
    assert alarms(body, train=train) == [KEYS]


@pytest.mark.parametrize(("body", "train"), QUIET.values(), ids=QUIET)
def test_a_load_that_may_work_is_left_alone(body, train):
    assert alarms(body, train=train) == []


@pytest.mark.parametrize(
    ("own", "read", "is_reported"),
    [
        ("net.state_dict(), 'run/stage1.pt'", ANY, False),
        ("net.state_dict(), sys.argv[2]", ANY, False),
        ("net.state_dict(), sys.argv[2]", READ, True),
        ("predictions(), sys.argv[2]", ANY, True),
        ("nn.Linear(2, 2).state_dict(), sys.argv[2]", ANY, True),
    ],
)
def test_a_script_may_load_what_it_saves_itself(own, read, is_reported):
    body = f"def first():\n    torch.save({own})\nnet.load_state_dict({read})\nfirst()"
    found = alarms(body, wider=saving("Net(8).state_dict()"))
    assert found == ["state-dict-size-mismatch"] * is_reported


def test_the_save_may_be_in_a_module_of_the_other_script():
    train = script("import tools\ntools.keep(nn.DataParallel(net))")
    tools = program("def keep(net):\n    torch.save(net.state_dict(), 'run/last.pt')\n")
    assert alarms(f"net.load_state_dict({READ})", train=train, tools=tools) == [KEYS]


TRAINER = """
class Trainer:
    def __init__(self, model):
        self.model, self.best = model, None
    def save(self, number):
        torch.save({{'model': self.model.state_dict()}}, f'model-{{number}}.pt')
    def load(self, number):
        {} = torch.load(f'model-{{number}}.pt', map_location='cpu')['model']
"""


def test_one_method_loads_what_another_saves():
    assert alarms(TRAINER.format("self.model")) == ["checkpoint-kind-confused"]
    assert alarms(TRAINER.format("self.best")) == []


def test_a_numpy_learning_rate_spoils_the_next_resume(tmp_path):
    body = """
optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
path = os.environ.get('CHECKPOINT', 'c' * len(sys.argv))
if os.path.exists(path):
    state = torch.load(path, map_location='cpu')
    net.load_state_dict(state['net'])
    optimizer.load_state_dict(state['optimizer'])
for step in range(100):
    for group in optimizer.param_groups:
        group['lr'] = 0.1 if step < 10 else 0.05 * (1 + np.cos(np.pi * step / 100))
torch.save({'net': net.state_dict(), 'optimizer': optimizer.state_dict()}, path)
"""
    project = Project(tmp_path, script(body), nets=NETS)
    (finding,) = loud(project.check())
    assert "np.cos" in project.text_at(finding.span)
    project.assert_runs()
    assert project.crash().span == finding.span
    (tmp_path / "c").unlink()
    project.apply(finding.fixes[0])
    assert loud(project.check()) == []
    project.assert_runs()
    project.assert_runs()


def test_the_cache_and_the_editor_follow_the_script_that_saves(tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    project = Project(folder, script(f"net.load_state_dict({READ})"), nets=NETS)
    paths, options = [project.script, folder / "nets.py"], ExecutionOptions(tmp_path / "cache")

    def checked():
        noting = NotingSnapshot(Snapshot([folder]), ())
        report = check(noting, paths, EVERY_RULE, execution=options)
        return Check(report, {path: content_in(noting, path) for path in list(noting.asked)}, 0)

    last = checked()
    for saved, expected in ((WRAPPED, [KEYS]), ("net.state_dict()", []), (WRAPPED, [KEYS])):
        assert last.holds(lambda path: content_in(Snapshot([folder]), path), 0)
        (folder / "train.py").write_text(saving(saved))
        assert not last.holds(lambda path: content_in(Snapshot([folder]), path), 0)
        last = checked()
        assert [finding.rule for finding in loud(last.report.findings)] == expected


def test_both_scripts_build_the_only_class_of_a_module_by_name():
    build = "import nets\nnet = getattr(nets, sys.argv[2])()\n"
    train = script(f"{build}torch.save({WRAPPED}, sys.argv[1])")
    assert alarms(f"{build}net.load_state_dict({ANY})", train=train) == [KEYS]
