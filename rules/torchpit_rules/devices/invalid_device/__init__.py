from __future__ import annotations

import re
from collections.abc import Iterator

from torchpit.query import compatibility
from torchpit.rulekit import Advice, Context, Evidence, Installation, Rule, Severity

rule = Rule("invalid-device", severity=Severity.ERROR)

_STRING = r"Invalid device string: '(.*?)'|device type at start of device string: (\S*)"


@rule.on_crash(
    r"(CUDA|HIP) error: invalid device ordinal|cuda runtime error \(\d+\) : invalid device ordinal"
    r"|^Invalid device id$|device >= 0 && device < num_gpus"
)
def no_such_gpu(crash: Evidence, ctx: Context) -> None:
    ctx.report(
        crash.span,
        "this process has no GPU of that number: those in `CUDA_VISIBLE_DEVICES` count from 0, "
        "and a distributed job needs its local rank and no more processes than GPUs",
    )


@rule.on_crash(_STRING)
def misspelt(crash: Evidence, ctx: Context) -> None:
    found = re.search(_STRING, crash.texts[0])
    name = (found[1] or found[2] or "")[:40] if found else ""
    if "," in name:
        advice = "a device is one GPU, such as `cuda:0`"
    elif number := re.fullmatch(r"(?i)(?:gpu|cuda)?[ :_]*(\d*)", name):
        advice = f"write `cuda:{int(number[1])}`" if number[1] else "write `cuda`"
    else:
        advice = "write `cpu`, `cuda`, `cuda:0` or `mps`"
    ctx.report(crash.span, f"`{name}` is not the name of a device: {advice}")


@rule.on_crash(r"Device index must not be negative")
def negative(crash: Evidence, ctx: Context) -> None:
    ctx.report(
        crash.span,
        "the device's number is negative: -1 does not mean the CPU, and may be a local rank that "
        "no launcher has set",
    )


@rule.on_crash(r"Expected a cuda device, but got|Expected a torch\.device with a specified index")
def not_one_gpu(crash: Evidence, ctx: Context) -> None:
    ctx.report(
        crash.span,
        "this `torch.cuda` function needs a numbered GPU, such as `cuda:0`: skip it on the CPU",
    )


@rule.on_installation
def in_installation(found: Installation) -> Iterator[Advice]:
    count, listed = compatibility.visible_count(found), compatibility.listed_devices(found)
    if count and count == len(found.gpus) and any(listed[count:]):
        yield Advice(
            Severity.WARNING,
            f"`CUDA_VISIBLE_DEVICES` lists {listed[count]!r}, which is no GPU, so CUDA ignores the "
            "list from there on",
            f"list only numbers below {len(found.driver_gpus)}",
        )
