from __future__ import annotations

import re
from collections.abc import Iterator

from torchpit.query import compatibility
from torchpit.rulekit import Advice, Context, Evidence, Installation, Rule, Severity

rule = Rule("driver-too-old", severity=Severity.ERROR)


@rule.on_crash(r"NVIDIA driver on your system is too old|CUDA driver version is insufficient")
def in_traceback(crash: Evidence, ctx: Context) -> None:
    if crash.is_another_frameworks:
        return
    found = re.search(r"found\s+version\s+(\d{4,5})\b", crash.message)
    if found is None:
        ctx.report(
            crash.span,
            "the NVIDIA driver is older than this build of torch needs: update it, or install a "
            "build for the CUDA version that `nvidia-smi` shows",
        )
        return
    version = f"{int(found[1]) // 1000}.{int(found[1]) % 1000 // 10}"
    ctx.report(
        crash.span,
        f"the NVIDIA driver supports CUDA up to {version}, and this torch was built for a newer "
        f"one: update the driver, or install {compatibility.builds_for(version)}",
    )


@rule.on_crash(r"CUDA error: the provided PTX was compiled with an unsupported toolchain")
def ptx_too_new(crash: Evidence, ctx: Context) -> None:
    ctx.report(
        crash.span,
        "the NVIDIA driver cannot compile a kernel that a newer CUDA produced: update the driver, "
        "or rebuild the extension with the CUDA version that `nvidia-smi` shows",
    )


@rule.on_installation
def in_installation(found: Installation) -> Iterator[Advice]:
    built, driver = found.cuda_version, found.driver
    if built is None or driver is None:
        return
    older = compatibility.builds_for(driver.cuda) if driver.cuda else "an older build"
    if compatibility.is_driver_too_old(found):
        oldest = compatibility.oldest_driver(built, found.python.platform)
        name = " ".join(filter(None, ["the NVIDIA driver", driver.version]))
        yield Advice(
            Severity.ERROR,
            f"{name} is too old for this torch, which was built for CUDA {built}",
            f"update the driver{f' to {oldest} or newer' if oldest else ''}, or install {older}",
            explains="cuda",
        )
    elif compatibility.is_driver_behind(found):
        for gpu in dict.fromkeys(found.gpus):
            if compatibility.kernels_of(gpu, found) is compatibility.Kernels.JIT:
                yield Advice(
                    Severity.ERROR,
                    f"{gpu.name} needs its kernels compiled by the driver, which supports CUDA up "
                    f"to {driver.cuda} and cannot compile those of CUDA {built}",
                    f"update the driver to one for CUDA {built}, or install a build for compute "
                    f"capability {gpu.capability}",
                )
