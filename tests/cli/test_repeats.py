"""Advice that repeats in a file is shown once, while comments and fixes see each place."""

import json

from tests.cli.programs import write, write_tree

INIT = """\
import torch
from torch import nn

first = nn.init.normal(torch.ones(2))
second = nn.init.normal(torch.ones(3))
other = nn.init.uniform(torch.ones(3))
third = nn.init.normal(torch.ones(4))
"""


def shown(command):
    return json.loads(command("check", "--output-format", "json").stdout)


def lines(finding):
    return [place["line"] for place in (finding, *finding["related"])]


def test_one_finding_for_each_deprecation_and_file_also_from_the_cache(command, tmp_path):
    write(tmp_path, a=INIT, b=INIT)
    found = shown(command)
    assert list(map(lines, found)) == [[4, 5, 7], [6]] * 2
    assert found[0]["message"].endswith("(3 places in this file)")
    assert [[edit["line"] for edit in fix["edits"]] for fix in found[0]["fixes"]] == [
        [4, 5, 7],
        [4],
    ]
    assert shown(command) == found


def test_a_comment_takes_out_only_its_own_place(command, tmp_path):
    text = INIT.replace("(2))", "(2))  # torchpit: ignore[deprecated-api]")
    write_tree(tmp_path, {"a.py": text, "torchpit.toml": 'extend-select = ["suppressions"]'})
    assert list(map(lines, shown(command))) == [[5, 7], [6]]
    command("check", "--fix", "--unsafe-fixes")
    fixed = text.replace("normal(", "normal_(").replace("normal_(", "normal(", 1)
    assert (tmp_path / "a.py").read_text() == fixed.replace("uniform(", "uniform_(")


def test_add_ignores_leaves_nothing(command, tmp_path):
    write(tmp_path, a=INIT)
    command("check", "--add-ignores")
    assert shown(command) == []


def test_each_use_that_raises_is_an_error(command, tmp_path):
    write(tmp_path, a="import torch\n" + "torch.symeig(torch.eye(2))\n" * 2)
    assert [(one["line"], one["severity"]) for one in shown(command)] == [
        (2, "error"),
        (3, "error"),
    ]


def test_the_fix_adds_an_import_once_and_counts_what_it_can_mend(command, tmp_path):
    calls = ["qr(eye(2), flag)", "qr(eye(2))", "qr(eye(3))"]
    text = "from torch import eye, qr\n\ndef f(flag):\n" + "".join(f"    {one}\n" for one in calls)
    write_tree(tmp_path, {"a.py": text, "torchpit.toml": 'torch-version = "2.4"'})
    [finding] = shown(command)
    [fix] = finding["fixes"]
    assert fix["title"] == "Fix this in 2 of the 3 places"
    added = "".join(edit["text"] for edit in fix["edits"])
    assert (added.count("import"), added.count("linalg")) == (1, 2)
