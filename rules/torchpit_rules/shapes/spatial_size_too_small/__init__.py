from __future__ import annotations

from torchpit.rulekit import Context, Evidence, Note, Rule, Severity, faults, note, sizes, wording
from torchpit_rules.shapes import layers
from torchpit_rules.shapes.messages import numbers_at, show

rule = Rule("spatial-size-too-small", severity=Severity.ERROR)

_KERNEL = r"input size per channel: \(([\dx ]+)\)\. Kernel size: \(([\dx ]+)\)"
_POOL = r"Given input size: \(([\dx ]+)\)\. Calculated output size: \(([-\dx ]+)\)"
_ANY = (
    r"Kernel size can'?t be greater than actual input size|Output size is too small"
    r"|max_pool1d\(\) Invalid computed output size"
)


@rule.on(faults.InputTooSmall)
def in_source(fault: faults.InputTooSmall, ctx: Context) -> None:
    arrival = layers.Arrival(fault, fault.call, fault.input)
    needed, arrives = map(wording.show_size, (fault.needed, fault.arrives))
    message = f"{arrival.name} needs a size of at least {needed} but gets {arrives}"
    _report(ctx, arrival, f"{message}, in {show(fault.input.shape)}")


@rule.on_crash(_ANY, confirms=faults.InputTooSmall)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    message, kind = "the input has become smaller than the kernel", "Pool"
    if found := numbers_at(_KERNEL, crash):
        given, kernel = ("×".join(map(str, size)) for size in found)
        message, kind = f"a {kernel} kernel does not fit into the padded input of {given}", "Conv"
    elif found := numbers_at(_POOL, crash):
        message = f"pooling leaves nothing of an input of {show(found[0])}"
    arrivals = layers.arrivals_at_crash(ctx, kind)
    if len({arrival.layer for arrival in arrivals}) == 1:
        _report(ctx, arrivals[0], message)
    else:
        ctx.report(crash.span, message)


def _report(ctx: Context, arrival: layers.Arrival, message: str) -> None:
    made = layers.constructor_of(arrival.layer)
    story: list[Note] = []
    *_, first = sizes.history(arrival.input.node)
    if first.call is not None and first.shape and wording.is_worth_showing(first.shape):
        story.append(note(first.call.site, f"the data starts as {show(first.shape)}"))
    if made is not None:
        story.append(arrival.failure())
    ctx.report((made or arrival.call).site, message, because=story)
