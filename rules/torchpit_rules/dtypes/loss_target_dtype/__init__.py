from __future__ import annotations

import re

from torchpit.query import events, faults, sizes, wording
from torchpit.rulekit import Context, Evidence, Operands, Rule, Severity
from torchpit_rules.dtypes import losses
from torchpit_rules.dtypes.casting import (
    METHODS,
    DType,
    dtype_named,
    holds_fractions,
    is_float,
    report_cast,
)

rule = Rule("loss-target-dtype", severity=Severity.ERROR)

_NEEDS_INDICES = (
    r"target dtype to be Long or Byte, but got (\w+)|expected scalar type Long but found (\w+)"
    r"|Expected object of (?:scalar )?type \S*Long\w* but \w+ (?:scalar )?type (\S+) for argument"
    r" #\d 'target'|\"nll_loss\w*_index\" not implemented for '(\w+)'"
)
_NEEDS_FLOATS = (
    r"floating point type for target with class probabilities, got (\w+)"
    r"|Found dtype (Long|Int|Short|Char|Byte|Bool) but expected \w+"
    r"|result type \w+ can't be cast to the desired output type (\w+)"
    r"|Expected object of (?:scalar )?type \S*Float\w* but \w+ (?:scalar )?type (\S*Long\w*) for"
    r" argument #\d 'target'|kl_div: Integral inputs not supported"
)


def _report(
    ctx: Context,
    loss: faults.LossTargetDType | events.Loss,
    needs_indices: bool,
    ending: str = "",
) -> None:
    got = loss.target.dtype
    needs = "int64 class indices" if needs_indices else "floating-point targets"
    message = f"{wording.show_call(loss.call)} needs {needs}"
    message += f" but gets {got.name}{ending}" if got else ending
    wanted: DType | None = loss.prediction.dtype or DType.float32
    if needs_indices:
        has_one_score = sizes.known_tail(loss.prediction.shape)[-1:] == (1,)
        is_hopeless = has_one_score or holds_fractions(loss.target)
        wanted = None if is_hopeless else DType.int64
    report_cast(
        ctx,
        loss,
        lambda other: other.target if other.call.module is loss.call.module else None,
        wanted,
        message,
        "entry" if needs_indices else "use",
    )


@rule.on(faults.LossTargetDType)
def in_source(fault: faults.LossTargetDType, ctx: Context) -> None:
    if is_float(fault.target.dtype) and not fault.needs_indices:
        return
    if fault.in_backward is None:
        _report(ctx, fault, fault.needs_indices)
    elif losses.is_differentiated(ctx, fault, fault.in_backward):
        _report(ctx, fault, False, ", so its backward pass raises")


@rule.on(events.Loss)
def on_older_torch(loss: events.Loss, ctx: Context) -> None:
    got = loss.target.dtype
    if got is not None and not is_float(got) and losses.fails_on_this_torch(loss, ctx):
        ending = ", so its backward pass raises on torch {}.{}".format(*ctx.torch_version)
        _report(ctx, loss, False, ending)


def _dtypes(crash: Evidence) -> tuple[DType | None, DType]:
    """What the loss gets, and the kind that it needs."""
    needs_indices = re.search(_NEEDS_INDICES, crash.texts[0])
    found = needs_indices or re.search(_NEEDS_FLOATS, crash.texts[0])
    got = dtype_named(found[found.lastindex]) if found and found.lastindex else None
    return got, DType.int64 if needs_indices else DType.float32


def _operands(crash: Evidence) -> Operands | None:
    got, wanted = _dtypes(crash)
    if got is None or not crash.library_functions:  # a loss has frames in torch, unlike most ops
        return None
    return Operands(faults.LossTargetDType, dtypes=(got, wanted))


@rule.on_crash(
    f"{_NEEDS_INDICES}|{_NEEDS_FLOATS}",
    confirms=faults.LossTargetDType,
    caused_by=(faults.LossTargetDType,),
    operands=_operands,
    fits=losses.has_failed,
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    (got, wanted), text = _dtypes(crash), crash.texts[0]
    is_only_in_losses = "target" in text or "Found dtype" in text or not crash.crash.frames
    if is_only_in_losses or losses.is_in_loss(crash):
        needs = "float targets" if is_float(wanted) else "int64 class indices"
        needs += f" but gets {got.name}" if got else ""
        ctx.report(
            crash.span, f"the loss needs {needs}: cast the targets with `.{METHODS[wanted]}()`"
        )
