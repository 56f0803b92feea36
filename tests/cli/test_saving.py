"""Whatever goes wrong while `--fix` writes, each file is the old one or the new one."""

import errno
import itertools
import os
import resource
import signal
import stat
import sys

import pytest

from tests.cli.programs import VIEW, contiguous, crash_log, write, write_tree
from torchpit.cli import changing, saving
from torchpit.cli.saving import NotSaved, Revision, save
from torchpit.source.files import SourceFile

OLD, NEW = "x = 1\n" * 4000, "x = 2\n" * 4000
# The children only write files and exit.
pytestmark = pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")


def two_revisions(folder):
    write(folder, a=OLD, b=OLD)
    paths = [folder / "a.py", folder / "b.py"]
    return [Revision(SourceFile(path, OLD), SourceFile(path, NEW)) for path in paths]


def texts_in(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def outcomes_of(number, folder):
    """The files after a signal before each call, of Python or of the system, that saving makes."""
    for moment in itertools.count():
        revisions = two_revisions(folder)
        if (child := os.fork()) == 0:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            calls = itertools.count()

            def count(frame, event, function, moment=moment, calls=calls):
                is_on_disk = getattr(function, "__module__", None) in ("posix", "io", "_io")
                is_on_disk |= getattr(function, "__name__", "") in ("write", "flush", "__exit__")
                if event == "c_return" and is_on_disk and function.__name__ != "fspath":
                    if next(calls) == moment:
                        os.kill(os.getpid(), number)

            try:
                sys.setprofile(count)
                save(revisions)
            finally:
                os._exit(0)
        was_killed = os.WIFSIGNALED(os.waitpid(child, 0)[1])
        yield texts_in(folder)
        if not was_killed:
            return


def test_a_kill_at_any_moment_leaves_each_file_whole(tmp_path):
    seen = {(texts["a.py"], texts["b.py"]) for texts in outcomes_of(signal.SIGKILL, tmp_path)}
    assert seen == {(OLD, OLD), (NEW, OLD), (NEW, NEW)}


def test_a_polite_signal_leaves_no_half_of_a_fix_and_no_temporary_file(tmp_path):
    seen = {tuple(sorted(texts.items())) for texts in outcomes_of(signal.SIGTERM, tmp_path)}
    assert seen == {(("a.py", text), ("b.py", text)) for text in (OLD, NEW)}


def test_a_write_that_runs_out_of_room_changes_nothing(command, tmp_path):
    big = VIEW + "# filler\n" * 20_000
    write(tmp_path, big=big, small=VIEW)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(big) // 2, limits[1]))
    try:
        done = command("check", "--fix", "--no-cache", "--output-format", "concise")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (done.returncode, done.stderr) == (
        2,
        "torchpit: error: left big.py alone: File too large\n",
    )
    assert "big.py:5:8: error[" in done.stdout
    assert "Fixed 1 finding; 1 error left" in done.stdout
    assert texts_in(tmp_path) == {"big.py": big, "small.py": contiguous(VIEW)}


@pytest.mark.parametrize("step", ["fsync", "replace"])
def test_a_full_disk_at_the_second_file_leaves_the_first_too(tmp_path, monkeypatch, step):
    real, calls = getattr(os, step), itertools.count(1)

    def failing(*arguments):
        if next(calls) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return real(*arguments)

    monkeypatch.setattr(os, step, failing)
    with pytest.raises(NotSaved, match="No space left"):
        save(two_revisions(tmp_path))
    assert texts_in(tmp_path) == {"a.py": OLD, "b.py": OLD}


@pytest.mark.parametrize(("module", "step"), [(changing, "save"), (saving, "_put_in_place")])
def test_a_file_changed_meanwhile_is_left_alone(command, tmp_path, monkeypatch, module, step):
    write(tmp_path, train=VIEW)
    real = getattr(module, step)

    def after_an_edit(*arguments):
        write(tmp_path, train=VIEW + "print(flat)\n")
        real(*arguments)

    monkeypatch.setattr(module, step, after_an_edit)
    done = command("check", "--fix")
    assert done.returncode == 2
    assert "left train.py alone: it has changed" in done.stderr
    assert texts_in(tmp_path) == {"train.py": VIEW + "print(flat)\n"}


def test_links_and_permissions_stay_and_the_time_moves_on(command, tmp_path):
    write(tmp_path, real=VIEW)
    real = tmp_path / "real.py"
    real.chmod(0o751)
    os.utime(real, (0, 0))
    (tmp_path / "link.py").symlink_to("real.py")
    assert command("check", "--fix").returncode == 0
    assert os.readlink(tmp_path / "link.py") == "real.py"
    assert (real.read_text(), stat.S_IMODE(real.stat().st_mode)) == (contiguous(VIEW), 0o751)
    assert real.stat().st_mtime > 0


@pytest.mark.parametrize("place", ["elsewhere", "project/.venv"])
def test_a_link_to_a_file_that_was_not_asked_for_is_not_followed(command, tmp_path, place):
    write_tree(tmp_path, {f"{place}/net.py": VIEW, "project/own.py": VIEW})
    target = tmp_path / place / "net.py"
    (tmp_path / "project/link.py").symlink_to(target)
    assert "link.py:5" in command("check", "--fix", "project").stdout
    assert "1 left" in command("check", "--add-ignores", "project").stderr
    assert target.read_text() == VIEW
    assert (tmp_path / "project/own.py").read_text() == contiguous(VIEW)
    assert command("check", "--fix", "project/link.py").returncode == 0
    assert target.read_text() == contiguous(VIEW)


def test_explain_follows_no_link_out_of_the_root(command, tmp_path):
    write_tree(tmp_path, {"elsewhere/train.py": VIEW})
    (tmp_path / "project").mkdir()
    (tmp_path / "project/train.py").symlink_to("../elsewhere/train.py")
    log = crash_log(VIEW, tmp_path / "project")
    done = command("explain", "--fix", "--root", "project", stdin=log)
    assert "train.py:5" in done.stdout
    assert (tmp_path / "elsewhere/train.py").read_text() == VIEW


def test_a_read_only_file_is_not_replaced(command, tmp_path):
    write(tmp_path, train=VIEW)
    (tmp_path / "train.py").chmod(0o444)
    assert "read-only" in command("check", "--fix").stderr
    assert texts_in(tmp_path) == {"train.py": VIEW}


def test_bytes_that_would_not_come_back_the_same_are_not_touched(command, tmp_path):
    data = b"# coding: cp932\n# \x87\x90\n" + VIEW.encode()  # the second way to spell U+2252
    write_tree(tmp_path, {"train.py": data})
    assert "cannot be written back as cp932" in command("check", "--fix").stderr
    assert (tmp_path / "train.py").read_bytes() == data


def test_a_fix_of_two_files_is_not_applied_to_one(command, tmp_path):
    files = {
        "losses.py": "def push(loss):\n    loss.backward()\n",
        "train.py": "import torch\nfrom losses import push\n"
        "h = torch.ones(3, requires_grad=True).exp()\n"
        "push(h.sum())\nh.mean().backward()\nh.max().backward()\n",
    }
    write_tree(tmp_path, files)
    assert "in 2 files" in command("check", "--diff", "--unsafe-fixes").stderr
    (tmp_path / "train.py").chmod(0o444)
    done = command("check", "--fix", "--unsafe-fixes")
    assert "left train.py alone (and losses.py, which the same fix changes)" in done.stderr
    assert texts_in(tmp_path) == files
