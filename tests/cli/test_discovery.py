import os
import random
import subprocess
from pathlib import Path

import pytest

from tests.cli.programs import write_tree
from torchpit.project.discovery import files_to_check
from torchpit.project.patterns import PathPattern
from torchpit.project.settings_file import SettingsFiles
from torchpit.source.snapshot import absolute

PATTERNS = [
    *("a.py", "/a.py", "*.py", "!a.py", "!*.py", "b.p?", "[ab].py", "# a.py", "a.py  ", "[", "!"),
    *("x", "x/", "/x", "!x/", "x/*", "x/**", "**/y", "x/y", "!x/y/", "x/**/b.py", "*", "!*/", "y/a.py"),
    *("**", "***", "x**", "**.py", "[!a].py", "[b-a].py", "[a-x]", "\\a.py", "x\\", "*/", "/*", "x/**/", "/"),
    *("x/***", "***/y", "x/***/b.py"),
]  # fmt: skip
CLASSES = "alnum alpha blank cntrl digit graph lower print punct space upper xdigit other"
SET_PARTS = [
    *"ag1]-[:!^\\é",
    "\\]",
    "a-g",
    "[:",
    ":]",
    *(f"[:{name}:]" for name in CLASSES.split()),
]


def found(folder):
    return [
        path.relative_to(folder).as_posix()
        for path in files_to_check(folder, SettingsFiles().at(folder))
    ]


def git(folder, *arguments):
    alone = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(
        ["git", *arguments], cwd=folder, env=alone, capture_output=True, check=True
    )
    return done.stdout.decode().split("\0")[:-1]


def test_it_ignores_what_git_ignores(tmp_path):
    folders = ["", "x/", "x/y/", "y/", "y/x/"]
    write_tree(tmp_path, {f"{folder}{name}.py": "" for folder in folders for name in "ab"})
    git(tmp_path, "init", "-q")
    chance = random.Random(0)
    for _ in range(300):
        files = {
            name: "\n".join(chance.sample(PATTERNS, chance.randrange(most)))
            for name, most in ((".gitignore", 5), ("x/.gitignore", 3), (".git/info/exclude", 2))
        }
        write_tree(tmp_path, files)
        listed = git(tmp_path, "ls-files", "-z", "--others", "--exclude-standard", "*.py")
        assert sorted(found(tmp_path)) == listed, files


def test_a_set_of_characters_matches_as_in_git(tmp_path):
    chance = random.Random(0)
    sets = [f"[{sign}[:{name}:]]" for name in CLASSES.split() for sign in ("", "!")]
    sets += [f"[{''.join(chance.choices(SET_PARTS, k=chance.randrange(5)))}]" for _ in range(150)]
    for number, pattern in enumerate([*sets, "?", "??"]):
        names = dict.fromkeys((f"{number}/_{one}.py" for one in "acgG1 \t]-[:!^\\é"), "")
        write_tree(tmp_path, {**names, f"{number}/.gitignore": f"_{pattern}.py"})
    git(tmp_path, "init", "-q")
    listed = git(tmp_path, "ls-files", "-z", "--others", "--exclude-standard", "*.py")
    assert sorted(found(tmp_path)) == listed


def test_a_folder_that_is_asked_for_is_searched_even_if_git_ignores_it(tmp_path):
    files = dict.fromkeys([".git/HEAD", "runs/a.py", "src/a.py", "src/old.py"], "")
    write_tree(tmp_path, {**files, ".gitignore": "runs/\r\nold.py\r\n".encode("utf-8-sig")})
    assert found(tmp_path) == ["src/a.py"]
    assert found(tmp_path / "src") == found(tmp_path / "runs") == ["a.py"]


def test_environments_hidden_folders_and_link_loops_are_left_out(tmp_path):
    names = ["env/pyvenv.cfg", "env/a.py", "ml/conda-meta/history", "ml/a.py", "._a.py", "a.txt"]
    kept = ["a.ipynb", "a.py", "envs/maze.py"]
    write_tree(tmp_path, dict.fromkeys([*names, ".ipynb_checkpoints/a.ipynb", *kept], ""))
    (tmp_path / "loop").symlink_to(".")
    assert found(tmp_path) == kept


@pytest.mark.parametrize(
    ("glob", "matching", "other"),
    [
        ("old", "a/old/b.py", "older/b.py"),
        ("old/", "old/b.py", "a.py"),
        ("./old", "old/b.py", "a/old/b.py"),
        ("*.ipynb", "a/b.ipynb", "a/b.py"),
        ("tests/*.py", "tests/unit/a.py", "src/tests/a.py"),
        ("**/{tests,docs}/*", "docs/a.py", "src/a.py"),
        ("src/**/gen_*.py", "src/gen_a.py", "gen_a.py"),
        ("src\\old", "src/old/a.py", "src/a.py"),
        ("../shared", "../shared/a.py", "shared/a.py"),
        ("project*", "project_a.py", "a.py"),
    ],
)
def test_pattern(glob, matching, other):
    folder = Path("/home/project [1]")
    covered = [
        PathPattern(folder, glob).covers(absolute(folder / name)) for name in (matching, other)
    ]
    assert covered == [True, False]
