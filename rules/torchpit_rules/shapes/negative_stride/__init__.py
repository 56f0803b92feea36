from __future__ import annotations

from torchpit.query import Site, dataflow, faults, proofs, syntax
from torchpit.rulekit import Context, Evidence, Rule, Severity, note
from torchpit_rules.shapes.layers import appending

rule = Rule("negative-stride", severity=Severity.ERROR)

_MESSAGE = (
    r"At least one stride in the given numpy array is negative"
    r"|some of the strides of a given numpy array are negative"
)
_CONVERSIONS = ("from_numpy", "tensor", "as_tensor", "Tensor", "FloatTensor", "LongTensor")


@rule.on(faults.NegativeStride)
def in_source(fault: faults.NegativeStride, ctx: Context) -> None:
    reversal = fault.reversed_by.site
    array = dataflow.expression_for(fault.call, fault.array.node)
    message = f"`{reversal.brief}` gives a reversed view, which cannot become a tensor"
    story = [note(reversal, "reversed here")] if array else [note(fault.site, "converted here")]
    ctx.report(
        array or reversal,
        message,
        because=story if reversal.line != fault.site.line else [],
        fixes=[] if _is_written(ctx, fault.site) else appending(array or reversal, "copy"),
    )


@rule.on_crash(_MESSAGE, confirms=faults.NegativeStride)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    call = None if crash.library_functions else crash.only_call(*_CONVERSIONS)
    array = call and syntax.argument_of(call, "data", 0)
    message = "the array is a reversed view, as from `[::-1]` or `np.flip`: copy it first"
    fixes = [] if call and _is_written(ctx, call) else appending(array, "copy")
    ctx.report(array or crash.span, message, fixes=fixes)


def _is_written(ctx: Context, conversion: Site) -> bool:
    """Whether the tensor is there only to write to the array, which a copy would not do."""
    users = proofs.last_users(ctx.trace, conversion)
    is_shared = conversion.callee in ("from_numpy", "as_tensor")
    write = dataflow.write_through(ctx.trace, conversion) if is_shared else None
    if write is None or (write.callee is not None and not syntax.is_statement(write)):
        return False
    return all(user == write for _, user in users)
