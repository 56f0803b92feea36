from __future__ import annotations

import re

from torchpit.rulekit import (
    Context,
    Evidence,
    Rule,
    Severity,
)

rule = Rule("bad-hyperparameter", severity=Severity.ERROR)

_INVALID = re.compile(
    r"Invalid (learning rate|epsilon|momentum|weight_decay|beta parameter at index \d|alpha|rho"
    r"|lr_decay|momentum_decay|initial_accumulator_value)(?: value)?: (\S+)"
)
_RANGES = {"beta": "at least 0 and below 1", "rho": "between 0 and 1"}
_COMPLEX = (
    "the learning rate has become complex: a schedule such as `(1 - step / total) ** 0.9` ran "
    "past its last step"
)


def _is_in_optimizer(crash: Evidence) -> bool:
    paths = (frame.path.replace("\\", "/") for frame in crash.crash.call_chain)
    return any("torch/optim/" in path for path in paths)


@rule.on_crash(_INVALID.pattern)
def out_of_range(crash: Evidence, ctx: Context) -> None:
    found = _INVALID.search(" ".join(crash.message.split()))
    if found and (_is_in_optimizer(crash) or not crash.crash.frames):
        wanted = _RANGES.get(found[1].split()[0], "at least 0")
        ctx.report(crash.span, f"the optimizer's {found[1]} is {found[2]}, but must be {wanted}")


@rule.on_crash(
    r"value cannot be converted to type \S+ without overflow"
    r"|argument alpha must not be a complex number"
)
def in_step(crash: Evidence, ctx: Context) -> None:
    if _is_in_optimizer(crash):
        is_complex = re.search(r"complex|overflow: \(\S+,\S+\)", crash.message)
        either = f"the learning rate is too large for the weights' dtype, or {_COMPLEX}"
        ctx.report(crash.only_call("step") or crash.span, _COMPLEX if is_complex else either)


@rule.on_crash(
    r"'<=?' not supported between instances of ('float' and 'str'|'str' and 'float')",
    caused_by=("number-as-string",),
)
def as_text(crash: Evidence, ctx: Context) -> None:
    if _is_in_optimizer(crash):
        ctx.report(
            crash.span,
            "one of the optimizer's settings is a string: PyYAML reads `1e-3` as text (write "
            "`1.0e-3`), and so does argparse without `type=float`",
        )


@rule.on_crash(
    r"Nesterov momentum requires a momentum and zero dampening"
    r"|betas must be either both floats or both Tensors"
)
def in_combination(crash: Evidence, ctx: Context) -> None:
    message = "both `betas` must be floats: write `0.0` for `0`"
    if "Nesterov" in crash.message:
        message = "`nesterov=True` needs a `momentum` above 0, and no `dampening`"
    ctx.report(crash.span, message)
