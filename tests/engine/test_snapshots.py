"""An import that is copied leaves the trace that running it would, whatever ran before it."""

import gc
import itertools
import textwrap

import pytest

from tests.support.analysis import ROOT, program
from tests.support.same_traces import first_difference
from torchpit.check.outcomes import outcome_of
from torchpit.check.shapes import FileShapes
from torchpit.check.tracing import Tracer
from torchpit.evidence.environment.libraries import Libraries
from torchpit.evidence.environment.versions import TorchRange
from torchpit.facts.conditions import forget_verdicts
from torchpit.facts.objects import ModuleScope
from torchpit.interpreter.budget import Effort
from torchpit.interpreter.snapshots import effects, inputs, loading, store
from torchpit.rulekit.catalogue import all_rules
from torchpit.source.snapshot import Snapshot

COMMON = """
import functools, os
import vendor

WIDTH, MODELS, ORDER, calls = 8, {}, [], 0
settings, log = vendor.settings(), vendor.logger()
IS_FAST = os.environ.get("FAST") == "1"

def register(cls):
    MODELS[cls.__name__] = cls
    ORDER.append(cls)
    return cls

def count():
    global calls
    calls += 1
    return calls

def describe(name, verbose=False):
    words = [f"{name} {index}" for index in range(12)]
    if verbose:
        ORDER.clear()
    return " ".join(words)

def late():
    import extra
    return extra.DEPTH

narrow = functools.partial(nn.Linear, 4)
"""
LIBRARY = """
import collections, functools
import common
from common import count, describe, late, log, narrow, register, settings

SIZE = common.WIDTH
{body}

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(SIZE, 2)

    def forward(self, x):
        return self.layer(x)
"""
BODIES = {
    "definitions": "",
    "a registry": "@register\nclass Wide(nn.Module): pass",
    "a counter": "SIZE += count()",
    "a write to another module": "common.WIDTH = 16; common.added = SIZE",
    "an attribute of an unknown": "SIZE = settings.width; log.info('loaded')",
    "a test that others make too": "if common.IS_FAST or settings.deep:\n    SIZE = 16",
    "a test of its own": "mode = common.vendor.mode()\nif mode and not settings.deep:\n    SIZE = 16",
    "a costly helper": "NAMES = describe('a'), describe('b'), describe('c'), describe('d')",
    "an import on the way": "SIZE += late()",
    "a circular import": "import cycle\nSIZE += cycle.HALF",
    "closures": "make = functools.partial(nn.Linear, SIZE)\nPoint = collections.namedtuple('Point', 'x y')",
    "another module's closure": "head = narrow(SIZE)",
    "a generator": "def sizes():\n    yield SIZE\nwaiting = sizes()",
    "a mode": "@torch.no_grad()\ndef infer(x): return x\ntorch.set_default_dtype(torch.float64)",
    "tensors": "MEAN = torch.zeros(SIZE, requires_grad=True).view(2, -1) * 2",
    "an escape": "common.vendor.keep(common.MODELS, common.ORDER)",
    "a callback that fills a table": "common.vendor.call_later(register)",
    "a look at the process group": "IS_SHARED = torch.distributed.is_initialized()",
    "a variable by an unknown name": "import extra\nchosen = getattr(extra, settings.name)",
    "a config in Python": "import runpy\nSIZE = runpy.run_path('extra.py')['DEPTH']",
}
NEVER_SHARED = {
    "a fault": "torch.ones(2, 3) @ torch.ones(SIZE, 3)",
    "the command line": "import sys\nNAME = sys.argv[0]",
    "a backward pass": "torch.ones(2, requires_grad=True).sum().backward()",
}
# What a script does before it imports the library.
BEFORE = [
    "",
    "import common",
    "import common\ncommon.WIDTH = 13\ncommon.count()",
    "import common, extra\n@common.register\nclass Own(nn.Module): pass",
    "import other",
    "from common import describe\ndescribe('x', True); describe('y'); describe('z')",
    "from common import IS_FAST, settings\nif settings.deep: size = settings.width\nif not IS_FAST: pass",
    "torch.set_grad_enabled(False)\nfirst = torch.ones(3, requires_grad=True)",
    "torch.distributed.init_process_group('gloo')",
]
SCRIPT = """
{before}
import common, library
out = library.Net()(torch.ones(4, 13))
rows = torch.ones(common.WIDTH, common.calls + len(common.ORDER), len(common.MODELS))
"""
OTHERS = {
    "common": program(COMMON),
    "extra": "DEPTH = 3\n",
    "cycle": "import library\nHALF = library.SIZE // 2\n",
    "other": "import common\n@common.register\nclass Other: pass\nNAME = common.describe('o')\n",
}
SCRIPTS = [ROOT / f"script_{index}.py" for index in range(len(BEFORE))]


def project(body, **changed):
    texts = OTHERS | {"library": program(LIBRARY.format(body=body))} | changed
    buffers = {ROOT / f"{name}.py": text for name, text in texts.items()}
    scripts = (program(SCRIPT.format(before=before)) for before in BEFORE)
    return Snapshot([ROOT], buffers | dict(zip(SCRIPTS, scripts, strict=True)))


@pytest.fixture
def copies(monkeypatch):
    """The modules that were copied. Every import that can be shared is, whether or not that pays."""
    monkeypatch.setattr(loading, "_LEAST_STEPS", 0)
    monkeypatch.setattr(loading, "_MOST_MISSES", 100)
    monkeypatch.setattr(inputs, "_STEPS_FOR_A_PART", 0.001)
    found, repeat = [], effects.ModuleSnapshot.repeat

    def noted(snapshot, *arguments):
        found.append(snapshot._files[0].path.stem)
        repeat(snapshot, *arguments)

    monkeypatch.setattr(effects.ModuleSnapshot, "repeat", noted)
    store.forget_snapshots()
    yield found
    store.forget_snapshots()


def trace(snapshot, path, **effort):
    tracer = Tracer(snapshot, effort=Effort(helper=150, **effort))
    found = tracer.trace(snapshot.read(path))
    assert tracer.failures == []
    return found


def assert_same(snapshot, path):
    on, off = trace(snapshot, path), trace(snapshot, path, reuses=False)
    assert first_difference(on.run, off.run) is None, path
    assert on.files == off.files
    assert on.reach.bodies >= off.reach.bodies  # or an edit would leave a stale result


def warm(snapshot, path):
    for _ in range(5):
        trace(snapshot, path)


@pytest.mark.parametrize("name", BODIES)
def test_the_trace_is_the_same_whatever_came_before(name, copies):
    snapshot = project(BODIES[name])
    for path in SCRIPTS:
        warm(snapshot, path)
        assert_same(snapshot, path)
    for path in SCRIPTS:
        assert_same(snapshot, path)
    assert "library" in copies


@pytest.mark.parametrize("name", NEVER_SHARED)
def test_an_import_that_rests_on_more_always_runs(name, copies):
    snapshot = project(NEVER_SHARED[name])
    for path in SCRIPTS[:2]:
        warm(snapshot, path)
        assert_same(snapshot, path)
    assert "common" in copies
    assert "library" not in copies


def test_findings_and_shapes_are_the_same(copies):
    snapshot = project(BODIES["a counter"])
    results = {True: [], False: []}
    for path, reuses in itertools.product(SCRIPTS[:3] * 5, results):
        tracer = Tracer(snapshot, effort=Effort(reuses=reuses))
        newest = TorchRange((2, 13), (2, 13))
        outcome = outcome_of(snapshot.read(path), tracer, all_rules(), newest, Libraries())
        findings = [(f.rule, f.severity, f.span, f.message, f.related) for f in outcome.findings]
        results[reuses].append((findings, outcome.failures, FileShapes(tracer, path).labels()))
    assert results[True] == results[False]
    assert results[True][0][0][0][0] == "matmul-shape-mismatch"
    assert "library" in copies


def test_another_entry_gets_the_copy_at_the_usual_thresholds(copies, monkeypatch):
    monkeypatch.setattr(loading, "_LEAST_STEPS", 800)
    table = textwrap.indent("".join(f"'m{n}': dict(width={n}, act='relu'),\n" for n in range(200)), " ")  # fmt: skip
    snapshot = project(f"CONFIGS = {{\n{table}}}")
    for path in (SCRIPTS[1], SCRIPTS[4], SCRIPTS[5], SCRIPTS[8]):
        assert_same(snapshot, path)
    assert copies == ["library"]


@pytest.mark.parametrize(
    "changed",
    [
        {"library": program(LIBRARY.format(body="SIZE += late() + 1"))},
        {"common": program(COMMON.replace("extra.DEPTH", "extra.DEPTH * 2"))},
        {"extra": "DEPTH = 5\n"},
        {"vendor": "def settings(): return {}\n"},
    ],
    ids=["itself", "a function that it calls", "a module that it imports", "a new module"],
)
def test_an_edit_is_seen(changed, copies):
    body = BODIES["an import on the way"]
    for path in SCRIPTS[:2]:
        warm(project(body), path)
        assert "library" in copies
        assert_same(project(body, **changed), path)


def test_a_snapshot_keeps_no_run_alive(copies):
    def modules():
        forget_verdicts()
        gc.collect()
        return sum(type(one) is ModuleScope for one in gc.get_objects())

    before = modules()
    warm(project("\n".join(BODIES[name] for name in ("closures", "a registry"))), SCRIPTS[1])
    assert "library" in copies
    assert modules() <= before


def test_the_oldest_go_when_the_store_is_full(copies, monkeypatch):
    monkeypatch.setattr(store, "_MOST_PLACES", 10)
    warm(project(""), SCRIPTS[0])
    assert copies == []
