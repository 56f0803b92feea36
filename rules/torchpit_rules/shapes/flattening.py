"""How a feature map became a row of features."""

from __future__ import annotations

from torchpit.rulekit import (
    Context,
    Fix,
    Node,
    Replace,
    Site,
    dims,
    events,
    expressions,
    shapes,
    sizes,
)
from torchpit_rules.shapes import layers

RESHAPES = ("view", "reshape", "flatten")


def shape_before_flattening(node: Node) -> shapes.Shape | None:
    step = sizes.last_reshaping(node)
    source = step.inputs[0].shape if step.op in RESHAPES and step.inputs else None
    return None if source is None else shapes.settled(source)


def factors_of(size: dims.Dim, source: shapes.Shape | None) -> shapes.Dims:
    """`size` as the last sizes of `source`, such as channels, height and width."""
    tail, total = shapes.known_tail(source or ()), sizes.number(size)
    for count in range(2, len(tail) + 1):
        if dims.usually(dims.product(tail[-count:])) == dims.usually(size):
            return tuple(part for part in tail[-count:] if part != 1) or (size,)
    channels = sizes.number(tail[-3]) if len(tail) > 2 else None
    if total and channels and total > channels and total % channels == 0:
        return (tail[-3], total // channels)
    return (size,)


def written_sizes(call: Site) -> list[Site]:
    """The arguments of a `view` or a `reshape`, one for each size."""
    arguments = expressions.positional_arguments(call) or []
    return (expressions.elements_of(arguments[-1]) or arguments) if arguments else []


def refitting(
    ctx: Context, event: events.Event | None, call: Site, old: int, factors: shapes.Dims
) -> list[Fix]:
    """`x.view(-1, old)` becomes `x.flatten(1)`, and the `Linear` after it gets the real size."""
    receiver, arguments = call.receiver, expressions.positional_arguments(call) or []
    is_function = len(arguments) == 2 and expressions.elements_of(arguments[1]) is not None
    operand = arguments[0] if is_function else receiver
    if event is None or operand is None or len(written_sizes(call)) != 2:
        return []
    flatten = Replace(call, "{0}.flatten(1)", (operand,))
    runs = sizes.calls_after(ctx.trace, event)
    linear = next((run for run in runs if run.module.cls.name == "Linear"), None)
    width = None if linear is None else sizes.number(linear.module.get("in_features"))
    if linear is None or width is None:
        return []
    if width == sizes.number(dims.product(factors)):
        return [Fix("Use `.flatten(1)`", (flatten,))]
    if width != old:
        return []
    source = next(sizes.operands_of(event.call), None)
    resize = source and layers.resizing(
        ctx, linear.module, "in_features", old, factors, source.node
    )
    return [
        Fix(f"Use `.flatten(1)`, and s{fix.title[1:]}", (flatten, *fix.edits))
        for fix in (resize.fixes if resize else ())
    ]


def event_of(ctx: Context, node: Node) -> events.Event | None:
    return next((view for view in ctx.trace.events(events.View) if view.call is node.call), None)
