"""One run of the real command, with little memory, over files that are made to break it."""

import json
import os
import random
import resource
import subprocess
import sys

import pytest

from tests.crashes.samples import TRACEBACK
from tests.support.notebooks import notebook_json
from torchpit.source.limits import LARGEST_NOTEBOOK, LARGEST_SOURCE, LONGEST_LINE

BUG = "import torch\ntorch.zeros(2, 3).t().view(-1)\n"
SURVIVED = {
    "power": "x = 9 ** 9 ** 9\ny = round(1, -10 ** 9)\n",
    "long_list": "x = [0] * 10 ** 12\ny = list(range(10 ** 12))\nz = f'{1:1000000000000}'\n",
    "vast_literal": f"torch.zeros(0x{'f' * 10_000}).view(3, 7)\n",
    "table": f"x = torch.tensor([{'1,' * 50_000}])\n",
    "branches": "x = 0\n" + "".join(f"if f({i}):\n    x = x + {i}\n" for i in range(400)),
    "recursion": "def f(n):\n    return f(n - 1) + f(n - 2)\nf(50)\n",
    "cycle_a": "from cycle_b import *\nfrom cycle_b import b\na = b()\n",
    "cycle_b": "from cycle_a import *\nfrom cycle_a import a\ndef b():\n    return a\n",
    "long_sum": f"x = {' + '.join(['a'] * 20_000)}\n",
    "brackets": f"x = {'(' * 5000}1{')' * 5000}\n",
    "indentation": "".join(f"{' ' * depth}if f():\n" for depth in range(300)) + " " * 300 + "pass",
    "prose": "this is no Python\n" * 20_000,
    "quotes": "'''\n" * 2001,
    "long_broken_line": "x = (" + "a: b " * 50_000,
}
REFUSED = {
    "binary.py": (random.Random(0).randbytes(100_000), "binary"),
    "large.py": (b"#\n" * (LARGEST_SOURCE // 2 + 1), "limit of 2 MB"),
    "wide.py": (b"#" * (LONGEST_LINE + 1), "a line is over the limit"),
    "deep.ipynb": (b"[" * 100_000, "JSON"),
    "long_cell.ipynb": (notebook_json("#" * (LARGEST_SOURCE + 1)).encode(), "limit of 2 MB"),
}


def _cap():
    resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (200, 200))  # only a hang comes near this


def capped(folder, *arguments):
    command = [sys.executable, "-m", "torchpit", *arguments, "--output-format", "json"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, preexec_fn=_cap)
    assert "Traceback" not in done.stderr, done.stderr
    return done


@pytest.fixture(scope="module")
def checked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    for name, text in SURVIVED.items():
        (folder / f"{name}.py").write_text(BUG + text)
    for name, (data, _) in REFUSED.items():
        (folder / name).write_bytes(data)
    with open(folder / "vast.ipynb", "wb") as sparse:
        sparse.truncate(LARGEST_NOTEBOOK + 1)
    (folder / "loop").symlink_to(folder)
    (folder / "own_link.py").symlink_to("own_link.py")
    os.mkfifo(folder / "pipe.py")
    (folder / "importer.py").write_text(f"{BUG}import pipe, own_link, binary, loop.loop.power\n")
    return capped(folder, "check", ".")


def test_the_finding_above_hostile_code_stands(checked):
    found = {(finding["file"], finding["line"]) for finding in json.loads(checked.stdout)}
    assert found == {(f"{name}.py", 2) for name in [*SURVIVED, "importer"]}


def test_each_refusal_names_its_file_and_its_cause(checked):
    causes = {name: cause for name, (_, cause) in REFUSED.items()} | {
        "vast.ipynb": "limit of 128 MB",
        "own_link.py": "symbolic links",
        "pipe.py": "not a regular file",
    }
    refusals = dict(
        line.partition("skipped ")[2].split(": ", 1)
        for line in checked.stderr.splitlines()
        if "skipped " in line
    )
    assert refusals.keys() == causes.keys()
    assert not [name for name, cause in causes.items() if cause not in refusals[name]]
    assert checked.returncode == 2


@pytest.mark.parametrize("unit", ["x", 'RuntimeError: File "a.py", line 3 \x1b[Warning: '])
def test_a_log_line_of_20_mb(unit, tmp_path):
    (tmp_path / "job.log").write_text(unit * (20_000_000 // len(unit)) + "\n" + TRACEBACK)
    findings = json.loads(capped(tmp_path, "explain", "job.log").stdout)
    assert [finding["frame"]["line"] for finding in findings] == [12]
