from __future__ import annotations

import re

from torchpit.rulekit import (
    Context,
    Evidence,
    Fix,
    Rank,
    Replace,
    Rule,
    Severity,
    Site,
    expressions,
    name_events,
    spelling_of,
)

rule = Rule("cuda-unavailable", severity=Severity.ERROR)

_CPU_BUILD = (
    "this torch was built without CUDA: install a CUDA build, or choose the device at run time"
)
_RESTART = "the NVIDIA driver did not start: check `nvidia-smi`, and reboot after a driver update"
_CAUSES = {
    r"Torch not compiled with CUDA enabled": _CPU_BUILD,
    r"module 'torch\._C' has no attribute '_cuda_\w+'": _CPU_BUILD,
    r"PyTorch is not linked with support for cuda": _CPU_BUILD,
    r"Cannot initialize CUDA without ATen_cuda|torch\.cuda\.\w+Tensor not available": _CPU_BUILD,
    r"Found no NVIDIA driver on your system": (
        "no NVIDIA driver is in sight: install one, start the container with `--gpus all`, or "
        "choose the device at run time"
    ),
    r"No (CUDA|HIP) GPUs are available|no CUDA-capable device is detected": (
        "this process sees no GPU: check `CUDA_VISIBLE_DEVICES`, and that the job asked for one"
    ),
    r"CUDA-capable device(s are|\(s\) is/are) busy or unavailable": (
        "the GPU refuses this process: `nvidia-smi` shows whether another holds it exclusively"
    ),
    r"CUDA driver initialization failed|CUDA unknown error - this may be due": _RESTART,
    r"Unexpected error from cudaGetDeviceCount": _RESTART,
    r"cuda runtime error \((30|999)\) : unknown error at \S*(Module|THCGeneral)\.c": _RESTART,
}


@rule.on_crash("|".join(_CAUSES), rank=Rank.GENERAL)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    if not crash.is_another_frameworks:
        text = " ".join(crash.texts)
        message = next(cause for pattern, cause in _CAUSES.items() if re.search(pattern, text))
        named = _only_named_gpu(ctx) if "run time" in message else None
        ctx.report(crash.span, message, fixes=[_choose_at_run_time(named)] if named else [])


def _only_named_gpu(ctx: Context) -> Site | None:
    """The string `"cuda"`, if nothing else in the program needs a GPU."""
    if sum(file.text.count("cuda") for file in ctx.trace.run.files_read) != 1:
        return None
    for use in ctx.trace.events(name_events.NameUsed):
        for written, _ in use.call.written:
            site = expressions.assigned_value(written) or written
            if re.fullmatch(r"""(["'])cuda(:0)?\1""", site.text):
                return site
    return None


def _choose_at_run_time(named: Site) -> Fix:
    test = spelling_of("torch.cuda.is_available", named)
    choice = Replace(named, f'{{0}} if {test.code}() else "cpu"', (named,))
    return Fix("Use the CPU where there is no GPU", (choice, *test.imports))
