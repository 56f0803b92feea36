from __future__ import annotations

from torchpit.query import faults, sizes
from torchpit.rulekit import Context, Rule, Severity, note
from torchpit_rules.shapes.messages import show

rule = Rule("annotation-mismatch", severity=Severity.WARNING)


@rule.on(faults.AnnotationContradicted)
def in_source(fault: faults.AnnotationContradicted, ctx: Context) -> None:
    tensor, declared = fault.tensor, fault.declared.replace("`", "'")
    if fault.aspect == "dtype" and tensor.dtype is not None:
        origin = tensor.origins.dtype
        message = f"the annotation says `{declared}` but the tensor is {tensor.dtype.name}"
    else:
        origin = tensor.origins.shape
        expected = sizes.number(fault.expected)
        message = f"the annotation says `{declared}`"
        if fault.aspect == "size":
            message += "" if expected is None or str(expected) == declared else f" ({expected})"
            message += f" for dimension {fault.axis}"
        message += f" but the tensor is {show(tensor.shape)}"
    story = [note(origin.site, "the tensor comes from here")] if origin else []
    ctx.report(fault.site, message, because=story)
