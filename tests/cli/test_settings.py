import json
import re

import pytest

from tests.cli.programs import (
    HELPER,
    HIDDEN_VIEW,
    LOAD,
    USES_HELPER,
    VIEW,
    crash_log,
    write,
    write_tree,
)
from tests.packaging.shipped import ROOT

IGNORE = 'ignore = ["view-non-contiguous"]\n'


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("torchpit.toml", IGNORE.encode()),
        ("torchpit.toml", IGNORE.replace("\n", "\r\n").encode("utf-8-sig")),
        ("torchpit.toml", IGNORE.encode("utf-16")),
        ("torchpit.toml", IGNORE.encode("utf-16-le")),
        ("torchpit.toml", f"# réglages\r{IGNORE}".replace("\n", "\r").encode("cp1252")),
        ("pyproject.toml", f"[tool.torchpit]\n{IGNORE}".encode()),
    ],
)
def test_a_file_above_the_checked_folder_holds_and_a_flag_overrides_it(
    command, tmp_path, name, data
):
    (tmp_path / name).write_bytes(data)
    (tmp_path / "src").mkdir()
    write(tmp_path / "src", train=VIEW)
    assert command("check", "src").returncode == 0
    assert command("check", "src", "--select", "shapes").returncode == 1


def test_a_broken_pyproject_that_says_nothing_of_torchpit_is_left_alone(command, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[project\n")
    write(tmp_path, train=VIEW)
    assert command("check").returncode == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ignroe = []", "did you mean `ignore`?"),
        ('ignore = ["view-noncontiguous"]', "did you mean `view-non-contiguous`?"),
        ('ignore = "shapes"', "`ignore` must be a list of strings"),
        ("torch-version = 2.10", '`torch-version` must be a string such as "2.4"'),
        ("path-mappings = []", "`path-mappings` must be a table"),
        ("ignore = [", "not valid TOML"),
        ("```toml\nignore = []\n```", "remove the Markdown fence"),
        ("ignore = [“shapes”]", "use straight quotes"),
        ("ignore\xa0= []", "U+00A0"),
        ('exclude = ["src\\old"]', "write paths with `/`"),
        ('select = ["all"]', "did you mean `ALL`?"),
        ("per_file_ignores = {}", "did you mean `per-file-ignores`?"),
        ('src = ["."]', "did you mean `source-roots`?"),
        ("[lint]\nignore = []", "out of the table `lint`"),
        ("ignore = []\n[tool.torchpit]", "`ignore` stands outside"),
        ('per-file-ignores = { "a.py" = ["shape"] }', "did you mean `shapes`?"),
        ('per-file-ignores = { "a.py" = "shapes" }', "`per-file-ignores` must be a table"),
        ('severity = { shapes = "warn" }', "did you mean `warning`?"),
        ('severity = { shapes = "off" }', "put `shapes` in `ignore`"),
        ('source-roots = ["lbi"]', "`lbi`, which is not a folder"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(command, tmp_path, text, cause):
    (tmp_path / "torchpit.toml").write_bytes(text.encode())
    done = command("check")
    assert done.returncode == 2
    assert "torchpit.toml: " in done.stderr
    assert cause in done.stderr


def test_a_path_mapping_tells_two_files_of_one_name_apart(command, tmp_path):
    for folder in ("first", "second"):
        (tmp_path / folder).mkdir()
        write(tmp_path / folder, train=HIDDEN_VIEW)

    def file_found():
        done = command("explain", "--output-format", "json", stdin=crash_log(HIDDEN_VIEW, "/app"))
        return json.loads(done.stdout)[0]["file"]

    assert file_found() is None
    (tmp_path / "torchpit.toml").write_text('path-mappings = { "/app" = "second" }')
    assert file_found() == "second/train.py"


def reported(command, *arguments):
    findings = json.loads(command("check", "--output-format", "json", *arguments).stdout)
    return [(finding["file"], finding["severity"]) for finding in findings]


def test_each_file_takes_its_nearest_settings_and_flags_hold_for_all(command, tmp_path):
    programs = dict.fromkeys(["a.py", "plain/b.py", "strict/deep/c.py"], VIEW)
    write_tree(tmp_path, {**programs, "torchpit.toml": IGNORE, "plain/pyproject.toml": "[project]"})
    write_tree(tmp_path, {"strict/pyproject.toml": "[tool.torchpit]"})
    assert reported(command) == [("strict/deep/c.py", "error")]
    assert reported(command, "--ignore", "shapes") == []
    assert len(reported(command, "--extend-select", "view-non-contiguous")) == 3
    assert "the settings in strict/pyproject.toml" in command("check", "--verbose").stderr


def test_a_mistake_in_a_nested_file_stops_the_run_before_any_fix(command, tmp_path):
    write_tree(tmp_path, {"a.py": VIEW, "sub/b.py": "", "sub/torchpit.toml": "ignroe = []"})
    done = command("check", "--fix")
    assert (done.returncode, (tmp_path / "a.py").read_text()) == (2, VIEW)
    assert "sub/torchpit.toml: " in done.stderr


def test_each_file_is_checked_for_its_own_torch_version(command, tmp_path):
    program = "import torch\nscaler = torch.cuda.amp.GradScaler()\n"
    write_tree(tmp_path, {"new/a.py": program, "new/torchpit.toml": 'torch-version = "2.6"'})
    write_tree(tmp_path, {"old/a.py": program, "old/torchpit.toml": 'torch-version = "1.13"'})
    assert reported(command) == [("new/a.py", "info")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('per-file-ignores = { "tests" = ["shapes"] }', [("a.py", "error"), ("b.py", "info")]),
        ('per-file-ignores = { "!tests/*" = ["ALL"] }', [("tests/c.py", "error")]),
        ('exclude = ["tests", "a.py"]', [("b.py", "info")]),
        (
            'severity = { ALL = "hint", load-without-map-location = "error" }',
            [("a.py", "hint"), ("b.py", "error"), ("tests/c.py", "hint")],
        ),
    ],
)
def test_settings_for_paths_and_severities(command, tmp_path, text, expected):
    write_tree(tmp_path, {"a.py": VIEW, "b.py": LOAD, "tests/c.py": VIEW, "torchpit.toml": text})
    assert reported(command) == expected


def test_an_excluded_path_is_checked_if_it_is_named_unless_forced(command, tmp_path):
    write_tree(tmp_path, {"old/a.py": VIEW, "torchpit.toml": 'exclude = ["old"]'})
    assert reported(command, "old") == reported(command, "old/a.py") == [("old/a.py", "error")]
    assert reported(command, "old", "--exclude", "{a,b}.py,c.py") == []
    done = command("check", "old/a.py", "--force-exclude")
    assert (done.returncode, done.stderr) == (0, "")


def test_a_source_root_is_searched_for_imports(command, tmp_path):
    write_tree(tmp_path, {"libs/vision/helper.py": HELPER, "jobs/train.py": USES_HELPER})
    assert reported(command) == []
    write_tree(tmp_path, {"torchpit.toml": 'source-roots = ["libs/*"]'})
    assert reported(command) == [("libs/vision/helper.py", "error")]
    write(tmp_path, sizes=USES_HELPER.replace("flatten(t", "y = flatten(t").replace(".t()", ""))
    assert "[6]" in command("shapes", "sizes.py").stdout


def test_the_manual_s_example_is_valid_and_the_hook_obeys_its_exclude(command, tmp_path):
    example = re.search(r"```toml\n(.*?)```", (ROOT / "docs/settings.md").read_text(), re.S)[1]
    files = {"libs/a/b.py": VIEW, "third_party/c.py": VIEW, "tests/d.py": VIEW}
    write_tree(tmp_path, {**files, "pyproject.toml": example})
    entry = re.search(r"entry: torchpit (.*)", (ROOT / ".pre-commit-hooks.yaml").read_text())[1]
    done = command(*entry.split(), *files, "--output-format", "json")
    assert [finding["file"] for finding in json.loads(done.stdout)] == ["libs/a/b.py"]


def test_a_crash_stays_an_error_but_can_be_ignored_for_a_path(command, tmp_path):
    log = crash_log(HIDDEN_VIEW, tmp_path)
    write_tree(tmp_path, {"train.py": HIDDEN_VIEW, "torchpit.toml": 'severity = { ALL = "hint" }'})
    assert command("explain", stdin=log).returncode == 1
    write_tree(tmp_path, {"torchpit.toml": 'per-file-ignores = { "train.py" = ["shapes"] }'})
    done = command("explain", stdin=log)
    assert done.returncode == 0
    assert "its rule is ignored" in done.stderr
