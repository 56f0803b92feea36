"""The disk cache and the worker processes change no result."""

import os
import subprocess
import sys
import time

import pytest

from torchpit.check import scheduling, workers
from torchpit.check.analyzer import check
from torchpit.check.scheduling import ExecutionOptions
from torchpit.project.settings import Settings
from torchpit.source.snapshot import Snapshot

MODEL = "from torch import nn\nlayer = nn.Linear(4, 2)\n"
TRAIN = """\
import torch
from model import layer
torch.ones(2, 3).t().view(-1)
torch.load("über.pt")
layer(torch.ones(1, 5))
"""
PADDING = f"# {'x' * 78}\n" * 600  # enough text for a worker


def seen(report):
    return (
        report.skipped,
        report.syntax_errors,
        report.failures,
        [
            (
                f.rule,
                f.severity,
                f.message,
                f.span,
                f.related,
                [(fix.title, fix.safe, fix.is_workaround, fix.resolve()) for fix in f.fixes],
            )
            for f in report.findings
        ],
    )


class Workspace:
    def __init__(self, folder, monkeypatch):
        self.folder, self.cache = folder / "project", folder / "cache" / "outcomes"
        self.analysed = []
        self.write("model.py", MODEL)
        self.write("train.py", TRAIN)
        analyse = scheduling.outcome_of
        monkeypatch.setattr(
            scheduling,
            "outcome_of",
            lambda file, *rest: self.analysed.append(file.path.name) or analyse(file, *rest),
        )

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")

    def check(self, processes=1, buffers=None, **settings):
        """Gives the rules found, once it has compared them with a plain analysis."""

        def run(execution):
            snapshot, paths = Snapshot([self.folder], buffers), sorted(self.folder.glob("*.py"))
            return check(snapshot, paths, Settings(**settings), execution=execution)

        plain = run(ExecutionOptions())
        self.analysed.clear()
        assert seen(run(ExecutionOptions(self.cache, processes))) == seen(plain)
        return {finding.rule for finding in plain.findings}


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    return Workspace(tmp_path, monkeypatch)


def test_a_second_check_analyses_nothing(workspace):
    workspace.write("broken.py", "import torch\nx = (1 +\ny = 2\n")
    assert "matmul-shape-mismatch" in workspace.check()
    assert workspace.analysed == ["broken.py", "model.py", "train.py"]
    workspace.check()
    assert workspace.analysed == []


def test_a_change_reaches_the_files_that_import_it_and_no_others(workspace):
    workspace.write("other.py", "import torch\n")
    workspace.check()
    workspace.write("model.py", MODEL.replace("4", "5"))
    assert "matmul-shape-mismatch" not in workspace.check()
    assert workspace.analysed == ["model.py", "train.py"]


@pytest.mark.parametrize(
    "change",
    [
        lambda w: (w.folder / "model.py").unlink(),
        lambda w: (w.folder / "model.py").write_bytes(b"\0"),
        lambda w: w.write("model/__init__.py", MODEL.replace("4", "5")),
    ],
    ids=["deleted", "unreadable", "shadowed"],
)
def test_an_import_that_leads_elsewhere_is_noticed(workspace, change):
    workspace.check()
    change(workspace)
    assert "matmul-shape-mismatch" not in workspace.check()


def test_a_new_folder_without_an_init_file_is_noticed(workspace):
    workspace.write("train.py", TRAIN.replace("from model", "from nets.small"))
    assert "matmul-shape-mismatch" not in workspace.check()
    workspace.write("src/nets/small.py", MODEL)
    assert "matmul-shape-mismatch" in workspace.check()


def test_settings_are_part_of_the_key(workspace):
    assert workspace.check(select=("load-without-map-location",)) == {"load-without-map-location"}
    assert "view-non-contiguous" in workspace.check()
    workspace.check(torch_version=(1, 8))
    assert workspace.analysed == ["model.py", "train.py"]


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-9], lambda b: b[:60] + bytes([b[60] ^ 4]) + b[61:], bytes.upper],
    ids=["empty", "cut off", "one bit", "rubbish"],
)
def test_a_damaged_cache_is_replaced(workspace, damage):
    workspace.check()
    for file in workspace.cache.glob("*.outcome"):
        file.write_bytes(damage(file.read_bytes()))
    workspace.check()
    assert workspace.analysed == ["model.py", "train.py"]
    workspace.check()
    assert workspace.analysed == []


def test_a_cache_that_cannot_be_written_is_done_without(workspace):
    workspace.cache.parent.write_text("a file is in the way, even of root")
    assert "view-non-contiguous" in workspace.check()


def test_old_outcomes_are_removed(workspace):
    workspace.cache.mkdir(parents=True)
    old, foreign = workspace.cache / "old.outcome", workspace.cache / "notes.txt"
    for file in (old, foreign):
        file.touch()
        os.utime(file, (0, time.time() - 40 * 24 * 3600))
    workspace.check()
    assert not old.exists() and foreign.exists()


def test_checks_that_share_a_cache_agree(workspace):
    command = [sys.executable, "-m", "torchpit", "check", "--output-format", "json"]
    environment = os.environ | {"TORCHPIT_CACHE_DIR": str(workspace.cache)}

    def start(*flags):
        return subprocess.Popen(
            [*command, *flags], cwd=workspace.folder, env=environment, stdout=subprocess.PIPE
        )

    expected = start("--no-cache").communicate()[0]
    assert b"view-non-contiguous" in expected and not workspace.cache.exists()
    assert {run.communicate()[0] for run in [start() for _ in range(3)]} == {expected}
    assert len(list(workspace.cache.glob("*.outcome"))) == 2


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_do_the_work_and_see_buffers(workspace, monkeypatch, method):
    monkeypatch.setattr(workers, "START_METHOD", method)
    workspace.write("train.py", TRAIN + PADDING)
    workspace.write("test.py", TRAIN + PADDING)
    buffers = {workspace.folder / "model.py": MODEL.replace("4", "5")}
    assert "matmul-shape-mismatch" not in workspace.check(processes=2, buffers=buffers)
    assert workspace.analysed == []


def test_the_work_of_a_worker_that_dies_is_not_lost(workspace, monkeypatch):
    monkeypatch.setattr(workers, "START_METHOD", "fork")
    monkeypatch.setattr(workers, "outcome_of", lambda *_: os._exit(9))
    workspace.write("train.py", TRAIN + PADDING * 2)
    assert "matmul-shape-mismatch" in workspace.check(processes=2)
    assert workspace.analysed == ["model.py", "train.py"]


@pytest.mark.parametrize(
    ("text", "is_analysed"),
    [
        ("import requests, json\n", False),
        ("import loop\n", False),
        ("import os, model\n", True),
        ("from . import (\n    loop,\n    model,\n)\n", True),
        ("import os\rdef f():\r    from pack.inner import layer\r", True),
        ("def step(loss):\n    loss.backward()\n", True),
    ],
)
def test_only_files_that_can_reach_torch_are_analysed(workspace, text, is_analysed):
    workspace.write("loop.py", "import tool\n")
    workspace.write("pack/inner.py", "from model import *\n")
    workspace.write("tool.py", text)
    workspace.check()
    assert ("tool.py" in workspace.analysed) is is_analysed


COUNT_OBJECTS = """\
import gc, pathlib, sys
from torchpit.check import workers
path = pathlib.Path(sys.argv[1])
workers._start(workers.Assignment((path.parent,), {}, ["missing-eval"], (2, 13)))
workers._GROWTH_BETWEEN_COLLECTIONS = 0
for _ in range(2):
    for _ in range(15):
        workers._records_of([[path]])
    print(len(gc.get_objects()))
"""


def test_a_worker_does_not_grow_with_the_files_that_it_has_done(tmp_path):
    tests = "".join(f"    if x.a{n}:\n        x = x.b if x.a{n} else x + 1\n" for n in range(90))
    (script := tmp_path / "net.py").write_text(f"import torch\ndef f(x):\n{tests}")
    command = [sys.executable, "-c", COUNT_OBJECTS, script]
    early, late = map(int, subprocess.check_output(command).split())
    assert late < early * 1.05
