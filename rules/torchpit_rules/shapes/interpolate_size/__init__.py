from __future__ import annotations

from torchpit.query import Site, faults, modules, sizes, syntax
from torchpit.rulekit import Context, Evidence, Fix, Replace, Rule, Severity
from torchpit_rules.shapes import layers as layers
from torchpit_rules.shapes.messages import numbers_at, show

rule = Rule("interpolate-size", severity=Severity.ERROR)

_NEW = (
    r"input with spatial dimensions of \[(.*?)\] and (?:output size|scale_factor) of (?:shape )?"
    r"(?:torch\.Size\()?[\[(](.*?)[\])]"
)
_OLD = r"shape must match input shape\. Input is (\d)D, (?:size|scale_factor size) is (\d)"
_ANY = rf"Input and (?:output|scale_factor) must have the same number of spatial dimensions|{_OLD}"
_CALLS = ("interpolate", "upsample")


@rule.on(faults.SpatialSizeCountDiffers)
def in_source(fault: faults.SpatialSizeCountDiffers, ctx: Context) -> None:
    own = sizes.dims_of(fault.input.shape)
    made = modules.constructor_of(fault.call.module)
    position = ("size", "scale_factor").index(fault.parameter) + (made is None)
    argument = syntax.argument_of((made or fault.call).site, fault.parameter, position)
    if own is None:
        message = f"`{fault.parameter}` has {fault.count} values, but takes only the spatial ones"
        fixes = _trimming(argument, 2, None) if fault.count == 4 else []
        ctx.report(argument or fault.site, message, fixes=fixes)
        return
    is_channel_last = bool(fault.sizes and own[1:]) and (
        sizes.usually((fault.sizes or own)[-1]) == sizes.usually(own[1])
        and sizes.usually((fault.sizes or own)[0]) != sizes.usually(own[1])
    )
    call = None if made else fault.site
    _report(ctx, call, argument, fault.parameter, fault.count, own, is_channel_last)
    if not ctx.drafts:
        ctx.report(fault.site, _message(fault.parameter, fault.count, own))


@rule.on_crash(_ANY, confirms=faults.SpatialSizeCountDiffers)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    parameter = "scale_factor" if "scale_factor " in crash.message[:60] else "size"
    own: sizes.Dims
    is_channel_last = False
    if (found := numbers_at(_NEW, crash)) and parameter == "size":
        own, count = (*sizes.unknown_dims(2), *found[0]), len(found[1])
        is_channel_last = count == 3 and found[1][-1] in (1, 3) and found[1][0] > 3
    elif found := numbers_at(_OLD, crash):
        own, count = sizes.unknown_dims(found[0][0] + 2), found[1][0]
    else:
        ctx.report(crash.span, f"`{parameter}` needs one value for each spatial dimension")
        return
    call = crash.only_call(*_CALLS)
    argument = call and syntax.argument_of(call, parameter, 1 if parameter == "size" else 2)
    if len(own) > 2:  # the message cannot tell one dimension from two
        _report(ctx, call, argument, parameter, count, own, is_channel_last)
    if not ctx.drafts:
        ctx.report(crash.span, _message(parameter, count, own))


def _message(parameter: str, count: int, own: sizes.Dims) -> str:
    spatial = max(len(own) - 2, 0)
    shown = f" {show(own)}" if any(map(sizes.number, own)) else ""
    return (
        f"`{parameter}` has {count} values but the input{shown} has {spatial} spatial"
        f" dimension{'' if spatial == 1 else 's'}, after batch and channels"
    )


def _report(
    ctx: Context,
    call: Site | None,
    argument: Site | None,
    parameter: str,
    count: int,
    own: sizes.Dims,
    is_channel_last: bool,
) -> None:
    message, extra = _message(parameter, count, own), count - (len(own) - 2)
    if count == 2 and extra in (1, 2):
        image = call and syntax.argument_of(call, "input", 0)
        if call is not None and image is not None:
            index, inverse = ", ".join(["None"] * extra), ", ".join("0" * extra)
            head = call.file.lines.between(call.span.start, image.span.start)
            tail = call.file.lines.between(image.span.end, call.span.end)
            edit = Replace(call, f"{head}{{0}}[{index}]{tail}[{inverse}]", (image,))
            ctx.report(image, message, fixes=[Fix("Resize it as a batch of one", (edit,))])
    elif argument is not None:
        is_last = is_channel_last and extra == 1
        bounds = (None, count - 1) if is_last else (extra, None)
        ctx.report(argument, message, fixes=_trimming(argument, *bounds) if extra in (1, 2) else [])


def _trimming(argument: Site | None, start: int | None, stop: int | None) -> list[Fix]:
    if argument is None:
        return []
    if (elements := syntax.elements_of(argument)) is not None:
        kept = tuple(elements[start:stop])
        inner = ", ".join(f"{{{index}}}" for index in range(len(kept)))
        edit = Replace(argument, f"({inner})" if argument.text[0] == "(" else f"[{inner}]", kept)
    else:
        edit = Replace(argument, f"{{0}}[{start or ''}:{stop or ''}]", (argument,))
    return [Fix("Pass only the spatial sizes", (edit,))]
