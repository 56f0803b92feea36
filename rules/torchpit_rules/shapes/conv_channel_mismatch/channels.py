"""Tells a layer of the wrong width from an input whose dimensions are in the wrong order."""

from __future__ import annotations

from torchpit.query import dataflow, modules, sizes, syntax, wording
from torchpit.rulekit import Context, Fix, note
from torchpit_rules.shapes import layers
from torchpit_rules.shapes.messages import show

# A change of any other, such as `embed_dim`, changes the layer's output too.
_FREE_TO_CHANGE = ("in_channels", "input_size", "num_features", "num_channels", "normalized_shape")
_INPUT_WIDTHS = ("in_channels", "in_features", "input_size")


def report_channels(
    ctx: Context,
    arrival: layers.Arrival,
    axis: int,
    arrives: sizes.Dim,
    expected: sizes.Dim,
    parameter: str,
) -> None:
    unit = "channel" if axis < -1 else "feature"
    count = wording.show_size(expected)
    message = f"{arrival.name} expects {count} {unit}{'' if count == '1' else 's'}"
    message += f" but gets {wording.show_size(arrives)}"
    if found := _rearrangement(arrival, axis, expected):
        problem, method, arguments = found
        site = arrival.expression
        ctx.report(
            site or arrival.call.site,
            f"{message}: {show(arrival.input.shape)} {problem}",
            fixes=layers.appending(site, method, arguments),
        )
        return
    made = modules.constructor_of(arrival.layer)
    if made is None or layers.fits_elsewhere(ctx, arrival, axis, expected):
        built = [note(made.site, "the layer is built here")] if made else []
        ctx.report(arrival.expression or arrival.call.site, message, because=built)
        return
    story = [arrival.failure()]
    producer = dataflow.last_reshaping(arrival.input.node).call
    source = modules.constructor_of(producer.module) if producer else None
    # An unknown input is first known in the layer that takes it, and one line may build many.
    if source is not None and source.site != made.site:
        story.insert(0, note(source.site, "the input comes from this layer"))
    assert arrival.layer is not None
    resize = layers.resizing(
        ctx, arrival.layer, parameter, expected, (arrives,), arrival.input.node
    )
    if not (resize and parameter in _FREE_TO_CHANGE and _may_resize(arrival, parameter, arrives)):
        argument = sizes.layer_argument(arrival.layer, parameter)
        ctx.report(argument.site if argument else made.site, message, because=story)
        return
    place, advice, built, fixes = resize
    if "Norm" in arrival.kind:
        fixes = _with_next_layer(ctx, arrival, fixes, arrives, expected)
    ctx.report(place, message + advice, because=[*built, *story], fixes=fixes)


def _may_resize(arrival: layers.Arrival, parameter: str, arrives: sizes.Dim) -> bool:
    assert arrival.layer is not None
    if parameter == "normalized_shape":
        made = modules.constructor_of(arrival.layer)
        written = made and syntax.argument_of(made.site, parameter, 0)
        passed = made.written if made else ()
        return any(site == written and sizes.number(value) for site, value in passed)
    name = {"in_channels": "groups", "num_channels": "num_groups"}.get(parameter)
    groups = sizes.number(arrival.layer.get(name)) if name else 1
    return bool(groups) and sizes.number(arrives % (groups or 1)) == 0


def _with_next_layer(
    ctx: Context, norm: layers.Arrival, fixes: list[Fix], arrives: sizes.Dim, old: sizes.Dim
) -> list[Fix]:
    """A norm passes its input's width on, so the layer after it has to take that too."""
    for run in modules.calls_after(ctx.trace, norm.event):
        for name in _INPUT_WIDTHS:
            width = sizes.number(run.module.get(name)) if run.module.cls.site is None else None
            if width is not None and width != sizes.number(old):
                return fixes
            if width is not None:
                resize = layers.resizing(ctx, run.module, name, old, (arrives,), norm.input.node)
                return [
                    fix
                    if fix.edits == more.edits
                    else Fix(f"{fix.title}, and the next layer's {name}", fix.edits + more.edits)
                    for fix in fixes
                    for more in (resize.fixes if resize else ())
                ]
    return fixes


def _rearrangement(
    arrival: layers.Arrival, axis: int, expected: sizes.Dim
) -> tuple[str, str, str] | None:
    """What is wrong with the input's dimensions, and the method call that mends it."""
    own, wanted = arrival.dims or (), sizes.usually(expected)
    producer = dataflow.last_reshaping(arrival.input.node).op
    is_feature_map = "conv" in producer or "pool" in producer
    if axis == -1:
        if is_feature_map and len(own) == 3 and sizes.usually(own[1]) == wanted:
            return "has them in dimension 1, not last", "transpose", "1, 2"
        return None
    if is_feature_map or not own:
        return None
    if len(own) == -axis and wanted == 1 and sizes.number(own[-1]) != 1:
        return "has no channel dimension", "unsqueeze", "1"
    if sizes.usually(own[-1]) != wanted:
        return None
    batch = list(range(len(own) + axis))
    order = [*batch, len(own) - 1, *range(len(batch), len(own) - 1)]
    return "has them last", "permute", ", ".join(map(str, order))
