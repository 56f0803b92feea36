"""Reads the two dtypes from a message, and finds the tensor that source could not type."""

from __future__ import annotations

import re

from torchpit.rulekit import Context, Evidence, carriers, training_events
from torchpit_rules.dtypes import losses
from torchpit_rules.dtypes.casting import (
    DType,
    Facts,
    Where,
    dtype_named,
    first_input,
    is_float,
    report_cast,
)

IN_LOSS = r"Found dtype (\w+) but expected (\w+)"
_TYPE = r"(?:struct )?((?:unsigned |long (?=int))?[\w.:]*\w)"
_INPUT_FIRST = (
    rf"(?:mat1|self) and mat2 must have the same dtype, but got:? {_TYPE} (?:and|!=) {_TYPE}",
    rf"m1 and m2 to have the same dtype, but got: {_TYPE} != {_TYPE}",
    rf"Input type \({_TYPE}\) and (?:weight|bias) type \({_TYPE}\) should be the same",
    rf"RNN input dtype \({_TYPE}\) does not match weight dtype \({_TYPE}\)",
    rf"input must have the type (?=.*got type {_TYPE}){_TYPE}",
)
_EITHER_ORDER = (
    rf"[Ee]xpected (?:object of )?(?:scalar |d)type {_TYPE} but (?:found|got) "
    rf"(?:scalar type |d?type )?{_TYPE}",
    rf"Expected object of type {_TYPE} but found type {_TYPE}",
    rf"both vectors to have same dtype, but found {_TYPE} and {_TYPE}",
    rf"parameter tensors are not the same dtype, found input tensor with {_TYPE} .* with {_TYPE}",
    rf"query, key, and value to have the same dtype, .*?dtype: {_TYPE} .*value.dtype: {_TYPE}",
)
_NO_DTYPES = r"mixed dtype \(CPU\)|mat1 and mat2 must have the same dtype"
IN_LAYER = "|".join((*_INPUT_FIRST, *_EITHER_ORDER, _NO_DTYPES))
_TAKE_FLOATS = re.compile(r"Linear|Conv|Norm|RNN|LSTM|GRU|Attention|Transformer")


def _input_of(call: training_events.ModuleCall) -> Facts | None:
    is_layer = call.module.cls.site is None and _TAKE_FLOATS.search(call.module.cls.name)
    return first_input(call) if is_layer else None


def _explain_unnamed(crash: Evidence, ctx: Context) -> None:
    message = "the input has another dtype than the layer's weights"
    for call in ctx.at_crash(training_events.ModuleCall):
        facts, weights = _input_of(call), carriers.state_of(call.module)
        if facts and facts.dtype is None and weights and weights[0].dtype is DType.float32:
            report_cast(ctx, call, _input_of, DType.float32, f"{message}, float32", "entry")
            return
    ctx.report(crash.span, message)


def explain_layer(crash: Evidence, ctx: Context) -> None:
    text = " ".join(crash.message.split())
    ordered = next(filter(None, (re.search(pattern, text) for pattern in _INPUT_FIRST)), None)
    found = ordered or next(filter(None, (re.search(p, text) for p in _EITHER_ORDER)), None)
    if found is None:
        _explain_unnamed(crash, ctx)
        return
    got, wanted = dtype_named(found[1]), dtype_named(found[2])
    is_about_devices = len({bool(re.search("cuda|mps", name, re.I)) for name in found.groups()}) > 1
    if got is None or wanted is None or is_about_devices or not (is_float(got) or is_float(wanted)):
        return
    if not ordered and DType.int64 in (got, wanted) and losses.is_in_loss(crash):
        return
    if not ordered and re.search(r"argument #\d '(index|indices|mask|target)'", text):
        return
    if not ordered and got is DType.float32:
        got, wanted = wanted, got
    is_sure = bool(ordered) or got not in (DType.float16, DType.bfloat16)
    for call in ctx.at_crash(training_events.ModuleCall) if is_sure and is_float(wanted) else ():
        facts = _input_of(call)
        if facts is not None and facts.dtype in (None, got):
            layer = call.module.name or call.module.cls.name
            message = f"`{layer}` has {wanted.name} weights but gets {got.name}"
            where: Where = "entry" if is_float(got) else "use"
            report_cast(ctx, call, _input_of, wanted, message, where)
            return
    ctx.report(crash.span, f"{got.name} meets {wanted.name} in an op that needs one dtype")


def explain_loss(crash: Evidence, ctx: Context) -> None:
    found = re.search(IN_LOSS, " ".join(crash.message.split()))
    got, wanted = (dtype_named(found[1]), dtype_named(found[2])) if found else (None, None)
    if got is None or wanted is None or not is_float(got):
        return
    message = f"a loss gets {got.name} targets for {wanted.name} predictions"
    suspects = [loss for loss in losses.losses_at_crash(ctx) if loss.target.dtype in (None, got)]
    if len({loss.site for loss in suspects}) == 1:
        name = suspects[0].name
        report_cast(
            ctx,
            suspects[0],
            lambda e: e.target if e.name == name else None,
            wanted,
            message,
            "entry",
        )
    else:
        ctx.report(crash.span, message)
