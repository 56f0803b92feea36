"""The real command, on stand-ins that fail as broken installations do."""

import os
import re
import subprocess
import time
from pathlib import Path

import pytest

SEGFAULT = "import ctypes; ctypes.string_at(0)"


@pytest.mark.parametrize(
    ("code", "rule", "message", "next_step"),
    [
        (SEGFAULT, "binary-mismatch", "`import torch` ends Python with SIGSEGV", "new environment"),
        ("import os; os.kill(os.getpid(), 4)", "binary-mismatch", "SIGILL", "processor"),
        ("import os; os.kill(os.getpid(), 9)", "unrecognized-error", "SIGKILL", "memory"),
        ("import os; os._exit(0)", "unrecognized-error", "status 0", "what it printed"),
        ("raise SystemExit(3)", "unrecognized-error", "raises SystemExit: 3", "what it printed"),
        ("input()", "unrecognized-error", "EOFError", "what it printed"),
        ("def (", "unrecognized-error", "SyntaxError", "what it printed"),
        ("import torch._C", "torch-not-installed", "No module named 'torch._C'", "compiled part"),
        ("raise OSError('libcudnn.so.9: cannot open shared object file')", "binary-mismatch", "OSError", "`libcudnn.so.9` is missing"),
        ("raise ImportError(\"/lib64/libstdc++.so.6: version `GLIBCXX_3.4.29' not found\")", "libstdcxx-too-old", "ImportError", "LD_PRELOAD"),
        ("import os; os.write(2, b'OMP: Error #15: Initializing libiomp5.so, but found libomp.so already initialized.\\n'); os.abort()", "binary-mismatch", "SIGABRT", "OpenMP"),
    ],
)  # fmt: skip
def test_a_failed_import_is_one_problem(environment, code, rule, message, next_step):
    environment.install("torch", code)
    environment.install("torchvision", "import torch")
    report = environment.report()
    [error] = report["errors"]
    assert error["rule"] == rule
    assert message in error["message"]
    assert next_step in error["next_step"]
    assert report["verdict"] == "torch cannot be imported."
    assert report["packages"]["torch"]["version"] == "2.5.1"
    assert report["start_method"]


def test_the_report_names_only_what_its_reader_can_use(environment):
    in_terminal, in_editor = (environment.run(*flag).stdout for flag in ([], ["--in-editor"]))
    assert "`--python`" in in_terminal
    assert "`torchpit rule torch-not-installed`" in in_terminal
    assert "Another Python" in in_editor

    environment.install("torch", "raise KeyError('no such backend')")
    broken = environment.run("--in-editor").stdout
    assert "| KeyError: 'no such backend'" in broken
    assert not re.search(r"`(torchpit|--)", in_editor + broken)


def test_a_hang_is_ended_with_its_children(environment):
    environment.install(
        "torch",
        """
        import os, signal, subprocess, time
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        with open("pids", "w") as file:
            print(os.getpid(), subprocess.Popen(["sleep", "600"]).pid, file=file)
        time.sleep(600)
        """,
    )
    [error] = environment.report("--timeout", "10")["errors"]
    assert error["message"] == "`import torch` takes more than 10 s"
    assert "try again" in error["next_step"]
    for pid in (environment.project / "pids").read_text().split():
        deadline = time.monotonic() + 60
        while is_running(pid):
            assert time.monotonic() < deadline
            time.sleep(0.05)


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def test_rubbish_and_a_bad_exit_change_nothing(environment):
    code = r"""
    import atexit, os, sys, threading, time
    sys.stdout.buffer.write(b'\xff\x00{"facts": 1}' * 500000)
    os.write(2, os.urandom(60000))
    threading.Thread(target=time.sleep, args=[600]).start()
    atexit.register(os.abort)
    """
    environment.install("torch", code)
    (environment.packages / "sitecustomize.py").write_text("print('welcome', end='', flush=True)")
    report = environment.report()
    assert (report["failures"], report["errors"]) == ([], [])
    assert report["verdict"] == "torch can use only the CPU."


def test_control_characters_do_not_reach_the_terminal(environment):
    environment.install("torch", r"raise RuntimeError('\x1b[2Jgone\x07')")
    output = environment.run(CUDA_VISIBLE_DEVICES="\x1b[2J").stdout
    assert "gone" in output
    assert not {"\x1b", "\x07"} & set(output)


def test_the_steps_after_a_crash_still_run(environment):
    environment.install("torch", "backends.mps = SimpleNamespace(is_built=bool, is_available=bool)")
    environment.install("torchvision", SEGFAULT)
    environment.install("torchaudio", "raise OSError('x.so: undefined symbol: _ZN3c104Type')")
    report = environment.report()
    assert [failure["step"] for failure in report["failures"]] == ["torchvision", "torchaudio"]
    assert [error["rule"] for error in report["errors"]] == ["binary-mismatch"] * 2
    assert report["mps"] == {"built": False, "available": False}


@pytest.mark.parametrize("requires", ["torch==2.4.0", "torch (==2.4.0+cpu)"])
def test_metadata_explains_a_failed_torchvision(environment, requires):
    environment.install("torch")
    failing = "raise RuntimeError('operator torchvision::nms does not exist')"
    environment.install("torchvision", failing, version="0.19.0", requires=requires)
    [error] = environment.report()["errors"]
    assert error["message"].startswith("torchvision 0.19.0 was built for torch 2.4.0")


def test_a_cuda_torchvision_beside_a_cpu_torch(environment):
    environment.install("torch")
    failing = "raise RuntimeError('operator torchvision::nms does not exist')"
    environment.install("torchvision", failing, version="0.20.1+cu124", requires="torch==2.5.1")
    [error] = environment.report()["errors"]
    assert error["message"].endswith("was built for CUDA 12.4, and torch without CUDA")


def test_numpy_that_torch_cannot_use(environment):
    environment.install("torch", "def zeros(n): raise RuntimeError('Numpy is not available')")
    environment.install("numpy")
    [error] = environment.report()["errors"]
    assert (error["rule"], "`numpy<2`" in error["next_step"]) == ("binary-mismatch", True)


def test_nothing_is_written_and_no_local_module_runs(environment, tmp_path, monkeypatch):
    environment.install(
        "torch",
        "import helper_of_torch, os\nos.makedirs(os.environ['TORCHINDUCTOR_CACHE_DIR'] + '/x')",
    )
    environment.install("torchvision", SEGFAULT)
    for name in ("helper_of_torch", "numpy"):
        (environment.project / f"{name}.py").write_text("open('ran', 'w')")
    (environment.packages / "helper_of_torch.py").touch()
    (environment.packages / "project.pth").write_text(f"{environment.project}\n")
    (tmp_path / "scratch").mkdir()
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    before = set(tmp_path.rglob("*"))
    report = environment.report(TMPDIR=str(tmp_path / "scratch"))
    assert report["build"] is not None
    assert report["shadows"] == [str(environment.project / "numpy.py")]
    assert set(tmp_path.rglob("*")) == before


def test_an_editable_install_does_not_hide_itself(environment):
    environment.install("torch")
    checkout = (environment.packages / "torch").rename(environment.project / "torch")
    finder = f"""
import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        if name == "torch":
            return importlib.util.spec_from_file_location(name, {str(checkout / "__init__.py")!r})
sys.meta_path.append(Finder)
"""
    (environment.packages / "sitecustomize.py").write_text(finder)
    report = environment.report()
    assert (report["errors"], report["packages"]["torch"]["path"]) == ([], str(checkout))


DRIVER = """
#include <string.h>
int cuDriverGetVersion(int *version) { *version = 12020; return 0; }
int nvmlInit_v2(void) { return STATUS; }
const char *nvmlErrorString(int status) { return "Driver/library version mismatch"; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { strcpy(text, "535.104.05"); return 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { *count = 2; return 0; }
static const char *names[] = {"NVIDIA L4", "Tesla T4"};
int nvmlDeviceGetHandleByIndex_v2(unsigned i, const char ***handle) { *handle = names + i; return 0; }
int nvmlDeviceGetName(const char **handle, char *text, unsigned size) { strcpy(text, *handle); return 0; }
int nvmlDeviceGetCudaComputeCapability(const char **handle, int *major, int *minor) {
    *major = handle == names ? 8 : 7; *minor = handle == names ? 9 : 5; return 0;
}
"""
CUDA_BUILD = """
_C._cuda_getArchFlags = lambda: "sm_80 sm_86 sm_90"
gpu = SimpleNamespace(name="NVIDIA L4", major=8, minor=9)
cuda = SimpleNamespace(init=int, device_count=lambda: 1, get_device_properties=lambda index: gpu)
"""


def stand_in_driver(folder, status):
    """Libraries with the names and signatures that NVIDIA documents."""
    command = [
        "cc",
        "-shared",
        "-fPIC",
        f"-DSTATUS={status}",
        "-xc",
        "-",
        "-o",
        folder / "libcuda.so.1",
    ]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    (folder / "libnvidia-ml.so.1").symlink_to("libcuda.so.1")
    return os.pathsep.join([str(folder), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])])


def test_the_driver_is_asked_through_its_libraries(environment, tmp_path):
    environment.install("torch", CUDA_BUILD, cuda="12.4")
    report = environment.report(
        LD_LIBRARY_PATH=stand_in_driver(tmp_path, 0), CUDA_VISIBLE_DEVICES="0"
    )
    l4, t4 = {"name": "NVIDIA L4", "capability": "8.9"}, {"name": "Tesla T4", "capability": "7.5"}
    assert report["driver"] == {
        "version": "535.104.05",
        "cuda": "12.2",
        "gpus": [l4, t4],
        "error": None,
    }
    assert report["build"]["architectures"] == ["sm_80", "sm_86", "sm_90"]
    assert (report["gpus"], report["errors"], report["verdict"]) == (
        [l4],
        [],
        "torch can use 1 GPU.",
    )


def test_a_driver_that_does_not_start(environment, tmp_path):
    environment.install("torch", CUDA_BUILD + "cuda.init = lambda: 1 / 0", cuda="12.4")
    [error] = environment.report(LD_LIBRARY_PATH=stand_in_driver(tmp_path, 18))["errors"]
    assert error["rule"] == "cuda-unavailable"
    assert "Driver/library version mismatch" in error["message"]
