from __future__ import annotations

from torchpit.query import Node, dataflow, events, faults, graphs, values
from torchpit.rulekit import IN_TRAINER, Context, Evidence, Rank, Rule, Severity, note
from torchpit_rules.autograd import mending
from torchpit_rules.autograd.backward_without_grad import freezing, switches

rule = Rule("backward-without-grad", severity=Severity.ERROR)


@rule.on(faults.RootNeedsNoGrad)
def in_source(fault: faults.RootNeedsNoGrad, ctx: Context) -> None:
    routes = graphs.routes_from(fault.tensor.node)
    if _is_checkpointed(fault.tensor.node) or _has_frozen_adapter(ctx, fault):
        return
    if routes:
        _report(ctx, fault, routes)
    elif not any(
        ignored.flag == values.TRUE and ignored.at.time < fault.at.time
        for ignored in ctx.trace.with_same_run(events.FlagIgnored, fault)
    ):
        ctx.report(
            fault.site,
            f"`{fault.site.brief}` fails: its value comes from no tensor that requires grad",
        )


@rule.on(events.SwitchMade)
def on_switch(switch: events.SwitchMade, ctx: Context) -> None:
    """A test that runs only every few epochs is not followed by a pass that the analysis sees."""
    if not switch.at.passes or not switch.call.args or switches.left_off(ctx) is not switch:
        return
    for backward in ctx.trace.with_same_run(events.Backward, switch):
        if backward.at.time < switch.at.time and switch.at.passes[0] in backward.at.passes:
            ctx.report(
                switch.site,
                f"`{switch.site.brief}` turns gradients off from here on, so "
                f"`{backward.site.brief}` fails if the loop goes on",
                because=[note(backward.site, "fails here")],
                fixes=switches.confine(switch.site, backward),
                severity=Severity.WARNING,
            )
            return


@rule.on_crash(
    r"element \d+ of (tensors|variables) does not require grad",
    confirms=faults.RootNeedsNoGrad,
    rank=Rank.GENERAL,
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    for backward in ctx.at_crash(events.Backward):
        routes = [route for root in backward.roots for route in graphs.routes_from(root)]
        switch = backward.switch or (None if routes else switches.left_off(ctx))
        if switch is not None:
            switches.report(ctx, switch, backward, backward.call, is_only_cut=True)
            return
        if routes and not any(root.requires_grad for root in backward.roots):
            _report(ctx, backward, routes)
            return
    message = (
        "this value has no graph: it was computed with gradients off, from frozen weights alone, "
        "or through `detach`, `item`, `argmax`, NumPy or `torch.tensor`"
    )
    if crash.runs_through(rf"{IN_TRAINER}|/accelerate/|/deepspeed/"):
        message += (
            ". With LoRA and gradient checkpointing, call `model.enable_input_require_grads()` or "
            "set `use_reentrant=False`; load a saved adapter with `is_trainable=True`"
        )
    ctx.report(crash.only_call("backward", "grad") or crash.span, message)


def _is_checkpointed(root: Node) -> bool:
    """That is activation-checkpoint-misuse."""
    return any(node.op == "checkpoint" and not node.switch for node in dataflow.lineage(root))


def _has_frozen_adapter(ctx: Context, fault: faults.RootNeedsNoGrad) -> bool:
    """That is frozen-adapter."""
    loaded = ctx.trace.events(events.AdapterLoaded)
    nodes = dataflow.lineage(fault.tensor.node) if loaded else []
    return any(one.frozen in nodes for one in loaded) and not any(node.switch for node in nodes)


def _report(ctx: Context, failing: events.Event, routes: list[graphs.Route]) -> None:
    route, is_clear = routes[0], len(routes) == 1
    switched = [cut for cut in route.cuts if cut.kind is graphs.CutKind.SWITCH]
    if switched and (switch := switched[0].node.switch):
        is_only_cut = is_clear and len(route.sites) == 1
        switches.report(ctx, switch, failing, switched[0].call, is_only_cut=is_only_cut)
        return
    cut = next((cut for cut in route.cuts if cut.site.callee == "numpy"), route.cuts[0])
    others = [route.cuts[-1], *(other.cuts[0] for other in routes[1:3])]
    because = [
        note(other.site, mending.describe(other)) for other in others if other.site != cut.site
    ]
    if cut.kind is graphs.CutKind.FREEZE:
        fixes = freezing.thaw(ctx, cut, route) if len(route.cuts) == 1 else []
    else:
        fixes = mending.rejoin(ctx, route) if is_clear else []
    ctx.report(
        cut.site,
        f"{mending.describe(cut)}, so `{failing.site.brief}` has nothing to differentiate",
        because=[*because, note(failing.site, "fails here")],
        fixes=fixes,
    )
