"""The main uses on each Python in `TORCHPIT_TEST_PYTHONS`. CI names the oldest and the newest."""

import json
import os
import subprocess
import sys

import pytest
import pytest_lsp

from tests.lsp.editor import Editor
from tests.robustness.test_hostile_files import SURVIVED
from tests.support.notebooks import notebook_json

PYTHONS = os.environ.get("TORCHPIT_TEST_PYTHONS", sys.executable).split(os.pathsep)
BUG = "import torch\nx = torch.zeros(2, 3).t()\nprint(f'é{x.view(-1)}')\ny = x.view(-1)\n"
# Fails as torch would, so that each Python prints its own layout of a traceback.
STAND_IN = """\
class Tensor:
    t = contiguous = lambda self: self
    def view(self, size):
        raise RuntimeError("view size is not compatible with input tensor's size and stride")
zeros = lambda *shape: Tensor()
"""

pytestmark = pytest.mark.parametrize("python", PYTHONS)


def run(python, folder, *arguments, stdin=""):
    command = [python, "-W", "error", "-m", "torchpit", *arguments, "--output-format", "json"]
    done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, encoding="utf-8")
    assert "Traceback" not in done.stderr, done.stderr
    return [(f["file"], f["cell"], f["line"], f["column"]) for f in json.loads(done.stdout)]


def test_check(python, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.torchpit]\nselect = ['shapes']\n")
    (tmp_path / "a.py").write_text(BUG.replace("print", "#"), encoding="utf-8")
    (tmp_path / "b.ipynb").write_text(notebook_json("!ls", BUG.replace("print", "#")), "utf-8")
    assert run(python, tmp_path, "check") == [("a.py", None, 4, 5), ("b.ipynb", 2, 4, 5)]


def test_syntax_that_only_some_of_them_know(python, tmp_path):
    newer = {
        "groups": "try:\n    f()\nexcept* OSError:\n    pass\n",
        "generics": "type Pair[T] = tuple[T, T]\nclass Box[T]:\n    def get[U](self): ...\n",
        "strings": 'a = f"{d["k"]}"\nb = t"{a!r:>{3}}"\n',
        "lazy": "lazy import json\nall_of = [*row for row in rows]\n",
    }
    texts = newer | {name: SURVIVED[name] for name in ("long_sum", "brackets", "quotes")}
    for name, text in texts.items():
        (tmp_path / f"{name}.py").write_text(
            f"import torch\nx = torch.zeros(2, 3).t()\nx.view(-1)\n{text}"
        )
    assert run(python, tmp_path, "check") == [(f"{name}.py", None, 3, 1) for name in sorted(texts)]


def test_explain(python, tmp_path):
    packages, project = tmp_path / "site-packages", tmp_path / "project"
    for path, text in {packages / "torch.py": STAND_IN, project / "a.py": BUG}.items():
        path.parent.mkdir()
        path.write_text(text.replace("print", "#"), encoding="utf-8")
    environment = {**os.environ, "PYTHONPATH": str(packages), "PYTHON_COLORS": "1"}
    crashed = subprocess.run([python, project / "a.py"], env=environment, capture_output=True)
    assert run(python, project, "explain", stdin=crashed.stderr.decode()) == [("a.py", None, 4, 5)]


def test_fix(python, tmp_path):
    (tmp_path / "a.py").write_text(BUG, encoding="utf-8")
    run(python, tmp_path, "check", "--fix")
    fixed = (tmp_path / "a.py").read_text(encoding="utf-8")
    assert fixed == BUG.replace("x.view", "x.contiguous().view")


@pytest.mark.asyncio
async def test_server(python, tmp_path):
    environment = {**os.environ, "HOME": str(tmp_path), "USERPROFILE": str(tmp_path)}
    command = [python, "-m", "torchpit", "server"]
    client = await pytest_lsp.ClientServerConfig(command, server_env=environment).start()
    try:
        editor, source = Editor(client, tmp_path), BUG.replace("print", "#")
        await editor.start()
        editor.open("a.py", source)
        assert await editor.squiggles("a.py") == [(4, "view-non-contiguous", "source")]
        fixed = await editor.apply("a.py", (await editor.actions("a.py"))[0])
        assert fixed == source.replace("y = x.view", "y = x.contiguous().view")
        await client.shutdown_session()
    finally:
        await client.stop()
