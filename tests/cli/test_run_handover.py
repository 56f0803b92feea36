"""What `torchpit run` leaves on the disk for the editors."""

import stat
import subprocess
import sys

import pytest

from tests.cli.test_run import RUN, run, until
from torchpit.evidence.crashes import handover
from torchpit.evidence.crashes.model import Crash, Execution

TRAIN = """\
import sys
print("step 1 with", sys.argv[1])
print("OSError: cannot reach db://me:" + sys.argv[1] + "@host")
print("RuntimeError: mat1 and mat2 shapes cannot be multiplied (3x5 and 4x2)")
sys.exit(int(sys.argv[2]))
"""
COMMAND = [sys.executable, "-S", "-c", TRAIN, "s3cr3t"]


@pytest.fixture
def cache(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))
    return folder


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.mark.parametrize("status", ["0", "1"])
def test_with_no_editor_nothing_is_written(cache, status):
    assert "matmul-shape-mismatch" in run(*COMMAND, status).stderr
    assert list(cache.iterdir()) == []


def test_each_editor_gets_only_the_explained_error_until_it_has_read_it(cache):
    inboxes = handover.Inbox(), handover.Inbox()
    with subprocess.Popen([*RUN, *COMMAND, "1"]):
        until(lambda: len(list(cache.rglob("*.json"))) == 2)
        for file in files_in(cache):
            assert "s3cr3t" not in file.read_text()
            assert [stat.S_IMODE(p.stat().st_mode) for p in (file.parent, file)] == [0o700, 0o600]
        for inbox in inboxes:
            [parcel] = inbox.collect()
            assert [crash.exception for crash in parcel.crashes] == ["RuntimeError"]
        assert files_in(cache) == []


def test_what_a_killed_editor_does_not_read_is_taken_back(cache, monkeypatch):
    monkeypatch.setattr(handover, "_READ_SECONDS", 0.1)
    inbox, outbox = handover.Inbox(), handover.Outbox(Execution("1"), ["train"])
    outbox.send([Crash("RuntimeError", "no luck", ())], False)
    assert files_in(cache)
    outbox.wait_until_read()
    assert (files_in(cache), outbox.has_readers()) == ([], False)
    assert (inbox.collect(), outbox.has_readers()) == ([], True)  # it was only slow
    inbox.close()
    assert (inbox.collect(), outbox.has_readers()) == ([], False)


def test_only_the_same_command_repeats_a_run(cache):
    inbox = handover.Inbox()
    for number, command in enumerate([["train", "a b"], ["train", "a", "b"], ["train", "a b"]]):
        handover.Outbox(Execution(str(number), cwd="/job"), command).send([], True)
    first, other, again = (parcel.execution for parcel in inbox.collect())
    assert (again.repeats(first), again.repeats(other)) == (True, False)


def test_what_was_left_behind_is_deleted_by_the_next_run(cache):
    folder = cache / "torchpit/runs"
    folder.mkdir(mode=0o700, parents=True)
    (folder / "1-old.json").write_text("{}")
    run("false")
    assert files_in(cache) == []


def test_a_folder_that_others_can_read_gets_nothing(cache):
    handover.Inbox()
    (cache / "torchpit/runs").chmod(0o755)
    assert "other users can reach" in run(*COMMAND, "1").stderr
    assert files_in(cache) == []
