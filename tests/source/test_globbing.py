import glob
import os

import pytest

from tests.cli.programs import write_tree
from torchpit.source.globbing import RepeatedGlob

NAMES = ["a.log", ".b.log", "c.txt", "x/a.log", "x/y/a.log", "x/y/x/d.log", ".h/a.log", "[1]/a.log"]
PATTERNS = [
    *("*.log", "a.log", "no.log", "**/*.log", "**", "x/**", "**/x/*.log", "**/**/a.log", "*/*"),
    *(".*", ".h/*.log", "**/.*", "?/y/[a-c].log", "x/../*.txt", "./x/*", "*/y/**/*.log", "c.txt/*"),
]  # fmt: skip


def files(paths):
    return {os.path.normpath(path) for path in paths if os.path.isfile(path)}


@pytest.mark.parametrize("pattern", [*PATTERNS, "{folder}/x/*.log"])
def test_it_finds_what_glob_finds(tmp_path, pattern):
    write_tree(tmp_path, dict.fromkeys(NAMES, ""))
    pattern = pattern.format(folder=glob.escape(str(tmp_path)))
    expected = glob.glob(pattern, root_dir=tmp_path, recursive=True)
    [found] = RepeatedGlob().search([(tmp_path, pattern)])
    assert files(found) == files(tmp_path / name for name in expected)


def test_links_are_followed_once_and_environments_not_at_all(tmp_path):
    names = ["scratch/a.log", "project/env/pyvenv.cfg", "project/env/b.log"]
    write_tree(tmp_path, dict.fromkeys(names, ""))
    project = tmp_path / "project"
    for name, target in {"logs": "../scratch", "loop": ".", "knot": "knot"}.items():
        (project / name).symlink_to(target)
    assert RepeatedGlob().search([(project, "**/*.log")]) == [[str(project / "logs" / "a.log")]]


def test_only_a_folder_that_has_changed_is_listed_again(tmp_path, monkeypatch):
    write_tree(tmp_path, {"data/0.png": "", "runs/old.log": ""})
    for folder in (tmp_path, tmp_path / "data", tmp_path / "runs"):
        os.utime(folder, (1000, 1000))
    finder, listed, scandir = RepeatedGlob(), [], os.scandir
    finder.search([(tmp_path, "**/*.log")])
    (tmp_path / "runs/old.log").rename(tmp_path / "runs/new.log")
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    assert finder.search([(tmp_path, "**/*.log")]) == [[str(tmp_path / "runs" / "new.log")]]
    assert listed == [str(tmp_path / "runs")]
