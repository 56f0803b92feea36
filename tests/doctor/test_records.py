"""The judgement of machines that are not at hand.

No record here was taken on a GPU, a Mac or Windows. Each is written from documented values:
NVIDIA's tables of drivers and compute capabilities, and the lists and messages in torch's source.
"""

import io
import json
from pathlib import Path

import pytest

from torchpit.check.diagnosing import diagnose
from torchpit.cli.console import Console
from torchpit.cli.doctor import report
from torchpit.evidence.doctor import compatibility
from torchpit.evidence.doctor.compatibility import Kernels
from torchpit.evidence.doctor.facts import Driver, Gpu, from_json, to_json
from torchpit.evidence.doctor.summary import verdict

CU126 = {"cuda": "12.6", "architectures": [f"sm_{n}" for n in (50, 60, 70, 75, 80, 86, 90)]}
CU130 = {"cuda": "13.0", "architectures": [f"sm_{n}" for n in (75, 80, 86, 90, 100, 120)]}
WITH_PTX = {"cuda": "12.6", "architectures": ["sm_80", "sm_90", "compute_90"]}
RTX_4090 = {"name": "NVIDIA GeForce RTX 4090", "capability": "8.9"}
RTX_5080 = {"name": "NVIDIA GeForce RTX 5080", "capability": "12.0"}
V100 = {"name": "Tesla V100-SXM2-16GB", "capability": "7.0"}
PYTHON = {
    "executable": "/env/bin/python",
    "version": "3.12.3",
    "platform": "linux",
    "machine": "x86_64",
}
PACKAGES = {
    "torch": {"version": "2.13.0+cu126", "path": "/env/torch"},
    "numpy": {"version": "2.2.0", "path": "/env/numpy"},
}


def machine(*cards, build=CU126, driver=("580.65.06", "13.0"), raises=None, **facts):
    """With `raises`, torch sees none of the cards, and says so in those words."""
    record = {
        "python": PYTHON,
        "packages": PACKAGES,
        "build": build,
        "gpus": list(cards) if build.get("cuda") and not raises else [],
        "driver": driver and {"version": driver[0], "cuda": driver[1], "gpus": list(cards)},
    }
    if raises:
        error = f"RuntimeError: {raises}"
        frame = '  File "/env/site-packages/torch/cuda/__init__.py", line 412, in _lazy_init'
        output = (
            f"Traceback (most recent call last):\n{frame}\n    torch._C._cuda_init()\n{error}\n"
        )
        record["failures"] = [
            {"step": "cuda", "kind": "exception", "detail": error, "output": output}
        ]
    return from_json(record | facts)


def with_vision(version, requires):
    return PACKAGES | {
        "torchvision": {"version": version, "path": "/env/v", "requires_torch": requires}
    }


TOO_OLD = "The NVIDIA driver on your system is too old (found version 12020)."
NO_DRIVER = "Found no NVIDIA driver on your system."
NO_GPUS = "No CUDA GPUs are available"
MAC = PYTHON | {"platform": "darwin", "machine": "arm64"}
CPU_ONLY, ONE_GPU = "torch can use only the CPU.", "torch can use 1 GPU."
OLD_LIBRARY, NEW_LIBRARY = (
    {"path": f"/{n}/libstdc++.so.6", "glibcxx": f"3.4.{n}"} for n in (9, 32)
)

HEALTHY = {
    "sm_86 serves 8.9": (machine(RTX_4090), ONE_GPU),
    "an older driver of the same family": (machine(RTX_4090, driver=("525.60.13", "12.0")), ONE_GPU),
    "a compatibility package": (machine(RTX_4090, build=CU130, driver=("535.104.05", "12.2")), ONE_GPU),
    "an unsuitable card is hidden": (machine(RTX_4090, RTX_5080, gpus=[RTX_4090], cuda_visible_devices="0"), ONE_GPU),
    "named by UUID": (machine(V100, V100, cuda_visible_devices="GPU-8932f937,GPU-1a2b"), "torch can use 2 GPUs."),
    "a trailing comma": (machine(V100, cuda_visible_devices="0,"), ONE_GPU),
    "no management library": (machine(gpus=[V100], driver=None), ONE_GPU),
    "ROCm": (machine(build={"hip": "6.2", "architectures": ["gfx90a"]}, driver=None, gpus=[{"name": "AMD Instinct MI210", "capability": "9.0"}]), ONE_GPU),
    "Apple silicon": (machine(build={}, driver=None, python=MAC, mps={"built": True, "available": True}, open_files={"limit": 256, "hard_limit": None}), "torch can use the GPU, as the device `mps`."),
    "torchvision from PyPI": (machine(V100, packages=with_vision("0.28.0", "2.13.0")), ONE_GPU),
    "torchvision for another minor CUDA": (machine(V100, packages=with_vision("0.28.0+cu129", "2.13.0")), ONE_GPU),
    "the newer libstdc++ is loaded": (machine(V100, libstdcxx=NEW_LIBRARY, environment_libstdcxx=OLD_LIBRARY), ONE_GPU),
}  # fmt: skip
FAULTY = {
    "an old driver": (machine(RTX_4090, build=CU130, driver=("535.104.05", "12.2"), raises=TOO_OLD, packages=PACKAGES | {"torch": {"version": "2.13.0+cu130", "path": "/env/torch"}}), CPU_ONLY, "error driver-too-old", "to 580 or newer, or install a build for CUDA 12.x or older"),
    "an old driver on Windows": (machine(V100, driver=("516.01", "11.7"), raises=TOO_OLD, python=PYTHON | {"platform": "win32"}), CPU_ONLY, "error driver-too-old", "528.33"),
    "before CUDA 11 the minor counts": (machine(V100, build={"cuda": "10.2"}, driver=("418.39", "10.1"), raises=TOO_OLD), CPU_ONLY, "error driver-too-old", "440.33"),
    "below the family's oldest": (machine(V100, build={"cuda": "11.8"}, driver=("450.51.05", "11.0"), raises=TOO_OLD), CPU_ONLY, "error driver-too-old", "450.80.02 or newer, or install a build for CUDA 11.0 or older"),
    "a new card": (machine(RTX_5080), CPU_ONLY, "error no-kernel-image", "goes up to 9.0: install a build for a newer CUDA"),
    "old cards": (machine(V100, V100, RTX_4090, build=CU130), "torch can use 1 of 3 GPUs.", "error no-kernel-image", "7.0, too old for this torch"),
    "PTX": (machine(RTX_5080, build=WITH_PTX), ONE_GPU, "info no-kernel-image", "runs by JIT"),
    "PTX too new for the driver": (machine({"name": "H100", "capability": "9.0"}, build={"cuda": "12.6", "architectures": ["compute_86"]}, driver=("535.104.05", "12.2")), CPU_ONLY, "error driver-too-old", "cannot compile"),
    "a CPU build": (machine(RTX_4090, build={}), CPU_ONLY, "warning cuda-unavailable", "install a build for CUDA 13.x or older"),
    "a laptop": (machine(driver=None, raises=NO_DRIVER), CPU_ONLY, "info cuda-unavailable", "no NVIDIA driver"),
    "a login node": (machine(raises=NO_GPUS, has_nvidia_card=False)._replace(driver=Driver(cuda="13.0", error="Driver Not Loaded")), CPU_ONLY, "info cuda-unavailable", "on a cluster"),
    "a card whose driver is not loaded": (machine(raises=NO_GPUS, has_nvidia_card=True)._replace(driver=Driver(cuda="13.0", error="Driver Not Loaded")), CPU_ONLY, "error cuda-unavailable", "Driver Not Loaded"),
    "a container without --gpus": (machine(driver=None, raises=NO_DRIVER, has_nvidia_card=True), CPU_ONLY, "warning cuda-unavailable", "--gpus all"),
    **{f"hidden by {value!r}": (machine(V100, V100, raises=NO_GPUS, cuda_visible_devices=value), CPU_ONLY, "error cuda-unavailable", "hides every GPU") for value in ("", "-1", "2,0", "cuda:0", "[0,1]", "0,0")},
    "too many listed": (machine(V100, cuda_visible_devices="0,1"), ONE_GPU, "warning invalid-device", "lists '1'"),
    "only torch knows why": (machine(V100, raises="CUDA driver initialization failed, you might not have a CUDA gpu."), CPU_ONLY, "error cuda-unavailable", "reboot"),
    "a hung driver": (machine(V100, gpus=[], failures=[{"step": "cuda", "kind": "timeout", "detail": "90 s"}]), CPU_ONLY, "error cuda-unavailable", "takes more than 90 s"),
    "a Mac under Rosetta": (machine(build={}, driver=None, python=MAC | {"machine": "x86_64"}, mps={"built": True, "available": False}), CPU_ONLY, "info cuda-unavailable", "arm64"),
    "torchvision for another torch": (machine(V100, packages=with_vision("0.27.0", "2.12.0")), ONE_GPU, "warning binary-mismatch", "for torch 2.12.0"),
    "torchvision without CUDA": (machine(V100, packages=with_vision("0.28.0+cpu", "2.13.0")), ONE_GPU, "warning binary-mismatch", "without CUDA"),
    "torchvision for another CUDA": (machine(V100, packages=with_vision("0.28.0+cu130", "2.13.0")), ONE_GPU, "warning binary-mismatch", "for CUDA 13.0, and torch for CUDA 12.6"),
    "no NumPy": (machine(V100, packages={"torch": PACKAGES["torch"]}), ONE_GPU, "info binary-mismatch", "/env/bin/python -m pip install numpy"),
    "Docker's shared memory": (machine(V100, shared_memory={"total_bytes": 64 << 20, "free_bytes": 64 << 20}), ONE_GPU, "warning shared-memory-exhausted", "--shm-size"),
    "full shared memory": (machine(V100, shared_memory={"total_bytes": 64 << 30, "free_bytes": 0}), ONE_GPU, "warning shared-memory-exhausted", "what fills it"),
    "few open files": (machine(V100, open_files={"limit": 1024, "hard_limit": 4096}), ONE_GPU, "info too-many-open-files", "ulimit -n 4096"),
    "Python 3.14": (machine(V100, start_method="forkserver"), ONE_GPU, "info workers-without-main-guard", "`forkserver`"),
    "conda beside the system's libstdc++": (machine(V100, libstdcxx=OLD_LIBRARY, environment_libstdcxx=NEW_LIBRARY), ONE_GPU, "info libstdcxx-too-old", "`LD_PRELOAD` to /32/libstdc++.so.6"),
}  # fmt: skip


def printed(found, output_format="text"):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    status = report(found, output_format, Console(stream))
    return status, stream.buffer.getvalue().decode()


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_machine_has_no_problem(name):
    found, expected = HEALTHY[name]
    assert diagnose(found) == []
    status, text = printed(found)
    assert (status, text.splitlines()[-1]) == (0, f"{expected} Found no problem.")


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_one_problem_with_a_next_step(name):
    found, expected, kind, words = FAULTY[name]
    [(rule, advice, _)] = diagnose(found)
    assert (verdict(found), f"{advice.severity.value} {rule}") == (expected, kind)
    assert words in f"{advice.message}: {advice.next_step}"
    status, text = printed(found)
    assert status == (not kind.startswith("info"))
    assert f"help: {advice.next_step}" in text
    assert from_json(json.loads(json.dumps(to_json(found)))) == found


def test_the_manual_shows_real_output_and_every_key():
    page = (Path(__file__).parents[2] / "docs" / "doctor.md").read_text(encoding="utf-8")
    found = FAULTY["an old driver"][0]
    assert printed(found)[1] in page
    assert [key for key in json.loads(printed(found, "json")[1]) if f"`{key}`" not in page] == []


def kernels(capability, *architectures):
    found = machine(build={"cuda": "13.0", "architectures": list(architectures)})
    return compatibility.kernels_of(Gpu("", capability), found)


def test_kernels_agree_with_torchs_own_table():
    from torch.cuda import DEVICE_REQUIREMENT

    for code, served in DEVICE_REQUIREMENT.items():
        for gpu in DEVICE_REQUIREMENT:
            runs = kernels(f"{gpu // 10}.{gpu % 10}", f"sm_{code}") is Kernels.NATIVE
            assert runs == (gpu in served), (code, gpu)


@pytest.mark.parametrize(
    ("capability", "architectures", "expected"),
    [
        ("9.0", ["sm_90a"], Kernels.NATIVE),
        ("10.3", ["sm_100a"], Kernels.NONE),
        ("10.3", ["sm_100f"], Kernels.NATIVE),
        ("12.0", ["compute_90a", "compute_100f"], Kernels.NONE),
        ("8.7", ["sm_86", "compute_86"], Kernels.JIT),
        ("7.5", ["compute_80"], Kernels.NONE),
        ("8.0", [], None),
    ],
)
def test_ptx_and_suffixes(capability, architectures, expected):
    assert kernels(capability, *architectures) is expected
