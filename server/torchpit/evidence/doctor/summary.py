"""The facts of an installation in words, with no judgement."""

from __future__ import annotations

from collections.abc import Iterator

from torchpit.evidence.doctor import compatibility
from torchpit.evidence.doctor.compatibility import Kernels
from torchpit.evidence.doctor.facts import Gpu, Installation

_KERNELS = {
    Kernels.NATIVE: ", has kernels",
    Kernels.JIT: ", runs by JIT",
    Kernels.NONE: ", no kernels in this build",
    None: "",
}
_OUTCOMES = {"exception": "fails", "exit": "crashes", "timeout": "hangs"}


def verdict(found: Installation) -> str:
    if found.build is None:
        return f"torch {'cannot be imported' if 'torch' in found.packages else 'is not installed'}."
    failing = (
        {Kernels.NONE, Kernels.JIT} if compatibility.is_driver_behind(found) else {Kernels.NONE}
    )
    usable = sum(compatibility.kernels_of(gpu, found) not in failing for gpu in found.gpus)
    if usable:
        share = f"{usable}" if usable == len(found.gpus) else f"{usable} of {len(found.gpus)}"
        return f"torch can use {share} GPU{'s' * (len(found.gpus) > 1)}."
    if found.mps and found.mps.available:
        return "torch can use the GPU, as the device `mps`."
    return "Intel GPUs are not examined." if found.build.xpu else "torch can use only the CPU."


def size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count // 2**20} MiB"


def rows(found: Installation) -> Iterator[tuple[str, str]]:
    python = found.python
    yield "Python", f"{python.version} ({python.platform}, {python.machine}) at {python.executable}"
    for label in ("torch", "torchvision", "torchaudio", "NumPy"):
        if label != "torchaudio" or label in found.packages:
            yield label, _package(label.lower(), found)
    if build := found.build:
        platforms = {"CUDA": build.cuda, "ROCm": build.hip, "XPU": build.xpu}
        kind = next((f"{name} {version}" for name, version in platforms.items() if version), None)
        kernels = f", for {' '.join(build.architectures)}" if build.architectures else ""
        yield "build", (kind or "without CUDA") + kernels
    if python.platform != "darwin":
        yield from _gpu_rows(found)
    if mps := found.mps:
        absent = "not available" if mps.built else "not in this build"
        yield "MPS", "available" if mps.available else absent
    if shm := found.shared_memory:
        yield "/dev/shm", f"{size(shm.total_bytes)}, {size(shm.free_bytes)} free"
    if files := found.open_files:
        yield (
            "open files",
            f"{files.limit or 'no limit'} (hard limit: {files.hard_limit or 'none'})",
        )
    if found.start_method:
        yield "start method", found.start_method
    if library := found.libstdcxx:
        yield "libstdc++", f"GLIBCXX_{library.glibcxx} at {library.path}"


def _package(name: str, found: Installation) -> str:
    package = found.packages.get(name)
    if package is None:
        return "not installed"
    text = package.version or "of unknown version"
    if name == "torch":
        text += f" at {package.path}"
    if failure := found.failure_in(name):
        return f"{text}, {_OUTCOMES[failure.kind]}"
    return text if name == "torch" or found.build is None else f"{text}, loads with this torch"


def _gpu_rows(found: Installation) -> Iterator[tuple[str, str]]:
    if driver := found.driver:
        parts = (driver.version, driver.cuda and f"for CUDA up to {driver.cuda}", driver.error)
        yield "NVIDIA driver", ", ".join(filter(None, parts))
    else:
        yield "NVIDIA driver", "does not answer" if found.failure_in("driver") else "not found"
    for index, gpu in enumerate(found.gpus):
        yield f"GPU {index}", _gpu(gpu, found)
    unseen = list(found.driver_gpus)
    for gpu in filter(unseen.__contains__, found.gpus):
        unseen.remove(gpu)
    if len(found.gpus) < len(found.driver_gpus):
        yield from (("GPU", f"{_gpu(gpu, found)}; torch does not see it") for gpu in unseen)
    elif not found.gpus:
        yield "GPU", "an NVIDIA card, out of reach" if found.has_nvidia_card else "none found"
    visible = found.cuda_visible_devices
    yield "CUDA_VISIBLE_DEVICES", "not set" if visible is None else repr(visible)


def _gpu(gpu: Gpu, found: Installation) -> str:
    if found.build and found.build.hip:
        return gpu.name
    kernels = _KERNELS[compatibility.kernels_of(gpu, found)]
    return f"{gpu.name}, compute capability {gpu.capability}{kernels}"
