from __future__ import annotations

from torchpit.query import dataflow, faults, syntax, wording
from torchpit.rulekit import (
    AppendMethodCall,
    Context,
    Evidence,
    Fix,
    Rank,
    Replace,
    Rule,
    SetKeyword,
    Severity,
    spelling_of,
)
from torchpit_rules.dtypes.casting import DType, is_float, report_cast

rule = Rule("float-op-on-integer", severity=Severity.ERROR)

_OPS = ("mean", "std", "var", "softmax", "log_softmax", "norm")
_PACKAGES = ("torch", "F", "functional", "linalg")


@rule.on(faults.FloatOpOnInteger)
def on_op(fault: faults.FloatOpOnInteger, ctx: Context) -> None:
    got = fault.tensor.dtype.name if fault.tensor.dtype else "integers"
    message = f"{wording.show_call(fault.call)} needs a floating-point tensor but gets {got}"
    is_in_place = (fault.site.callee or "").endswith("_")
    report_cast(ctx, fault, lambda f: f.tensor, None if is_in_place else DType.float32, message)


@rule.on(faults.IntegerRequiresGrad)
def on_requires_grad(fault: faults.IntegerRequiresGrad, ctx: Context) -> None:
    message = f"only floating-point tensors can require gradients, and this is {fault.dtype.name}"
    if fault.tensor is not None:
        # A cast within a statement would set the flag on a copy.
        is_kept = fault.site.callee is not None and not syntax.is_statement(fault.site)
        report_cast(ctx, fault, lambda f: f.tensor, DType.float32 if is_kept else None, message)
        return
    dtype = spelling_of("torch.float32", fault.site)
    fix = Fix(
        f"Set `dtype={dtype.code}`", (SetKeyword(fault.site, "dtype", dtype.code), *dtype.imports)
    )
    ctx.report(fault.site, message, fixes=[fix])


@rule.on(faults.ResultCannotBeCast)
def on_write(fault: faults.ResultCannotBeCast, ctx: Context) -> None:
    if fault.target.dtype is not None and is_float(fault.result):
        message = f"`{fault.site.brief}` gives floats, which its {fault.target.dtype.name} "
        message += "target cannot hold"
        ctx.report(fault.site, message, fixes=_out_of_place(ctx, fault))


def _out_of_place(ctx: Context, fault: faults.ResultCannotBeCast) -> list[Fix]:
    sides, operator = syntax.sides_of(fault.site), syntax.operator_of(fault.site)
    if sides is None or operator is None or not sides[0].is_dotted_name:
        return []
    if dataflow.is_written_for_others(ctx.trace, fault, fault.target.storage, sides[0]):
        return []
    edit = Replace(fault.site, f"{{0}} = {{0}} {operator} {{1}}", sides)
    return [Fix("Assign a new tensor", (edit,))]


@rule.on_crash(
    r"mean\(\): (could not infer output dtype|input dtype should be)|std and var only support"
    r"|Can only calculate the mean of floating types|(std|var) only supports floating-point"
    r"|\"\w*softmax\w*\" not implemented for '(Long|Int|Short|Char|Byte|Bool)'"
    r"|norm\w*(\(\))?: (Expected a floating point|input dtype should be either floating)",
    confirms=faults.FloatOpOnInteger,
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    call = crash.only_call(*(name for name in _OPS if name.removeprefix("log_") in crash.message))
    operand = call and call.receiver
    if call and (operand is None or operand.text.rpartition(".")[2] in _PACKAGES):
        operand = syntax.argument_of(call, "input", 0)
    fixes = [Fix("Add `.float()`", (AppendMethodCall(operand, "float"),))] if operand else []
    message = f"`{call.callee}`" if call else "an op here"
    message += " needs a floating-point tensor but gets integers or bools"
    ctx.report(operand or crash.span, message, fixes=fixes)


@rule.on_crash(
    r"[Oo]nly Tensors of floating point (and complex )?dtype can require gradients",
    confirms=faults.IntegerRequiresGrad,
)
def in_requires_grad_traceback(crash: Evidence, ctx: Context) -> None:
    ctx.report(crash.span, "a tensor here holds integers, so it cannot require gradients")


@rule.on_crash(
    r"result type (Float|Double|Half) can't be cast to the desired output type "
    r"(Long|Int|Byte|Bool)",
    confirms=faults.ResultCannotBeCast,
    rank=Rank.GENERAL,
)
def in_write_traceback(crash: Evidence, ctx: Context) -> None:
    ctx.report(crash.span, "an in-place op gives floats, which its integer target cannot hold")
