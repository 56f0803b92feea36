from __future__ import annotations

import re

from torchpit.rulekit import Context, Evidence, Rule, Severity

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
        f"one: update the driver, or install a build for CUDA {version} or older",
    )


@rule.on_crash(r"CUDA error: the provided PTX was compiled with an unsupported toolchain")
def ptx_too_new(crash: Evidence, ctx: Context) -> None:
    ctx.report(
        crash.span,
        "the NVIDIA driver cannot compile a kernel that a newer CUDA produced: update the driver, "
        "or rebuild the extension with the CUDA version that `nvidia-smi` shows",
    )
