from __future__ import annotations

from torchpit.rulekit import Context, Evidence, Rule, Severity, faults, note, sizes, syntax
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
    array = sizes.expression_for(fault.call, fault.array.node)
    message = f"`{reversal.brief}` gives a reversed view, which cannot become a tensor"
    if ctx.crash is None and not fault.is_certain:
        message += " on the paths where it runs"
    story = [note(reversal, "reversed here")] if array else [note(fault.site, "converted here")]
    ctx.report(
        array or reversal,
        message,
        because=story if reversal.line != fault.site.line else [],
        fixes=appending(array or reversal, "copy"),
    )


@rule.on_crash(_MESSAGE, confirms=faults.NegativeStride)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    call = None if crash.library_functions else crash.only_call(*_CONVERSIONS)
    array = call and syntax.argument_of(call, "data", 0)
    message = "the array is a reversed view, as from `[::-1]` or `np.flip`: copy it first"
    ctx.report(array or crash.span, message, fixes=appending(array, "copy"))
