from __future__ import annotations

import re

from torchpit.rulekit import Context, Evidence, Rule, Severity

rule = Rule("no-kernel-image", severity=Severity.ERROR)

_CAPABILITY = (
    r"CUDA capability sm_(\d+)(\d) is not|of (?:cuda|compute) capability (?:\(CC\) )?(\d+)\.(\d)"
)


@rule.on_crash(
    r"no kernel image is available for execution|CUDA error: invalid device function"
    r"|cuda runtime error \((8|98)\) : invalid device function"
    r"|sm_\d+ is not compatible with the current PyTorch"
    r"|Found GPU\d+ .{0,100}which is of (cuda|compute) capability"
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    if crash.is_another_frameworks:
        return
    # The error names no GPU, but a warning before it often does.
    texts = (" ".join(each.message.split()) for each in (crash.crash, *crash.output))
    found = next(filter(None, (re.search(_CAPABILITY, text) for text in texts)), None)
    if found is None:
        ctx.report(
            crash.span,
            "this build of torch, or of an extension, has no kernels for the GPU: compare "
            "`torch.cuda.get_device_capability()` with `torch.cuda.get_arch_list()`",
        )
        return
    major, minor = (int(part) for part in found.groups() if part)
    ctx.report(crash.span, _mismatch(major * 10 + minor, found.string))


def _mismatch(gpu: int, text: str) -> str:
    listed = re.findall(r"sm_(\d+)", text.partition("supports CUDA capabilities")[2])
    listed += map("".join, re.findall(r"- (\d+)\.(\d) which supports", text))
    built = sorted(map(int, listed))
    start = f"the GPU has compute capability {gpu / 10:.1f}"
    if built and gpu > built[-1]:
        return (
            f"{start}, and this build of torch goes up to {built[-1] / 10:.1f}: install a build "
            "for a newer CUDA"
        )
    if (built and gpu < built[0]) or "too old" in text:
        return (
            f"{start}, too old for this torch: install an older release, or one for an older CUDA"
        )
    return f"{start}, for which this build of torch has no kernels: install one that has"
