import json
import subprocess
import sys

import pytest

from tests.cli.programs import HELPER, LOAD, USES_HELPER, VIEW, write

JSON = ("--output-format", "json")


def places(done):
    return [(item["file"], item["line"], item["rule"]) for item in json.loads(done.stdout)]


def test_json_counts_code_points_from_one(torchpit, tmp_path):
    write(tmp_path, train=VIEW.replace("flat =", "名, flat = '🔥',"))
    done = torchpit("check", "--no-cache", *JSON)
    assert done.returncode == 1
    [finding] = json.loads(done.stdout)
    assert "view" in finding.pop("message")
    related, fixes = finding.pop("related"), finding.pop("fixes")
    assert finding == {
        "rule": "view-non-contiguous",
        "severity": "error",
        "origin": "source",
        "file": "train.py",
        "cell": None,
        "line": 5,
        "column": 16,
        "end_line": 5,
        "end_column": 25,
        "frame": None,
    }
    assert [(note["file"], note["line"], note["column"]) for note in related] == [
        ("train.py", 4, 5)
    ]
    assert [fix["safe"] for fix in fixes] == [True, True]
    [edit] = fixes[0]["edits"]
    line = "名, flat = '🔥', y.view(6)"
    fixed = line[: edit["column"] - 1] + edit["text"] + line[edit["end_column"] - 1 :]
    assert (edit["file"], edit["line"], edit["end_line"]) == ("train.py", 5, 5)
    assert fixed == "名, flat = '🔥', y.contiguous().view(6)"


def test_info_does_not_fail_the_run(torchpit, tmp_path):
    write(tmp_path, train=LOAD)
    done = torchpit("check", *JSON)
    assert (done.returncode, places(done)) == (0, [("train.py", 3, "load-without-map-location")])


def test_suppressed_finding_leaves_a_clean_run(torchpit, tmp_path):
    write(tmp_path, train=VIEW.replace("(6)", "(6)  # torchpit: ignore[view-non-contiguous]"))
    done = torchpit("check")
    assert (done.returncode, done.stdout, done.stderr) == (0, "No findings in 1 file.\n", "")


@pytest.mark.parametrize(
    ("options", "files"),
    [
        (["--select", "view-non-contiguous"], ["b.py"]),
        (["--select", "ALL", "--ignore", "backward-twice,view-non-contiguous"], ["a.py"]),
        (["--ignore", "view-non-contiguous", "--ignore", "load-without-map-location"], []),
    ],
)
def test_select_and_ignore(torchpit, tmp_path, options, files):
    write(tmp_path, a=LOAD, b=VIEW)
    assert [file for file, *_ in places(torchpit("check", *options, *JSON))] == files


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["check", "--select", "no-such-rule"], "no-such-rule"),
        (["check", "missing.py"], "missing.py"),
        (["check", "--output-format", "xml"], "xml"),
        (["check", ".", "--stdin-filename", "a.py"], "--stdin-filename"),
        ([], "COMMAND"),
    ],
)
def test_wrong_usage_names_its_cause(torchpit, arguments, cause):
    done = torchpit(*arguments)
    assert done.returncode == 2
    assert cause in done.stderr


def test_unreadable_files_are_named_and_the_rest_are_checked(torchpit, tmp_path):
    write(tmp_path, binary="\0\1", train=VIEW)
    (tmp_path / "notes.ipynb").write_text("{}")
    done = torchpit("check", ".", "notes.ipynb", *JSON)
    assert (done.returncode, places(done)) == (2, [("train.py", 5, "view-non-contiguous")])
    assert "binary.py" in done.stderr
    assert "notes.ipynb" in done.stderr


def test_syntax_error_is_mentioned_and_the_rest_is_checked(torchpit, tmp_path):
    write(tmp_path, train=VIEW + "total = 1 +\n")
    done = torchpit("check", *JSON)
    assert (done.returncode, places(done)) == (1, [("train.py", 5, "view-non-contiguous")])
    assert "train.py:6" in done.stderr


def test_standard_input_stands_in_for_the_named_file(torchpit, tmp_path):
    write(tmp_path, helper=HELPER, train="")
    done = torchpit("check", "-", "--stdin-filename", "train.py", *JSON, stdin=USES_HELPER)
    assert places(done) == [("helper.py", 2, "view-non-contiguous")]
    assert places(torchpit("check", "-", *JSON, stdin=VIEW)) == [("-", 5, "view-non-contiguous")]


def test_imported_file_s_own_findings_are_left_out(torchpit, tmp_path):
    write(tmp_path, weights=LOAD, train="import torch\nimport weights\n")
    assert places(torchpit("check", "train.py", *JSON)) == []


def test_folder_outside_the_working_directory(torchpit, tmp_path):
    write(tmp_path, helper=HELPER, train=USES_HELPER)
    (tmp_path / "elsewhere").mkdir()
    done = torchpit("check", "..", *JSON, cwd=tmp_path / "elsewhere")
    assert places(done) == [(str(tmp_path / "helper.py"), 2, "view-non-contiguous")]


def test_concise_check_loads_no_heavy_library(tmp_path):
    write(tmp_path, train=VIEW)
    command = [sys.executable, "-Ximporttime", "-m", "torchpit", "check", "--output-format=concise"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "torchpit.cli.check" in imported
    assert not imported & {"libcst", "pygls", "lsprotocol", "torch"}


def test_findings_are_shown_where_libcst_cannot_load(torchpit, tmp_path):
    broken = tmp_path / ".broken"
    broken.mkdir()
    write(broken, libcst="raise ImportError('no native module')")
    write(tmp_path, a=VIEW, b=VIEW)
    done = torchpit("check", *JSON, PYTHONPATH=str(broken))
    assert [finding["fixes"] for finding in json.loads(done.stdout)] == [[], []]
    assert done.stderr.count("no native module") == 1


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has a cache folder of its own")
def test_the_cache_is_in_the_user_s_cache_folder(torchpit, tmp_path):
    write(tmp_path, one=VIEW, two=VIEW)
    torchpit("check", TORCHPIT_CACHE_DIR="", XDG_CACHE_HOME=str(tmp_path / "cache"))
    assert len(list(tmp_path.glob("cache/torchpit/outcomes/*.outcome"))) == 2
