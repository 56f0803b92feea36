from __future__ import annotations

from torchpit.query import assumptions, events, faults, wording
from torchpit.rulekit import Context, Evidence, Rank, Rule, Severity
from torchpit_rules.dtypes import losses
from torchpit_rules.dtypes.casting import DType, Facts, Where, is_float, report_cast
from torchpit_rules.dtypes.float_dtype_mismatch import tracebacks

rule = Rule("float-dtype-mismatch", severity=Severity.ERROR)

_MODEL_CASTS = ("to", "type", "half", "double", "bfloat16")


def _odd_one_first(fault: faults.DTypesDiffer) -> tuple[Facts, Facts]:
    """float32 is what people mean, unless they cast the whole model."""
    first, second = fault.tensors
    origin = second.origins.dtype
    is_model_cast = fault.call.module and origin and origin.site.callee in _MODEL_CASTS
    is_swapped = (first.dtype is DType.float32 and not is_model_cast) or not is_float(second.dtype)
    # A cast to a real dtype would drop the imaginary part.
    is_swapped = is_swapped or first.dtype in (DType.complex64, DType.complex128)
    return (second, first) if is_swapped else (first, second)


@rule.on(faults.DTypesDiffer)
def in_source(fault: faults.DTypesDiffer, ctx: Context) -> None:
    first, second = (facts.dtype.name if facts.dtype else "?" for facts in fault.tensors)
    odd, usual = _odd_one_first(fault)
    is_optional = fault.has_unseen_caller and fault.at.guard and fault.call.module
    if is_optional and odd.dtype in (DType.float16, DType.bfloat16):
        ctx.assume(
            assumptions.guess("a caller that asks for half precision does not cast the model")
        )
    user = wording.show_call(fault.call)
    message = f"{user} needs one dtype, but gets {first} and {second}"
    if fault.call.module is not None:
        message = f"{user} has {second} weights but gets {first}"
    wanted = usual.dtype if is_float(usual.dtype) else None
    is_data = is_float(odd.dtype) and (odd.is_leaf or not odd.requires_grad)
    where: Where = "entry" if is_data else "use"
    report_cast(ctx, fault, lambda f: _odd_one_first(f)[0], wanted, message, where)


@rule.on(faults.LossTargetDType)
def in_loss(fault: faults.LossTargetDType, ctx: Context) -> None:
    own, wanted = fault.target.dtype, fault.prediction.dtype
    if fault.needs_indices or own is None or wanted is None or not is_float(own):
        return
    if fault.in_backward is None or losses.is_differentiated(ctx, fault, fault.in_backward):
        message = f"{wording.show_call(fault.call)} gets {wanted.name} predictions and {own.name}"
        message += " targets"
        report_cast(ctx, fault, lambda f: f.target, wanted, message, "entry")


@rule.on(events.Loss)
def on_older_torch(loss: events.Loss, ctx: Context) -> None:
    pair = loss.prediction.dtype, loss.target.dtype
    if pair == (DType.float32, DType.float64) and losses.fails_on_this_torch(loss, ctx):
        message = f"{wording.show_call(loss.call)} gets float32 predictions and float64 targets, "
        message += "so its backward pass raises on torch {}.{}".format(*ctx.torch_version)
        report_cast(ctx, loss, lambda e: e.target, DType.float32, message, "entry")


@rule.on_crash(
    tracebacks.IN_LOSS,
    confirms=faults.LossTargetDType,
    caused_by=(faults.LossTargetDType,),
    operands=tracebacks.loss_operands,
    fits=losses.has_failed,
)
def in_loss_traceback(crash: Evidence, ctx: Context) -> None:
    if printed := tracebacks.loss_operands(crash):
        got, wanted = printed.dtypes
        ctx.report(crash.span, f"a loss gets {got.name} targets for {wanted.name} predictions")


@rule.on_crash(tracebacks.IN_LAYER, confirms=faults.DTypesDiffer, operands=tracebacks.operands)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    tracebacks.explain_layer(crash, ctx)


rule.explains(
    {
        r"query and (key|value) must have the same dtype": (
            "the query and the {0} have different dtypes, as after a norm or a rotary embedding in "
            "float32: cast all three to the model's dtype"
        ),
        r"invalid dtype for bias - should match query's dtype"
        r"|Expected attn_mask dtype to be bool": (
            "the attention mask has another dtype than the query: cast it with `.to(query.dtype)` "
            "if it is added to the scores, or with `.bool()` if it is 1 where attention is allowed"
        ),
    },
    rank=Rank.GENERAL,
)
