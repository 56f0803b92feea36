import json

import pytest

from tests.cli.programs import HIDDEN_VIEW, VIEW, crash_log, write

IGNORE = 'ignore = ["view-non-contiguous"]\n'


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("torchpit.toml", IGNORE.encode()),
        ("torchpit.toml", IGNORE.replace("\n", "\r\n").encode("utf-8-sig")),
        ("torchpit.toml", IGNORE.encode("utf-16")),
        ("pyproject.toml", f"[tool.torchpit]\n{IGNORE}".encode()),
    ],
)
def test_a_file_above_the_checked_folder_holds_and_a_flag_overrides_it(
    torchpit, tmp_path, name, data
):
    (tmp_path / name).write_bytes(data)
    (tmp_path / "src").mkdir()
    write(tmp_path / "src", train=VIEW)
    assert torchpit("check", "src").returncode == 0
    assert torchpit("check", "src", "--select", "shapes").returncode == 1


def test_a_broken_pyproject_that_says_nothing_of_torchpit_is_left_alone(torchpit, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[project\n")
    write(tmp_path, train=VIEW)
    assert torchpit("check").returncode == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ignroe = []", "did you mean `ignore`?"),
        ('ignore = ["view-noncontiguous"]', "did you mean `view-non-contiguous`?"),
        ('ignore = "shapes"', "`ignore` must be a list of strings"),
        ("torch-version = 2.10", '`torch-version` must be a string such as "2.4"'),
        ("path-mappings = []", "`path-mappings` must be a table"),
        ("ignore = [", "not valid TOML"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(torchpit, tmp_path, text, cause):
    (tmp_path / "torchpit.toml").write_text(text)
    done = torchpit("check")
    assert done.returncode == 2
    assert "torchpit.toml: " in done.stderr
    assert cause in done.stderr


def test_a_path_mapping_tells_two_files_of_one_name_apart(torchpit, tmp_path):
    for folder in ("first", "second"):
        (tmp_path / folder).mkdir()
        write(tmp_path / folder, train=HIDDEN_VIEW)

    def file_found():
        done = torchpit("explain", "--output-format", "json", stdin=crash_log(HIDDEN_VIEW, "/app"))
        return json.loads(done.stdout)[0]["file"]

    assert file_found() is None
    (tmp_path / "torchpit.toml").write_text('path-mappings = { "/app" = "second" }')
    assert file_found() == "second/train.py"
