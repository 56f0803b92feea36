"""What entries share is worked out once, and changes no result."""

import gc
import subprocess
import sys
import weakref
from collections import Counter
from itertools import permutations

import pytest

from tests.engine.test_cache_and_workers import PADDING, seen
from torchpit.check import tracing
from torchpit.check.analyzer import check
from torchpit.check.scheduling import ExecutionOptions
from torchpit.check.tasks import groups_of, tasks_of
from torchpit.project.settings import Settings
from torchpit.source import revisions
from torchpit.source.snapshot import Snapshot

NET = "from torch import nn\nnet = nn.Sequential(nn.Linear(4, 2))\n"
SAVER = """\
import torch
from net import net
net(torch.ones(4)).sum().backward()
torch.save(torch.nn.DataParallel(net).state_dict(), "best.pt")
"""
LOADER = """\
import torch
from net import net
net.load_state_dict(torch.load("best.pt", map_location="cpu"))
"""
SCRIPTS = {"a.py": SAVER, "b.py": LOADER, "c.py": LOADER, "net.py": NET}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
    return [folder / name for name in files]


@pytest.fixture
def runs(tmp_path_factory, monkeypatch):
    """Gives how often each file was interpreted, in any process, since it was last asked."""
    log, interpret = tmp_path_factory.mktemp("log") / "runs", tracing.interpret

    def noted(snapshot, file, *rest):
        with log.open("a") as output:
            print(file.path.name, file=output)
        return interpret(snapshot, file, *rest)

    def take():
        names = Counter(log.read_text().split())
        log.unlink()
        return names

    monkeypatch.setattr(tracing, "interpret", noted)
    return take


def test_a_saver_runs_once_in_any_order_of_entries(tmp_path, runs):
    *scripts, net = write(tmp_path, SCRIPTS)
    alone = [seen(check(Snapshot([tmp_path]), [path], Settings()))[-1] for path in scripts]
    assert runs()["a.py"] == 3
    expected = {(rule, span) for found in alone for rule, _, _, span, *_ in found}
    assert "state-dict-key-mismatch" in {rule for rule, _ in expected}
    for order in permutations(scripts):
        report = check(Snapshot([tmp_path]), [*order, net], Settings())
        assert {(finding.rule, finding.span) for finding in report.findings} == expected
        assert runs() == dict.fromkeys(SCRIPTS, 1)


@pytest.mark.skipif(sys.platform != "linux", reason="only a fork counts its runs")
def test_a_saver_runs_once_among_workers(tmp_path, runs):
    paths = write(tmp_path, {name: text + PADDING for name, text in SCRIPTS.items()})
    expected = seen(check(Snapshot([tmp_path]), paths, Settings()))
    runs()
    report = check(Snapshot([tmp_path]), paths, Settings(), execution=ExecutionOptions(None, 2))
    assert seen(report) == expected and runs() == dict.fromkeys(SCRIPTS, 1)


def names_in_tasks(folder, files):
    snapshot = Snapshot([folder])
    groups = groups_of(snapshot, list(map(snapshot.read, write(folder, files))))
    return [[file.path.stem for group in task for file in group] for task in tasks_of(groups, 2)]


def test_scripts_that_resume_their_own_training_do_not_wait_for_each_other(tmp_path):
    files = {"a.py": SAVER + LOADER, "b.py": SAVER + LOADER}
    assert names_in_tasks(tmp_path, files) == [["a"], ["b"]]


def test_a_script_that_loads_through_a_helper_goes_with_the_saver(tmp_path):
    helper = "import torch\ndef restore():\n    return torch.load('best.pt')\n"
    files = {"a.py": SAVER, "b.py": "import helper\nhelper.restore()\n", "helper.py": helper}
    assert names_in_tasks(tmp_path, files) == [["b", "a"], ["helper"]]


def test_many_loaders_are_split_up(tmp_path):
    files = {f"eval{n}.py": LOADER for n in range(8)} | {"train.py": SAVER}
    first, second = names_in_tasks(tmp_path, files)
    assert first == [*(f"eval{n}" for n in range(6)), "train"] and second == ["eval6", "eval7"]


def test_large_files_go_first_and_small_ones_with_their_neighbours(tmp_path):
    files = {f"{folder}/{folder}{n}.py": NET for n in range(3) for folder in "ba"}
    files |= {"y.py": NET + PADDING, "z.py": NET + PADDING * 2}
    small = ["a0", "a1", "a2", "b0", "b1", "b2"]
    assert names_in_tasks(tmp_path, files) == [["z"], ["y"], small]


def test_a_search_of_many_texts_pushes_out_no_tree(tmp_path):
    parsed = revisions.revision_of(tmp_path / "net.py", NET)
    assert parsed.tree.body
    parsed = weakref.ref(parsed)
    for n in range(60):
        revisions.revision_of(tmp_path / f"{n}.py", PADDING)
    assert parsed() is not None
    for n in range(60):
        assert not revisions.revision_of(tmp_path / f"{n}.py", PADDING).tree.body
    gc.collect()
    assert parsed() is None


AS_A_FORK = """\
import pathlib, sys
from torchpit.check import workers
from torchpit.source.snapshot import Snapshot
path = pathlib.Path(sys.argv[1])
parents_file = Snapshot([path.parent]).read(path)
workers._start(workers.Assignment((path.parent,), {}, ["missing-eval"], (2, 13)))
print(len(workers._records_of([[path]])), parents_file.is_parsed)
"""


def test_a_worker_adds_no_tree_to_the_files_that_it_inherits(tmp_path):
    [path] = write(tmp_path, {"net.py": NET})
    output = subprocess.check_output([sys.executable, "-c", AS_A_FORK, path], text=True)
    assert output.split() == ["1", "False"]
