"""A replayed call leaves the trace that running it would, and so the same findings and shapes."""

from pathlib import Path

import pytest

from tests.support.analysis import MAIN, program, snapshot_of
from tests.support.same_traces import first_difference
from torchpit.check.outcomes import outcome_of
from torchpit.check.shapes import FileShapes
from torchpit.check.tracing import Tracer
from torchpit.evidence.environment.libraries import Libraries
from torchpit.evidence.environment.versions import TorchRange
from torchpit.interpreter import summaries
from torchpit.interpreter.budget import Effort
from torchpit.rulekit.catalogue import all_rules
from torchpit.source.snapshot import Snapshot

RULES = Path(__file__).parents[2] / "rules" / "torchpit_rules"
EXAMPLES = [path for path in sorted(RULES.glob("*/*/examples/*.py")) if "for " in path.read_text()]

SCRIPT = """
import argparse
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--norm", action="store_true")
parser.add_argument("--width", type=int, default=8)
args = parser.parse_args()
SCALE, seen = 2, []

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(8, args.width), nn.Linear(args.width, 2)
        self.blocks = nn.ModuleList(nn.Linear(args.width, args.width) for _ in range(6))
        self.norm = nn.LayerNorm(args.width) if args.norm else None
        self.drop, self.cut = nn.Dropout(), 2

    def forward(self, x, state=None):
        x = self.first(x)
        for block in self.blocks:
            x = x + self.drop(block(x).relu())
        if self.norm is not None:
            x = self.norm(x)
        {inside}
        return self.last(x)

model, state = Net(), torch.zeros(8)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = DataLoader(TensorDataset(torch.randn(64, 8), torch.randint(0, 2, (64,))), batch_size=16)
for epoch in range(5):
    for step, (x, y) in enumerate(loader):
        {before}
        out = model(x, state)
        loss = F.cross_entropy(out, y)
        {after}
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    {each_epoch}
"""
VARIANTS = {
    "plain": {},
    "a branch on the data": {"inside": "x = x.tanh() if x.sum() > 0 else x.sigmoid()"},
    "a view of a weight": {"inside": "x = x @ self.blocks[0].weight.t()"},
    "a write to the input": {"inside": "state.add_(1)", "before": "state = torch.zeros(8)"},
    "a write to what may be a view": {"inside": "undefined(state)", "before": "import numpy as np; whole = np.ones((4, 2)); state = whole[undefined()]"},
    "a write to the result": {"after": "out.mul_(2); out.unsqueeze_(0)"},
    "a step before the backward pass": {"after": "optimizer.step()"},
    "a graph that is carried over": {"inside": "x = x + state.sum()", "after": "state = out"},
    "an attribute that each call sets": {"inside": "self.features = x"},
    "an attribute that each call reads": {"inside": "x = x[:, : self.cut]", "each_epoch": "model.cut = 3"},
    "a global that changes": {"inside": "x = x * SCALE", "each_epoch": "SCALE = torch.ones(5)"},
    "a list outside": {"inside": "seen.append(x)"},
    "a list that is passed": {"inside": "state.append(1)", "before": "state = [0] * step"},
    "evaluation with no way back": {"each_epoch": "model.eval(); model(x)"},
    "weights that get frozen": {"each_epoch": "model.requires_grad_(False)"},
    "a model that is converted": {"each_epoch": "model.half()"},
    "a call out of sight": {"inside": "x = x + undefined(x)"},
    "a model that escapes": {"each_epoch": "undefined(model)"},
    "a batch out of sight": {"before": "x = undefined(step)"},
    "a test that the caller made": {"before": "if args.norm: model(x)"},
    "a closure": {"inside": "x = (lambda: x * 2)()"},
    "a generator that comes out": {"inside": "self.later = (x for _ in range(2))"},
    "a fault": {"inside": "x = x.view(-1, 7, 11).t()"},
    "no gradients": {"before": "with torch.no_grad(): model(x)"},
}  # fmt: skip


def script(name, **more):
    return program(SCRIPT.format(**dict.fromkeys(("inside", "before", "after", "each_epoch"), "") | VARIANTS[name] | more))  # fmt: skip


@pytest.fixture
def replays(monkeypatch):
    found, replay = [], summaries.Summaries._replay
    monkeypatch.setattr(summaries.Summaries, "_replay", lambda *a: found.append(1) or replay(*a))
    return found


@pytest.fixture
def eagerly(monkeypatch):
    """Every call that can be is replayed, whether or not that pays."""
    monkeypatch.setattr(summaries, "_LEAST_STEPS", 0)
    monkeypatch.setattr(summaries, "_MOST_MISSES", 8)
    monkeypatch.setattr(summaries, "_MOST_PARTS", 600)
    monkeypatch.setattr(summaries, "_passes_to_come", lambda passes: 2)


def traces(snapshot, path, **effort):
    tracers = [Tracer(snapshot, effort=Effort(reuses=on, **effort)) for on in (True, False)]
    found = [tracer.trace(snapshot.read(path)) for tracer in tracers]
    assert [tracer.failures for tracer in tracers] == [[], []]
    return found


def difference(snapshot, path, **effort):
    on, off = traces(snapshot, path, **effort)
    return first_difference(on.run, off.run)


def long_script():
    return script("plain", inside="x = x.tanh() + 1; " * 30)


def test_a_model_in_a_training_loop_runs_once(replays):
    assert difference(snapshot_of(long_script()), MAIN) is None
    assert len(replays) == 3  # two epochs of two batches


def test_a_model_that_runs_only_twice_is_not_recorded(monkeypatch):
    recorded, record = [], summaries.Summaries._record
    monkeypatch.setattr(summaries.Summaries, "_record", lambda *a: recorded.append(1) or record(*a))
    traces(snapshot_of(long_script().replace("in range(5)", "in [0]")), MAIN)
    assert not recorded
    traces(snapshot_of(long_script()), MAIN)
    assert recorded


def test_the_comparison_sees_one_changed_fact():
    on, off = traces(snapshot_of(script("plain")), MAIN)
    off.run.ops[-5].inputs = (off.run.ops[3],)
    assert first_difference(on.run, off.run)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_trace_is_the_same(name, eagerly):
    assert difference(snapshot_of(script(name)), MAIN) is None


@pytest.mark.parametrize("name", VARIANTS)
def test_findings_and_shapes_are_the_same(name, eagerly):
    snapshot = snapshot_of(script(name))
    file, results = snapshot.read(MAIN), []
    for reuses in (True, False):
        tracer = Tracer(snapshot, effort=Effort(reuses=reuses))
        outcome = outcome_of(file, tracer, all_rules(), TorchRange((2, 13), (2, 13)), Libraries())
        findings = [(f.rule, f.severity, f.span, f.message, f.related) for f in outcome.findings]
        results.append((findings, outcome.failures, FileShapes(tracer, MAIN).labels()))
    assert results[0] == results[1]


@pytest.mark.parametrize("side_work", [0, 150, 300, 450])
def test_a_budget_ends_at_the_same_place(side_work, eagerly):
    snapshot = snapshot_of(script("no gradients"))
    assert difference(snapshot, MAIN, side_work=side_work, helper=side_work) is None


PROBE = """
class Probe(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(args.width)

    def forward(self, x, notes):
        notes["seen"] = self.norm(x)

probe = Probe()
model, state = """


@pytest.mark.parametrize("side_work", [20, 40])
def test_side_work_inside_a_call_is_forgotten_alike(side_work, eagerly):
    text = script("plain", inside="with torch.no_grad(): probe(x, {})")
    text = text.replace("model, state = ", PROBE)
    text += "for _ in range(3):\n    for _ in range(3):\n        model(x)\n"
    assert difference(snapshot_of(text), MAIN, side_work=side_work) is None


def test_the_rules_examples_have_the_same_traces(eagerly, replays):
    differences = {path: difference(Snapshot([path.parent]), path) for path in EXAMPLES}
    assert not any(differences.values()), differences
    assert replays
