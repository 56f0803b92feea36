"""What every way of shipping torchpit must be able to do."""

import json
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUGGY = "import torch\n\nflat = torch.zeros(2, 3).t().view(-1)\n"


def rule_folders():
    folders = [readme.parent for readme in (ROOT / "rules/torchpit_rules").glob("*/*/README.md")]
    assert folders
    return folders


def assert_holds_every_source(names):
    """`names` are the archive's paths, from the folder that holds the two packages."""
    expected = {
        file.relative_to(parent).as_posix()
        for parent in (ROOT / "server", ROOT / "rules")
        for file in parent.glob("torchpit*/**/*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    assert {
        f.relative_to(ROOT / "rules").as_posix() + "/README.md" for f in rule_folders()
    } <= expected
    assert expected - set(names) == set()


def assert_works(torchpit, folder):
    """Runs the command `torchpit` in `folder`: it finds, fixes and explains."""

    def run(*arguments, status):
        done = subprocess.run(
            [*torchpit, *arguments], cwd=folder, capture_output=True, encoding="utf-8"
        )
        assert (done.returncode, done.stderr) == (status, "")
        return done.stdout

    (folder / "buggy.py").write_text(BUGGY)
    [finding] = json.loads(run("check", "buggy.py", "--output-format", "json", status=1))
    assert (finding["rule"], finding["line"]) == ("view-non-contiguous", 3)
    assert any("contiguous()" in edit["text"] for edit in finding["fixes"][0]["edits"])

    assert "contiguous()" in run("rule", "view-non-contiguous", status=0)
    listed = run("rule", status=0)
    assert [f.name for f in rule_folders() if f.name.replace("_", "-") not in listed] == []
