from __future__ import annotations

from torchpit.query import dataflow, faults, modules, sizes, wording
from torchpit.rulekit import (
    INPUT_AS_PRINTED,
    Context,
    Evidence,
    Fix,
    Note,
    Operands,
    Replace,
    Rule,
    Severity,
    note,
    spelling_of,
)
from torchpit_rules.shapes import layers
from torchpit_rules.shapes.messages import numbers_at, show

rule = Rule("spatial-size-too-small", severity=Severity.ERROR)

_KERNEL = r"input size per channel: \(([\dx ]+)\)\. Kernel size: \(([\dx ]+)\)"
_POOL = r"Given input size: \(([\dx ]+)\)\. Calculated output size: \(([-\dx ]+)\)"
_ANY = (
    r"Kernel size can'?t be greater than actual input size|Output size is too small"
    r"|max_pool1d\(\) Invalid computed output size"
)
_LARGEST_LOCAL_POOL = 3


@rule.on(faults.InputTooSmall)
def in_source(fault: faults.InputTooSmall, ctx: Context) -> None:
    printed = ctx.at_crash(type(fault)) if INPUT_AS_PRINTED in fault.assumptions else []
    if len({other.call.module for other in printed}) > 1:
        return  # the message fits several layers of the line
    arrival = layers.Arrival(fault, fault.call, fault.input)
    needed, arrives = map(wording.show_size, (fault.needed, fault.arrives))
    message = f"{arrival.name} needs a size of at least {needed} but gets {arrives}"
    _report(ctx, arrival, f"{message}, in {show(fault.input.shape)}")


def _operands(crash: Evidence) -> Operands | None:
    if found := numbers_at(_KERNEL, crash):
        return Operands(faults.InputTooSmall, ("Conv",), found[0], sizes=found[1])
    found = numbers_at(_POOL, crash)
    return Operands(faults.InputTooSmall, ("Pool",), found[0]) if found else None


@rule.on_crash(_ANY, confirms=faults.InputTooSmall, operands=_operands)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    message = "the input has become smaller than the kernel"
    if found := numbers_at(_KERNEL, crash):
        given, kernel = ("×".join(map(str, size)) for size in found)
        message = f"a {kernel} kernel does not fit into the padded input of {given}"
    elif found := numbers_at(_POOL, crash):
        message = f"pooling leaves nothing of an input of {show(found[0])}"
    ctx.report(crash.span, message)


def _report(ctx: Context, arrival: layers.Arrival, message: str) -> None:
    made = modules.constructor_of(arrival.layer)
    story: list[Note] = []
    *_, first = dataflow.history(arrival.input.node)
    if first.call is not None and first.shape and wording.is_worth_showing(first.shape):
        story.append(note(first.call.site, f"the data starts as {show(first.shape)}"))
    if made is not None:
        story.append(arrival.failure())
    fixes = []
    kernel = sizes.number(arrival.layer.get("kernel_size")) if arrival.layer else None
    if made is not None and arrival.kind == "AvgPool2d" and (kernel or 0) > _LARGEST_LOCAL_POOL:
        pool = spelling_of("torch.nn.AdaptiveAvgPool2d", made.site)
        edit = Replace(made.site, f"{pool.code}(1)")
        fixes = [Fix("Average over the whole feature map", (edit, *pool.imports))]
    ctx.report((made or arrival.call).site, message, because=story, fixes=fixes)
