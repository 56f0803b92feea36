import subprocess

import pytest

from tests.cli.programs import write
from tests.support.terminal import Terminal

pytestmark = pytest.mark.windows
ERROR = "RuntimeError: mat1 and mat2 shapes cannot be multiplied (3x5 and 4x2)"


@pytest.fixture
def run(windows):
    return [*windows.torchpit, "run", "--"]


def test_bytes_and_status_are_as_without_it_and_a_crash_is_explained(windows, run, project):
    write(
        project,
        job="import sys\nprint('é', input())\nsys.stdout.flush()\n"
        f"sys.stdout.buffer.write(bytes(range(256)))\nprint({ERROR!r}, file=sys.stderr)\nexit(7)",
    )
    direct = windows.run(*windows.python, "job.py", cwd=project, stdin=b"typed\r\n")
    done = windows.run(*run, "python", "job.py", cwd=project, stdin=b"typed\r\n")
    assert (done.returncode, done.stdout) == (7, direct.stdout)
    assert b"error[matmul-shape-mismatch]" in done.stderr.removeprefix(direct.stderr)


def test_a_bare_name_is_found_on_the_path_and_not_beside_our_interpreter(windows, run, project):
    (project / "active").mkdir()
    (project / "active/python.cmd").write_text("@echo the active one %1\r\n")
    path = str(windows.path(project / "active"))
    done = windows.run(*run, "python", "-V", cwd=project, WINEPATH=path)
    assert done.stdout.split() == b"the active one -V".split()
    assert windows.run(*run, "no-such", cwd=project).returncode == 127


def test_an_access_violation_is_explained_and_keeps_its_whole_status(windows, run, project):
    write(
        project,
        bad="import ctypes\nctypes.windll.kernel32.ExitProcess(0xC0000005)",
        shell="import subprocess, sys\nprint(hex(subprocess.call([sys.executable, *sys.argv[1:]])))",
    )
    done = windows.run(*windows.python, "shell.py", *run[2:], "python", "bad.py", cwd=project)
    assert (done.stdout.strip(), b"segmentation fault" in done.stderr) == (b"0xc0000005", True)


def test_a_background_job_lives_on_and_prints_after_the_end(windows, run, project):
    write(
        project,
        launch="import subprocess, sys\nsubprocess.Popen([sys.executable, 'job.py'], stdout=1)",
        job="import os, time\nwhile not os.path.exists('go'): time.sleep(0.05)\nprint('saved')",
    )
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [*run, "python", "launch.py"]
    with subprocess.Popen(command, cwd=project, env=windows.environment, **streams) as wrapper:
        assert wrapper.wait(300) == 0
        (project / "go").touch()
        assert wrapper.communicate(timeout=300) == (b"saved\r\n", b"")


def test_the_command_dies_with_the_wrapper(windows, run, project):
    write(
        project,
        job="import os, time\nprint(os.getpid(), flush=True)\ntime.sleep(600)",
        shell="import _winapi as w, subprocess, sys\n"
        "wrapper = subprocess.Popen([sys.executable, *sys.argv[1:]], stdout=subprocess.PIPE)\n"
        "job = w.OpenProcess(w.SYNCHRONIZE, False, int(wrapper.stdout.readline()))\n"
        "wrapper.kill()\n"
        "print(w.WaitForSingleObject(job, 120_000) == w.WAIT_OBJECT_0)",
    )
    done = windows.run(*windows.python, "shell.py", *run[2:], "python", "job.py", cwd=project)
    assert done.stdout.strip() == b"True"


def test_on_a_console_any_character_shows_at_once_and_ctrl_c_arrives_once(windows, run, project):
    write(
        project,
        job="import os, time\nprint('✓é')\n"
        "while not os.path.exists('go'): time.sleep(0.05)\n"
        "try:\n    os.write(1, b'caf\\x82\\n')\n"
        "    while True: time.sleep(0.05)\n"
        "except KeyboardInterrupt:\n    time.sleep(0.5)\n    print('saved')\n    exit(9)",
    )
    with Terminal([*run, "python", "job.py"], project, **windows.environment) as console:
        assert "Error" not in console.read_until("✓é")
        (project / "go").touch()
        console.read_until("café")  # in the console's code page, as other programs print
        console.type("\x03")
        assert "Traceback" not in console.read_until("saved")
        assert console.process.wait(300) == 9
