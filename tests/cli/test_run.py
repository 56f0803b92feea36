import fcntl
import os
import select
import signal
import stat
import struct
import subprocess
import sys
import termios

import pytest

from tests.cli.programs import HIDDEN_VIEW, write

RUN = [sys.executable, "-m", "torchpit", "run", "--", sys.executable]


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    return folder


def test_output_input_and_status_pass_through_unchanged(tmp_path):
    code = "import os, sys; os.write(1, b'\\xff\\r' + input().encode()); os.write(2, b'e'); sys.exit(7)"
    done = subprocess.run([*RUN, "-c", code], input=b"typed\n", capture_output=True, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (7, b"\xff\rtyped", b"e")


def test_a_crash_is_explained_and_only_it_is_handed_over_in_private(tmp_path, home):
    write(tmp_path, train=f"print('a secret')\n{HIDDEN_VIEW}")
    done = subprocess.run([*RUN, "train.py"], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (1, "a secret\n")
    assert done.stderr.index("RuntimeError") < done.stderr.index("error[view-non-contiguous]")
    (parcel,) = (home / ".cache/torchpit/runs").iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (parcel.parent, parcel)] == [0o700, 0o600]
    assert "view size" in parcel.read_text()
    assert "secret" not in parcel.read_text()


def test_a_folder_that_others_can_read_gets_nothing(tmp_path, home):
    folder = home / ".cache/torchpit/runs"
    folder.mkdir(parents=True)
    folder.chmod(0o755)
    done = subprocess.run([*RUN, "-c", "1 / 0"], capture_output=True, text=True, cwd=tmp_path)
    assert "other users can reach" in done.stderr
    assert list(folder.iterdir()) == []


def test_a_process_left_running_does_not_hold_up_the_end(tmp_path):
    code = "import subprocess; print(subprocess.Popen(['sleep', '600']).pid)"
    done = subprocess.run([*RUN, "-c", code], capture_output=True, cwd=tmp_path, timeout=120)
    os.kill(int(done.stdout), signal.SIGKILL)
    assert done.returncode == 0


def test_sigterm_reaches_the_command(tmp_path):
    code = "import time; print('up', flush=True); time.sleep(600)"
    with subprocess.Popen([*RUN, "-c", code], stdout=subprocess.PIPE, cwd=tmp_path) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(120) == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("words", "status", "cause"), [([], 2, "give the command"), (["--", "no-such"], 127, "no-such")]
)
def test_bad_input_names_its_cause(torchpit, words, status, cause):
    done = torchpit("run", *words)
    assert done.returncode == status
    assert cause in done.stderr


def read_until(terminal, wanted):
    seen = b""
    while wanted not in seen:
        assert select.select([terminal], [], [], 120)[0], seen
        seen += os.read(terminal, 1000)
    return seen


def take_the_terminal():
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background job inherits it ignored


def test_on_a_terminal_the_command_has_one_with_its_size_typing_and_ctrl_c(tmp_path):
    write(
        tmp_path,
        ask="import os, sys, time\n"
        "print(sys.stdout.isatty(), sys.stderr.isatty(), os.get_terminal_size().columns)\n"
        "print('got', input('name? '))\n"
        "time.sleep(600)\n",
    )
    ours, theirs = os.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 24, 133, 0, 0))
    process = subprocess.Popen(
        [*RUN, "ask.py"],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        cwd=tmp_path,
        start_new_session=True,
        preexec_fn=take_the_terminal,
    )
    os.close(theirs)
    assert read_until(ours, b"name? ").startswith(b"True True 133\r\n")
    os.write(ours, b"Ada\n")
    read_until(ours, b"got Ada")
    os.write(ours, b"\x03")
    assert read_until(ours, b"KeyboardInterrupt").count(b"Traceback") == 1
    assert process.wait(120) == -signal.SIGINT
    os.close(ours)
