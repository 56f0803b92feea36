import json

import pytest

from tests.cli.programs import BACKWARD_TWICE, HIDDEN_VIEW, crash_log, write


def test_log_from_a_cluster_leads_to_the_line_to_mend(torchpit, tmp_path):
    (tmp_path / "project").mkdir()
    write(tmp_path / "project", train=BACKWARD_TWICE)
    (tmp_path / "job.log").write_text(crash_log(BACKWARD_TWICE, "/cluster/job") * 2)
    done = torchpit("explain", "job.log", "--root", "project", "--output-format", "json")
    [finding] = json.loads(done.stdout)
    assert done.returncode == 1
    assert (finding["rule"], finding["origin"]) == ("backward-twice", "traceback")
    assert (finding["file"], finding["line"]) == ("project/train.py", 7)
    assert finding["frame"] == {"file": "/cluster/job/train.py", "line": 8}
    assert "retain_graph=True" in finding["fixes"][0]["edits"][0]["text"]


def test_piped_log_shows_the_source_and_the_fix(torchpit, tmp_path):
    write(tmp_path, train=HIDDEN_VIEW)
    done = torchpit("explain", stdin=crash_log(HIDDEN_VIEW, tmp_path))
    assert " 4 + flat = y.contiguous().view(6)\n" in done.stdout
    assert done.stdout.endswith("Found 1 error in standard input (1 fixable with --fix).\n")


def test_crash_without_its_source_is_still_explained(torchpit):
    log = crash_log(HIDDEN_VIEW, "/cluster/job")
    [finding] = json.loads(torchpit("explain", "--output-format", "json", stdin=log).stdout)
    assert (finding["rule"], finding["file"], finding["line"]) == (
        "view-non-contiguous",
        None,
        None,
    )
    assert "/cluster/job/train.py:4" in torchpit("explain", "-", stdin=log).stdout


def test_unknown_error_is_quoted_without_its_control_characters(torchpit, tmp_path):
    log = crash_log(r"raise OSError('disk \x07full \x1b[2J\u202e')", tmp_path)
    done = torchpit("explain", "--output-format", "json", stdin=log)
    assert (done.returncode, json.loads(done.stdout)) == (0, [])
    assert "OSError: disk" in done.stderr
    assert done.stderr.replace("\n", "").isprintable()


def test_log_without_a_traceback(torchpit):
    done = torchpit("explain", stdin="epoch 1: loss 0.3\n")
    assert done.returncode == 0
    assert "no traceback in standard input" in done.stderr


@pytest.mark.parametrize("arguments", [["gone.log"], ["--root", "gone"]])
def test_missing_input_is_named(torchpit, arguments):
    done = torchpit("explain", *arguments)
    assert done.returncode == 2
    assert "gone" in done.stderr
