"""`torchpit run` without a terminal: the command must behave as if it ran directly."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.cli.programs import HIDDEN_VIEW, write

RUN = [sys.executable, "-m", "torchpit", "run", "--"]
PYTHON = [sys.executable, "-S"]
# Prints each signal that it gets. SIGUSR2 ends it.
COUNTER = """\
import os, signal, sys
reader, writer = os.pipe()
os.set_blocking(writer, False)
signal.set_wakeup_fd(writer)
for name in sys.argv[1:] + ["SIGUSR2"]:
    signal.signal(signal.Signals[name], lambda *_: None)
if os.environ.get("OWN_GROUP"):
    os.setpgid(0, 0)
print(os.getpid(), flush=True)
while (number := os.read(reader, 1)[0]) != signal.SIGUSR2:
    print(signal.Signals(number).name, flush=True)
"""
SIGNALS = ["SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGALRM", "SIGXCPU"]


@pytest.fixture(autouse=True)
def private_home(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.chdir(tmp_path)


def run(*command, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
    return subprocess.run([*RUN, *command], timeout=120, **options)


def start(*command, **options):
    return subprocess.Popen(
        [*RUN, *command], stdout=subprocess.PIPE, text=True, start_new_session=True, **options
    )


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def children_of(process):
    table = subprocess.check_output(["ps", "-A", "-o", "pid=", "-o", "ppid="], text=True)
    rows = (map(int, row.split()) for row in table.splitlines())
    return [child for child, parent in rows if parent == process]


def state_of(process):
    done = subprocess.run(["ps", "-o", "stat=", "-p", str(process)], capture_output=True, text=True)
    return done.stdout.strip()[:1]


def test_output_input_and_status_pass_through_unchanged():
    code = "import os, sys; os.write(1, b'\\xff\\r' + input().encode()); os.write(2, b'e'); sys.exit(7)"
    done = run(*PYTHON, "-c", code, input=b"typed\n", text=False)
    assert (done.returncode, done.stdout, done.stderr) == (7, b"\xff\rtyped", b"e")


def test_two_streams_to_one_file_are_whole_and_in_order_at_the_end(tmp_path):
    code = "import os\nfor n in range(30000): os.write(1 + n % 2, b'%d\\n' % n)"
    with open("log", "w") as log:
        run(*PYTHON, "-c", code, stdout=log, stderr=subprocess.STDOUT)
    assert (tmp_path / "log").read_text().split() == list(map(str, range(30000)))


def test_a_crash_is_explained_after_its_traceback(tmp_path):
    write(tmp_path, train=f"print('step 1')\n{HIDDEN_VIEW}")
    done = run(sys.executable, "train.py")
    assert (done.returncode, done.stdout) == (1, "step 1\n")
    assert done.stderr.index("RuntimeError") < done.stderr.index("error[view-non-contiguous]")


def to_the_wrapper(job, number):
    job.send_signal(number)


def to_the_group(job, number):
    os.killpg(job.pid, number)


def to_each_process(job, number):
    for process in (job.pid, *children_of(job.pid)):
        os.kill(process, number)


def to_each_from_the_last(job, number):
    for process in (*reversed(children_of(job.pid)), job.pid):
        os.kill(process, number)


@pytest.mark.parametrize(
    ("send", "has_own_group"),
    [
        (to_the_wrapper, False),
        (to_the_group, False),
        (to_each_process, False),
        (to_each_from_the_last, False),
        (to_the_group, True),
        (to_each_process, True),
    ],
)
def test_each_signal_arrives_once(send, has_own_group):
    environment = {**os.environ, "OWN_GROUP": "1" if has_own_group else ""}
    with start(*PYTHON, "-c", COUNTER, *SIGNALS, env=environment) as job:
        group = os.getpgid(int(job.stdout.readline()))
        until(lambda: set(map(os.getpgid, children_of(job.pid))) == {group})
        for name in SIGNALS:
            send(job, signal.Signals[name])
        assert sorted(job.stdout.readline().strip() for _ in SIGNALS) == sorted(SIGNALS)
        job.send_signal(signal.SIGUSR2)  # forwarded after any second copy
        assert job.stdout.read() == ""
    assert job.returncode == 0


def test_a_pattern_picks_the_witness_if_it_picks_the_command():
    with start("sh", "-c", "echo; read line", "epoch-seven", stdin=subprocess.PIPE) as job:
        job.stdout.readline()
        listed = ",".join(map(str, children_of(job.pid)))
        lines = subprocess.check_output(["ps", "-ww", "-o", "args=", "-p", listed], text=True)
    assert (lines.count("epoch-seven"), lines.count("torchpit")) == (2, 0)


def test_a_stop_and_a_continuation_reach_the_command():
    # In a new session the group would be orphaned, and could not be stopped.
    command = [*RUN, *PYTHON, "-c", COUNTER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, preexec_fn=os.setpgrp) as job:
        child = int(job.stdout.readline())
        job.send_signal(signal.SIGTSTP)
        until(lambda: state_of(job.pid) == state_of(child) == "T")
        job.send_signal(signal.SIGCONT)
        until(lambda: "T" not in (state_of(job.pid), state_of(child)))
        os.kill(child, signal.SIGSTOP)  # as a debugger or a throttle does
        until(lambda: state_of(child) == "T")
        os.kill(child, signal.SIGCONT)
        os.kill(child, signal.SIGUSR2)
        assert job.wait(120) == 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_command_and_the_wrapper_die_together(number):
    with start(*PYTHON, "-c", COUNTER, stderr=subprocess.PIPE) as job:
        child = int(job.stdout.readline())
        job.send_signal(number)
        assert (job.wait(120), job.stderr.read()) == (-number, "")
    until(lambda: state_of(child) in ("", "Z"))


def test_ignored_signals_and_closed_streams_are_inherited():
    def as_nohup_without_output():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        os.close(1)

    code = (
        "import signal as s, sys\n"
        "sys.exit(f'{s.getsignal(s.SIGHUP).name} {s.pthread_sigmask(s.SIG_BLOCK, [])} {sys.stdout}')"
    )
    done = run(*PYTHON, "-c", code, preexec_fn=as_nohup_without_output)
    assert done.stderr == "SIG_IGN set() None\n"


def test_a_background_job_lives_on_and_prints_after_the_end(tmp_path):
    os.mkfifo("go")
    script = "(read word < go; echo $word; echo warned >&2; echo saved) & echo started"
    with open("out", "w") as out, open("err", "w") as err:
        assert run("sh", "-c", script, stdout=out, stderr=err).returncode == 0
    assert (tmp_path / "out").read_text() == "started\n"
    (tmp_path / "go").write_text("later\n")
    until(lambda: (tmp_path / "out").read_text() == "started\nlater\nsaved\n")
    until(lambda: (tmp_path / "err").read_text() == "warned\n")


def test_a_background_job_that_never_stops_printing_does_not_hold_up_the_end():
    with start("sh", "-c", "yes & exit 4") as job:
        while job.poll() is None:
            assert job.stdout.read(1000) == "y\n" * 500
        assert job.stdout.read(500_000) == "y\n" * 250_000
    assert job.returncode == 4  # and `yes` ends, as its reader has left


def test_a_reader_that_leaves_ends_the_command_as_usual():
    with start("yes", stderr=subprocess.PIPE) as job:
        job.stdout.readline()
        job.stdout.close()
        assert (job.wait(120), job.stderr.read()) == (-signal.SIGPIPE, "")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_full_disk_is_named_and_changes_no_status():
    with open("/dev/full", "w") as full:
        done = run("sh", "-c", "echo one; exit 3", stdout=full)
        assert (done.returncode, "was lost: No space left" in done.stderr) == (3, True)
        assert run("sh", "-c", "echo one >&2", stderr=full).returncode == 0


def test_a_command_that_removes_its_folder_is_still_explained(tmp_path):
    (tmp_path / "job").mkdir()
    error = "RuntimeError: mat1 and mat2 shapes cannot be multiplied (3x5 and 4x2)"
    done = run("sh", "-c", f"echo '{error}'; rmdir ../job", cwd=tmp_path / "job")
    assert (done.returncode, "error[matmul-shape-mismatch]" in done.stderr) == (0, True)
    assert "a bug in torchpit" not in done.stderr


SEGFAULT = "import ctypes\nctypes.string_at(0)\n"


@pytest.mark.parametrize(
    ("command", "status", "words"),
    [
        ([*PYTHON, "bad.py"], -signal.SIGSEGV, ["segmentation fault", "PYTHONFAULTHANDLER=1"]),
        ([*PYTHON, "-X", "faulthandler", "bad.py"], -signal.SIGSEGV, ["It was at", "bad.py:2."]),
        (["sh", "-c", "kill -9 $$"], -signal.SIGKILL, ["the command died of SIGKILL", "memory"]),
        (["bash", "-c", f"{sys.executable} -S bad.py; exit $?"], 139, ["segmentation fault"]),
    ],
)
def test_a_death_with_no_traceback_is_explained(tmp_path, command, status, words):
    write(tmp_path, bad=SEGFAULT)
    done = run(*command)
    note = done.stderr.splitlines()[-1]
    assert (done.returncode, [word for word in words if word not in note]) == (status, [])


@pytest.mark.parametrize(
    ("words", "status", "cause"), [([], 2, "give the command"), (["--", "no-such"], 127, "no-such")]
)
def test_bad_input_names_its_cause(torchpit, words, status, cause):
    done = torchpit("run", *words)
    assert done.returncode == status
    assert cause in done.stderr
