from __future__ import annotations

from torchpit.query import Site, dataflow, faults, sizes, syntax, tensors
from torchpit.rulekit import Context, Evidence, Fix, Note, Replace, Rule, Severity, note
from torchpit_rules.shapes.messages import dimensions, numbers_at, operand, show
from torchpit_rules.shapes.squeezes import report_squeeze

rule = Rule("dim-out-of-range", severity=Severity.ERROR)

_RANGE = r"[Dd]imension out of range \(expected to be in range of \[-?\d+, (\d+)\], but got (-?\d+)"
_COUNT = (
    r"too many indices for tensor of dimension (\d+)"
    r"|permute\(sparse_coo\): number of dimensions|number of dims don't match in permute"
)
# On a batch of vectors these work along the last dimension, which one vector has too.
_ALONG_A_VECTOR = ("softmax", "log_softmax", "argmax", "argmin", "max", "min", "topk", "sort")


@rule.on(faults.DimOutOfRange)
def in_source(fault: faults.DimOutOfRange, ctx: Context) -> None:
    rank = len(sizes.dims_of(fault.tensor.shape) or ())
    message = f"{_described(fault, fault.tensor)}, so it has no dimension {fault.axis}"
    # For another caller's images or sequences, dimension 1 is not the last.
    others = (n.inputs[0].shape for n in dataflow.results_of(ctx.trace, fault.call) if n.inputs)
    is_last = all(len(sizes.dims_of(shape) or ()) <= 2 for shape in others)
    fixes = _last_axis(fault.site) if (rank, fault.axis) == (1, 1) and is_last else []
    ctx.report(fault.site, message, because=_story(fault, fault.tensor), fixes=fixes)


@rule.on(faults.WrongAxisCount)
def wrong_count(fault: faults.WrongAxisCount, ctx: Context) -> None:
    user = f"`{fault.site.callee}` names" if fault.site.callee else "the index has"
    message = f"{_described(fault, fault.tensor)}, but {user} {dimensions(fault.count)}"
    ctx.report(fault.site, message, because=_story(fault, fault.tensor))


def _described(fault: faults.Fault, tensor: tensors.Facts) -> str:
    return f"{operand(fault.call, tensor, 'the tensor')} has the shape {show(tensor.shape)}"


def _story(fault: faults.Fault, tensor: tensors.Facts) -> list[Note]:
    origin = tensor.origins.shape
    is_elsewhere = origin is not None and origin.site != fault.site
    return [note(origin.site, "it gets its shape here")] if origin and is_elsewhere else []


def _last_axis(call: Site | None) -> list[Fix]:
    if call is None or call.callee not in _ALONG_A_VECTOR:
        return []
    written = syntax.argument_of(call, "dim") or syntax.argument_of(call, "axis")
    ones = [s for s in syntax.positional_arguments(call) or () if syntax.integer_in(s) == 1]
    written = written or (ones[0] if len(ones) == 1 and call.callee != "topk" else None)
    return [Fix("Use the last dimension", (Replace(written, "-1"),))] if written else []


@rule.on_crash(_RANGE, confirms=faults.DimOutOfRange)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    (last,), (axis,) = numbers_at(_RANGE, crash)
    call = crash.only_call(*_ALONG_A_VECTOR)
    fixes = _last_axis(call) if (last, axis) == (0, 1) else []
    message = f"dimension {axis} is out of range: the last one here is {last}"
    if axis != last + 1 or not report_squeeze(
        ctx, crash.span, message, axis + 1, ctx.operands_at_crash()
    ):
        ctx.report(call if fixes else crash.span, message, fixes=fixes)


@rule.on_crash(_COUNT, confirms=faults.WrongAxisCount)
def count_in_traceback(crash: Evidence, ctx: Context) -> None:
    if found := numbers_at(_COUNT, crash):
        ctx.report(crash.span, f"too many indices for a tensor with {dimensions(found[0][0])}")
    else:
        ctx.report(crash.span, "`permute` has to name each dimension of the tensor once")
