import json
import os
import shutil
import subprocess

import pytest

from tests.cli.programs import (
    BACKWARD_TWICE,
    HELPER,
    HIDDEN_VIEW,
    LOAD,
    RESIZE,
    USES_HELPER,
    VIEW,
    contiguous,
    crash_log,
    write,
    write_tree,
)
from tests.packaging.shipped import ROOT
from tests.support.oracle import run_script

COMMENTED = VIEW + "# 中文 é\n"
FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed": lambda text: text.replace("\n", "\r\n", 2).encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "gbk": lambda text: f"# coding: gbk\n{text}".encode("gbk"),
    "latin-1": lambda text: f"# coding: latin-1\n{text}".encode("latin-1", "ignore"),
    "no-last-line-end": lambda text: text.rstrip().encode(),
    "tab-and-form-feed": lambda text: text.replace(" = ", "\t=\f").encode(),
}


def test_safe_fixes_come_first_and_the_rest_on_request(command, tmp_path):
    write(tmp_path, a=VIEW, b=RESIZE)
    done = command("check", "--fix", "--output-format", "concise")
    assert done.returncode == 1
    assert done.stdout.startswith("a.py:5:8: fixed[view-non-contiguous]: ")
    assert done.stdout.endswith(
        "Fixed 1 finding; 1 error left in 2 files (1 fixable with --fix --unsafe-fixes).\n"
    )
    assert (tmp_path / "b.py").read_text() == RESIZE
    assert command("check", "--unsafe-fixes").returncode == 1
    assert command("check", "--fix", "--unsafe-fixes").returncode == 0
    assert [run_script(tmp_path / name).status for name in ("a.py", "b.py")] == [0, 0]


def test_the_example_project_trains_and_evaluates_once_fixed(command, tmp_path):
    shutil.copytree(ROOT / "examples/sequence_classifier", tmp_path, dirs_exist_ok=True)
    done = command("check", "--fix", "--unsafe-fixes", "--output-format", "json")
    assert (done.returncode, json.loads(done.stdout)) == (0, [])
    for script in ("train.py", "evaluate.py"):
        outcome = run_script(tmp_path / script)
        assert outcome.status == 0, outcome.output


def test_fixes_from_the_cache_are_the_same(command, tmp_path):
    workaround = (ROOT / "rules/torchpit_rules/data/collate_bad_type/examples/bad.py").read_text()
    write(tmp_path, a=VIEW, b=RESIZE, c=workaround)
    cold, warm = (command("check", "--diff", "--unsafe-fixes") for _ in range(2))
    assert (warm.stdout, warm.stderr) == (cold.stdout, "Would fix 2 findings in 2 files.\n")
    assert "help (workaround): " in command("check").stdout


def test_a_file_that_was_not_given_is_not_changed(command, tmp_path):
    helper = HELPER.replace("(-1)", "(-1).clone()")
    write(tmp_path, helper=helper, train=USES_HELPER)
    done = command("check", "--fix", "train.py")
    assert done.stdout.endswith("Found 1 error in 1 file.\n")
    assert (tmp_path / "helper.py").read_text() == helper
    assert command("check", "--fix").returncode == 0
    assert (tmp_path / "helper.py").read_text() == contiguous(helper)


@pytest.mark.parametrize("saved", FORMS.values(), ids=FORMS)
def test_every_other_byte_stays_in_a_file_a_pipe_and_a_patch(command, tmp_path, saved):
    before, after = saved(COMMENTED), saved(contiguous(COMMENTED))
    assert command("check", "--fix", "-", stdin=before).raw == after

    file = tmp_path / "my 模型.py"
    file.write_bytes(before)
    diff = command("check", "--diff")
    assert (diff.returncode, diff.stderr) == (1, "Would fix 1 finding in 1 file.\n")
    assert file.read_bytes() == before
    subprocess.run(["git", "apply", "-p0"], input=diff.raw, cwd=tmp_path, check=True)
    assert file.read_bytes() == after

    file.write_bytes(before)
    assert command("check", "--fix").returncode == 0
    assert (file.read_bytes(), os.listdir(tmp_path)) == (after, [file.name])


def test_diff_with_nothing_to_apply_succeeds_and_names_the_flag(command, tmp_path):
    write(tmp_path, train=RESIZE)
    done = command("check", "--diff")
    assert (done.returncode, done.stdout) == (0, "")
    assert "1 more with --unsafe-fixes" in done.stderr


@pytest.mark.parametrize("program", [RESIZE, "def broken(:\n", ""])
def test_standard_input_comes_back_even_if_nothing_is_fixed(command, tmp_path, program):
    write(tmp_path, train=VIEW)
    done = command("check", "--fix", "--stdin-filename", "train.py", stdin=program)
    assert (done.stdout, (tmp_path / "train.py").read_text()) == (program, VIEW)
    assert ("train.py:3" in done.stderr) == (program == RESIZE)


@pytest.mark.parametrize("flag", ["--fix", "--add-ignores"])
@pytest.mark.parametrize(
    ("data", "settings", "more"),
    [
        (b"\n\nname = 'L\xe9a'\n", "", []),
        (VIEW.encode("utf-16"), "", []),
        (VIEW.encode(), "select = 3", []),
        (VIEW.encode(), "", ["--select", "no-such-rule"]),
    ],
    ids=["undeclared encoding", "UTF-16", "bad settings", "bad option"],
)
def test_standard_input_comes_back_after_an_error(command, tmp_path, flag, data, settings, more):
    (tmp_path / "torchpit.toml").write_text(settings)
    done = command("check", flag, *more, "-", stdin=data)
    assert (done.returncode, done.raw) == (2, data)
    assert command("check", "--diff", *more, "-", stdin=data).raw == b""


def test_excluded_standard_input_comes_back_unchanged(command):
    flags = ["--exclude", "a.py", "--force-exclude", "--stdin-filename", "a.py"]
    done = command("check", "--fix", *flags, stdin=VIEW)
    assert (done.returncode, done.stdout) == (0, VIEW)


def test_explain_fixes_what_only_the_run_showed_and_only_once(command, tmp_path):
    write(tmp_path, train=HIDDEN_VIEW)
    log = crash_log(HIDDEN_VIEW, "/cluster/job")
    assert "+flat = y.contiguous().view(6)" in command("explain", "--diff", stdin=log).stdout
    assert (tmp_path / "train.py").read_text() == HIDDEN_VIEW
    assert command("explain", "--fix", stdin=log).returncode == 0
    assert run_script(tmp_path / "train.py").status == 0
    command("explain", "--fix", "--unsafe-fixes", stdin=log)
    assert (tmp_path / "train.py").read_text() == contiguous(HIDDEN_VIEW)


def test_the_age_of_a_log_file_plays_no_part(command, tmp_path):
    write_tree(tmp_path, {"train.py": BACKWARD_TWICE, "log": crash_log(BACKWARD_TWICE, tmp_path)})
    os.utime(tmp_path / "log", (0, 0))
    assert command("explain", "log", "--fix", "--unsafe-fixes").returncode == 0
    assert run_script(tmp_path / "train.py").status == 0


def test_explain_reports_what_it_did_not_fix(command, tmp_path):
    write(tmp_path, train=HIDDEN_VIEW, other=BACKWARD_TWICE)
    log = crash_log(HIDDEN_VIEW, tmp_path)
    log += crash_log(BACKWARD_TWICE, tmp_path).replace("train.py", "other.py")
    done = command("explain", "--fix", "--output-format", "json", stdin=log)
    assert [(f["rule"], f["line"]) for f in json.loads(done.stdout)] == [("backward-twice", 7)]
    assert (tmp_path / "train.py").read_text() == contiguous(HIDDEN_VIEW)


def test_explain_shows_a_crash_in_an_excluded_file_but_leaves_the_file(command, tmp_path):
    write_tree(tmp_path, {"train.py": HIDDEN_VIEW, "torchpit.toml": 'exclude = ["train.py"]'})
    assert command("explain", "--fix", stdin=crash_log(HIDDEN_VIEW, tmp_path)).returncode == 1
    assert (tmp_path / "train.py").read_text() == HIDDEN_VIEW


def test_add_ignores_lets_an_old_project_start_clean(command, tmp_path):
    two_on_a_line = VIEW.replace("flat = ", 'state, flat = torch.load("w.pt"), ')
    write(tmp_path, a=two_on_a_line, b=LOAD.replace('")', '")  # torchpit: ignore[other] why'))
    assert command("check", "--add-ignores", "--diff").returncode == 1
    assert (tmp_path / "a.py").read_text() == two_on_a_line
    done = command("check", "--add-ignores")
    assert (done.returncode, done.stderr) == (0, "Suppressed 3 findings in 2 files.\n")
    comment = "  # torchpit: ignore[load-without-map-location, view-non-contiguous]\n"
    assert (tmp_path / "a.py").read_text() == two_on_a_line.rstrip() + comment
    assert "ignore[other, load-without-map-location] why\n" in (tmp_path / "b.py").read_text()
    assert command("check").stdout == "No findings in 2 files.\n"
