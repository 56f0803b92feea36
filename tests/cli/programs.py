"""Small buggy programs for the tests of the commands and the server, and what they print."""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

VIEW = """\
import torch

x = torch.ones(2, 3)
y = x.t()
flat = y.view(6)
"""

# Only a run shows that this tensor is not contiguous.
HIDDEN_VIEW = """\
import torch

y = eval("torch.ones(2, 3).t()")
flat = y.view(6)
print(flat)
"""

BACKWARD_TWICE = """\
import torch

w = torch.ones(3, requires_grad=True)
hidden = (w * w).exp()
first = hidden.sum()
second = hidden.mean()
first.backward()
second.backward()
"""

LOAD = """\
import torch

state = torch.load("weights.pt")
"""

HELPER = """\
def flatten(batch):
    return batch.view(-1)
"""

USES_HELPER = """\
import torch
from helper import flatten

flatten(torch.ones(2, 3).t())
"""

RESIZE = """\
import torch

layer = torch.nn.Linear(4, 2)
layer(torch.ones(3, 5))
"""


def contiguous(program):
    """What `--fix` makes of a program with a `view`."""
    return program.replace(".view(", ".contiguous().view(")


def write_tree(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def write(folder, **programs):
    for name, text in programs.items():
        (folder / f"{name}.py").write_bytes(text.encode())


def crash_log(program, folder):
    """What real PyTorch prints when `program` runs as `train.py` in `folder`."""
    return _run(program).replace("<script>", str(Path(folder, "train.py")))


@cache
def _run(program):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name).resolve()
        write(folder, train=program)
        script = str(folder / "train.py")
        done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    return done.stderr.replace(script, "<script>")
