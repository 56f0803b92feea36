import json
import re
import subprocess
import sys

import pytest

from tests.packaging.shipped import ROOT

BROKEN = "import torch\nprint(torch.ones(2, 3) @ torch.ones(2, 3))\n"


@pytest.fixture
def script(tmp_path):
    (tmp_path / "pinned.toml").write_text(
        '[toy]\nsource = "github:some/toy"\nrevision = "abc"\npaths = ["src"]\ndigest = "0"\n'
    )

    def run(*arguments):
        pinned = ["--pinned", "pinned.toml"] if arguments[0] == "run" else []
        command = [sys.executable, ROOT / "scripts/corpus_check.py", *arguments, *pinned]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def test_it_shows_how_the_findings_changed(script, tmp_path):
    project = tmp_path / "corpus/toy"
    (project / "src").mkdir(parents=True)
    (project / "left_out.py").write_text(BROKEN)
    (project / "src/train.py").write_text(BROKEN)
    first = script("run", "corpus", "before")
    assert first.stdout == "toy: 2 lines, 1 error, 0 warning, 0 info, 0 hint, 0 failed\n"
    assert first.returncode == 0

    digest = re.search(r"is not the pinned copy: its digest is (\w+)", first.stderr)[1]
    pinned = tmp_path / "pinned.toml"
    pinned.write_text(pinned.read_text().replace('"0"', json.dumps(digest)))
    assert script("run", "corpus", "again").stderr == ""
    same = script("diff", "before", "again")
    assert (same.returncode, same.stdout) == (0, "0 added, 0 removed, 1 unchanged\n")

    (project / "src/train.py").write_text(BROKEN.replace("@", "+"))
    assert "is not the pinned copy" in script("run", "corpus", "after").stderr
    changed = script("diff", "before", "after")
    assert changed.returncode == 1
    assert changed.stdout.startswith("- toy/src/train.py:2:7: error matmul-shape-mismatch: ")
    assert changed.stdout.endswith(
        "matmul-shape-mismatch: +0 -1\n0 added, 1 removed, 0 unchanged\n"
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("run", "corpus", "out"), "should hold a copy of github:some/toy at abc"),
        (("run", "corpus", "out", "other"), "lists no project other"),
        (("diff", "before", "after"), "hold no results for the same project"),
    ],
)
def test_what_is_missing_is_named(script, arguments, cause):
    done = script(*arguments)
    assert done.returncode == 1
    assert cause in done.stderr
