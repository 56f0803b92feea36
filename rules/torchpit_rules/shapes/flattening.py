"""How a feature map became a row of features."""

from __future__ import annotations

from torchpit.query import Node, Site, dataflow, events, modules, sizes, syntax, tensors
from torchpit.rulekit import Context, Fix, Replace
from torchpit_rules.shapes import layers

RESHAPES = ("view", "reshape", "flatten")


def shape_before_flattening(node: Node) -> sizes.Shape | None:
    step = dataflow.last_reshaping(node)
    source = step.inputs[0].shape if step.op in RESHAPES and step.inputs else None
    return None if source is None else sizes.settled(source)


def factors_of(size: sizes.Dim, source: sizes.Shape | None) -> sizes.Dims:
    """`size` as the last sizes of `source`, such as channels, height and width."""
    tail, total = sizes.known_tail(source or ()), sizes.number(size)
    for count in range(2, len(tail) + 1):
        if sizes.usually(sizes.product(tail[-count:])) == sizes.usually(size):
            return tuple(part for part in tail[-count:] if part != 1) or (size,)
    channels = sizes.number(tail[-3]) if len(tail) > 2 else None
    if total and channels and total > channels and total % channels == 0:
        return (tail[-3], total // channels)
    return (size,)


def written_sizes(call: Site) -> list[Site]:
    """The arguments of a `view` or a `reshape`, one for each size."""
    arguments = syntax.positional_arguments(call) or []
    return (syntax.elements_of(arguments[-1]) or arguments) if arguments else []


def refitting(
    ctx: Context, event: events.Event | None, call: Site, old: int, factors: sizes.Dims
) -> list[Fix]:
    """`x.view(-1, old)` becomes `x.flatten(1)`, and the `Linear` after it gets the real size."""
    receiver, arguments = call.receiver, syntax.positional_arguments(call) or []
    is_function = len(arguments) == 2 and syntax.elements_of(arguments[1]) is not None
    operand = arguments[0] if is_function else receiver
    if event is None or operand is None or len(written_sizes(call)) != 2:
        return []
    flatten = Replace(call, "{0}.flatten(1)", (operand,))
    runs = modules.calls_after(ctx.trace, event)
    linear = next((run for run in runs if run.module.cls.name == "Linear"), None)
    width = None if linear is None else sizes.number(linear.module.get("in_features"))
    if linear is None or width is None:
        return []
    if width == sizes.number(sizes.product(factors)):
        return [Fix("Use `.flatten(1)`", (flatten,))]
    if width != old:
        return []
    source = next(tensors.operands_of(event.call), None)
    resize = source and layers.resizing(
        ctx, linear.module, "in_features", old, factors, source.node
    )
    return [
        Fix(f"Use `.flatten(1)`, and s{fix.title[1:]}", (flatten, *fix.edits))
        for fix in (resize.fixes if resize else ())
    ]


def event_of(ctx: Context, node: Node) -> events.Event | None:
    return next((view for view in ctx.trace.events(events.View) if view.call is node.call), None)
