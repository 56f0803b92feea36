"""Errors that real PyTorch wraps, chains or prints in several pieces."""

import subprocess
import sys

import pytest

from tests.crashes.samples import read

SCRIPT = """\
import concurrent.futures, multiprocessing, sys, traceback
import torch

class Broken(torch.utils.data.Dataset):
    def __len__(self):
        return 2
    def __getitem__(self, index):
        return torch.ones(2, 3).t().view(-1)

def multiply(*_):
    return torch.ones(2, 3) @ torch.ones(4, 5)

def scripted(x):
    return torch.mm(x, x)

def loader():
    list(torch.utils.data.DataLoader(Broken(), num_workers=1, multiprocessing_context="fork"))

def spawn():
    torch.multiprocessing.start_processes(multiply, nprocs=2, start_method="fork")

def pool():
    with multiprocessing.get_context("fork").Pool(1) as workers:
        workers.map(multiply, [0])

def executor():
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as workers:
        workers.submit(multiply).result()

def script():
    torch.jit.script(scripted)(torch.ones(2, 3))

def anomaly():
    with torch.autograd.set_detect_anomaly(True):
        root = torch.tensor(-1.0, requires_grad=True).sqrt()
        root.backward()

def state_dict():
    torch.nn.Linear(2, 2).load_state_dict({"weight": torch.ones(3, 3), "extra": torch.ones(1)})

def warning():
    torch.nn.functional.softmax(torch.ones(2, 2))

def chain():
    try:
        multiply()
    except RuntimeError as error:
        raise ValueError("the sweep failed") from error

# The loader is last: a later fork could collect its iterator, which prints another traceback.
for case in (spawn, pool, executor, script, anomaly, state_dict, warning, chain, loader):
    print("@@", case.__name__, file=sys.stderr, flush=True)
    try:
        case()
    except Exception:
        traceback.print_exc()
    print("saved 3 files", file=sys.stderr, flush=True)
"""
MATMUL = "mat1 and mat2 shapes cannot be multiplied"


@pytest.fixture(scope="module")
def crashes(tmp_path_factory):
    script = tmp_path_factory.mktemp("torch") / "cases.py"
    script.write_text(SCRIPT)
    command = [sys.executable, "-Wignore::DeprecationWarning", "-Wignore::FutureWarning", script]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    outputs = (section.partition("\n") for section in run.stderr.split("@@ ")[1:])
    return {name: read(output) for name, _, output in outputs}


def test_dataloader_worker(crashes):
    [crash] = crashes["loader"]
    assert crash.message.startswith("view size is not compatible")
    assert crash.wrapper == "RuntimeError: Caught RuntimeError in DataLoader worker process 0."
    assert crash.user_frame.function == "__getitem__"
    assert [f.function for f in crash.outer_frames if f.is_user_code] == ["<module>", "loader"]


@pytest.mark.parametrize("name", ["spawn", "pool", "executor"])
def test_other_process(crashes, name):
    [crash] = crashes[name]
    assert (crash.exception, crash.message) == ("RuntimeError", f"{MATMUL} (2x3 and 4x5)")
    assert [f.function for f in crash.call_chain if f.is_user_code] == [
        "<module>",
        name,
        "multiply",
    ]
    assert not crash.is_consequence


def test_torchscript(crashes):
    [crash] = crashes["script"]
    assert crash.message == f"{MATMUL} (2x3 and 2x3)"
    assert crash.user_frame.code == "return torch.mm(x, x)"


def test_anomaly_mode(crashes):
    [crash] = crashes["anomaly"]
    assert "returned nan values" in crash.message
    assert crash.user_frame.code.endswith(".sqrt()")
    assert crash.failing_frame.code == "root.backward()"


def test_message_of_several_lines(crashes):
    [crash] = crashes["state_dict"]
    starts = [line.split()[0] for line in crash.message.splitlines()]
    assert starts == ["Error(s)", "Missing", "Unexpected", "size"]


def test_warning(crashes):
    [crash] = crashes["warning"]
    assert (crash.exception, crash.is_warning) == ("UserWarning", True)
    assert crash.message.endswith("as an argument.")
    assert crash.user_frame.code == "torch.nn.functional.softmax(torch.ones(2, 2))"


def test_chain(crashes):
    first, second = crashes["chain"]
    assert (first.exception, first.is_handled, first.follows) == ("RuntimeError", True, None)
    assert (second.exception, second.is_handled, second.follows) == ("ValueError", False, "cause")
