"""The files in `logs/` are captures of the real tools, with neutral paths."""

import json
import subprocess
import sys

import pytest

from tests.crashes.samples import LOGS, TRACEBACK, place_of, read

MATMUL = "mat1 and mat2 shapes cannot be multiplied (2x3 and 4x5)"
FAILING_LINE = "scores = torch.relu(features @ weights) + 1"


def captures(*patterns):
    return sorted(path.name for pattern in patterns for path in LOGS.glob(pattern))


def read_capture(name):
    return read((LOGS / name).read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", captures("rich-*", "ipython-[cpv]*", "loguru*", "better*"))
def test_formatter(name):
    [crash] = read_capture(name)
    assert (crash.exception, crash.message) == ("RuntimeError", MATMUL)
    assert [(frame.line, frame.function) for frame in crash.frames[1:]] == [
        (10, "step"),
        (5, "head"),
    ]
    frame = crash.user_frame
    assert frame.path == "/home/user/tasks/project/net.py"
    assert frame.code == (FAILING_LINE[: len(frame.code)] if frame.is_cropped else FAILING_LINE)


def test_ipython_minimal_mode():
    [crash] = read_capture("ipython-minimal.log")
    assert (crash.message, crash.frames) == (MATMUL, ())


@pytest.mark.parametrize("name", captures("python-*"))
def test_python_version_with_wide_characters(name):
    [crash] = read_capture(name)
    assert (crash.exception, crash.message) == ("KeyError", "'train'")
    outer, inner = crash.frames
    assert (inner.line, inner.code) == (3, 'return len(u"损失🔥é") + rows[label][0] + 1')
    if name.startswith("python-3.1"):
        assert inner.code[slice(*inner.columns)] == "rows[label]"
        assert (outer.code, outer.columns) == ("total = 1 + scale(", (12, 18))
    else:
        assert inner.columns is None


@pytest.mark.parametrize("style", ["long", "auto", "short", "native", "line"])
def test_pytest(style, tmp_path):
    (tmp_path / "test_sums.py").write_text(
        "def add(rows):\n"
        "    return 1 + rows['missing']\n"
        "def middle():\n"
        "    add({})\n"
        "def test_add():\n"
        "    middle()\n"
    )
    command = [sys.executable, "-m", "pytest", f"--tb={style}", "--color=yes", "--showlocals"]
    run = subprocess.run(
        command,
        cwd=tmp_path,
        env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    [crash] = read(run.stdout)
    assert (crash.exception, crash.message) == ("KeyError", "'missing'")
    path, line, function, code = place_of(crash)
    assert path.endswith("test_sums.py")
    assert line == 2
    if style != "line":
        assert (function, code) == ("add", "return 1 + rows['missing']")


def test_old_ipython_as_colab_copies_it():
    [crash] = read(
        "ValueError                                Traceback (most recent call last)\n"
        "[<ipython-input-7-0a1b>](https://localhost:8080/#) in <cell line: 2>()\n"
        "      1 net = Net()\n"
        "----> 2 net(batch)\n\n"
        "3 frames\n"
        "[/content/net.py](https://localhost:8080/#) in forward(self, x)\n"
        "     40         # TypeError: once raised here\n"
        "---> 41         return self.head(x)\n"
        "     42 \n\n"
        "ValueError: no head\n"
    )
    assert [(frame.path, frame.line, frame.function) for frame in crash.frames] == [
        ("<ipython-input-7-0a1b>", 2, "<module>"),
        ("/content/net.py", 41, "forward"),
    ]
    assert (crash.message, crash.user_frame.code) == ("no head", "return self.head(x)")


def test_notebook_gives_its_outputs_but_not_its_prose():
    error = {"output_type": "error", "traceback": TRACEBACK.splitlines()}
    stream = {"output_type": "stream", "text": ["/a/b.py:3: UserWarning: careful\n", "  f()\n"]}
    cells = [
        {"cell_type": "markdown", "source": ["We once saw RuntimeError: out of luck"]},
        {"cell_type": "code", "source": [], "outputs": [stream, error, None]},
    ]
    warning, crash = read(json.dumps({"cells": cells}, indent=1))
    assert (warning.message, warning.is_warning) == ("careful", True)
    assert [crash] == read(TRACEBACK)


def test_debugpy_lists_frames_innermost_first():
    [crash] = read(
        "Exception has occurred: RuntimeError\n"
        "no good\n"
        '  File "/p/net.py", line 4, in forward\n    x.view(-1)\n'
        '  File "/p/fit.py", line 9, in <module>\n    net(x)\n'
        "RuntimeError: no good\n"
    )
    assert crash.message == "no good"
    assert place_of(crash) == ("/p/net.py", 4, "forward", "x.view(-1)")


def test_faulthandler(tmp_path):
    script = tmp_path / "die.py"
    script.write_text(
        "import os, resource\n"
        "def die():\n"
        "    os.abort()\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "die()\n"
    )
    run = subprocess.run([sys.executable, "-Xfaulthandler", script], capture_output=True, text=True)
    [crash] = read(run.stderr)
    assert crash.message == "Fatal Python error: Aborted"
    assert place_of(crash) == (str(script), 3, "die", None)
