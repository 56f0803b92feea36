from __future__ import annotations

from collections.abc import Iterator

from torchpit.query import Site, events, faults, modules, symbols, syntax, tensors, variables
from torchpit.rulekit import AppendMethodCall, Context, Evidence, Fix, Replace, Rule, Severity, note
from torchpit_rules.autograd.callers import GRADIENTS_ARE_ON, may_be_spared

rule = Rule("deepcopy-non-leaf", severity=Severity.ERROR)


@rule.on(faults.NonLeafCopied)
def in_source(fault: faults.NonLeafCopied, ctx: Context) -> None:
    ctx.assume(GRADIENTS_ARE_ON, when=may_be_spared(ctx, fault))
    argument = syntax.argument_of(fault.site, "x", 0) or fault.site
    stores = [] if fault.tensor in fault.call.args else _stores(ctx, fault)
    if not stores:
        is_whole = fault.tensor in fault.call.args
        verb = "has a graph" if is_whole else "holds a tensor with a graph"
        ctx.report(
            argument,
            f"`{argument.brief}` {verb}, so `deepcopy` refuses it",
            fixes=_copying(ctx, fault, argument) if is_whole else [],
        )
        return
    target = stores[-1]
    sides = syntax.sides_of(syntax.statement_of(target))
    can_detach = sides and sides[0] == target and not _feeds_a_loss(ctx, target)
    ctx.report(
        target,
        f"`{target.brief}` keeps a tensor with its graph, so `{fault.site.brief}` fails",
        because=[note(fault.site, "only tensors without a graph can be copied")],
        fixes=[_detach(sides[1])] if sides and can_detach else [],
    )


@rule.on_crash(
    r"created explicitly by the user \(graph leaves\) support the deepcopy protocol",
    confirms=faults.NonLeafCopied,
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    call = crash.only_call("deepcopy")
    argument = call and syntax.argument_of(call, "x", 0)
    if argument and crash.library_functions == ["deepcopy", "__deepcopy__"]:
        message = f"`{argument.brief}` has a graph, so `deepcopy` refuses it"
        ctx.report(argument, message, fixes=[_detach(argument)])
    else:
        ctx.report(
            argument or crash.span,
            "what is copied holds a tensor with a graph: an output that `forward` keeps in an "
            "attribute, or a weight under the old `weight_norm` or pruning",
        )


def _attributes(ctx: Context) -> Iterator[tuple[Site, int, tensors.Facts]]:
    for site, (_, time, seen) in variables.observations(ctx.trace):
        if isinstance(seen, tensors.Facts) and syntax.owner_of(site) is not None:
            yield site, time, seen


def _stores(ctx: Context, fault: faults.NonLeafCopied) -> list[Site]:
    return [
        site
        for site, _, seen in _attributes(ctx)
        if seen.storage is fault.facts.storage and site.code in variables.names_bound(site)
    ]


def _feeds_a_loss(ctx: Context, target: Site) -> bool:
    """Whether the attribute is read, with its graph, before some backward pass."""
    last = max((event.at.time for event in ctx.trace.events(events.Backward)), default=-1)
    name = symbols.name_of(target)
    return any(
        symbols.name_of(site) == name
        and time <= last
        and site.code not in variables.names_bound(site)
        for site, time, _ in _attributes(ctx)
    )


def _copying(ctx: Context, fault: faults.NonLeafCopied, tensor: Site) -> list[Fix]:
    """Inside a model, a copy without the graph would starve the layers before it."""
    is_passed_on = any(map(syntax.is_returned, variables.computed_from(fault.site)))
    if is_passed_on and modules.forward_around(fault.call):
        return [Fix("Use `.clone()`", (Replace(fault.site, "{0}.clone()", (tensor,)),))]
    return [_detach(tensor)]


def _detach(site: Site) -> Fix:
    return Fix("Add `.detach()`", (AppendMethodCall(site, "detach"),))
