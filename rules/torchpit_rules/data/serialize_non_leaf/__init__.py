from __future__ import annotations

from torchpit.query import Site, events, faults, syntax, tensors
from torchpit.rulekit import (
    AppendMethodCall,
    Context,
    Evidence,
    Fix,
    Rule,
    Severity,
    WrapInBlock,
    note,
    spelling_of,
)
from torchpit_rules.data import loaders

rule = Rule("serialize-non-leaf", severity=Severity.ERROR)

_REFUSED = "a loader's worker cannot hand over a tensor that requires grad"
ModuleCall = events.ModuleCall


@rule.on(faults.BatchRequiresGrad)
def in_source(fault: faults.BatchRequiresGrad, ctx: Context) -> None:
    graph = 0
    for facts in fault.tensors:
        graph |= facts.node.may
    calls = [
        call
        for call in ctx.trace.with_same_run(ModuleCall, fault)
        if call.at.time < fault.at.time and _nodes_of(call.output_facts) & graph
    ]
    optimizers = ctx.trace.with_same_run(events.NewOptimizer, fault)
    is_trained = any(p.facts.node.bit & graph for made in optimizers for p in made.parameters)
    if calls:
        return _report(fault.epoch, calls, ctx, is_trained)
    cause = tensors.origin_of(fault.tensors[0], "requires_grad")
    site = cause.site if cause and cause.site != fault.site else loaders.made_at(fault.epoch)
    return ctx.report(site, f"{_REFUSED}: detach it", because=[loaders.reading_note(fault)])


def _nodes_of(seen: events.Snapshot) -> int:
    if isinstance(seen, tensors.Facts):
        return seen.node.bit
    return sum({_nodes_of(part) for part in seen or ()})


@rule.on_crash(r"Cowardly refusing to serialize non-leaf", is_placeless=True)
def in_queue(crash: Evidence, ctx: Context) -> None:
    """A queue's thread prints this, so no frame may be the user's."""
    epochs = [epoch for epoch in ctx.trace.events(events.LoaderIterated) if epoch.workers]
    found = ctx.trace.events(faults.BatchRequiresGrad)
    if crash.crash.failing_frame is None and found:
        return in_source(found[0], ctx)
    if crash.crash.failing_frame is None and any(_blames_a_model(e, ctx) for e in epochs[:1]):
        return None
    message = "a tensor that is part of a graph cannot be sent to another process: detach it"
    return ctx.report(crash.span, f"{message}, or compute it under `no_grad`")


@rule.on_crash(
    r"stack\(\): functions with out=\.\.\. arguments don't support automatic differentiation",
    confirms=faults.BatchRequiresGrad,
)
def in_collation(crash: Evidence, ctx: Context) -> None:
    if loaders.is_in_default_collate(crash):
        epoch = loaders.epoch_at_crash(crash, ctx)
        if epoch is None or not _blames_a_model(epoch, ctx):
            loaders.report_on_loader(crash, ctx, f"{_REFUSED}: detach the samples")


def _blames_a_model(epoch: events.LoaderIterated, ctx: Context) -> bool:
    calls = [c for c in loaders.inside(epoch.call, ModuleCall, ctx) if c.records_graph is not False]
    if calls:
        _report(epoch, calls, ctx, is_trained=False)
    return bool(calls)


def _report(
    epoch: events.LoaderIterated, calls: list[ModuleCall], ctx: Context, is_trained: bool
) -> None:
    outermost = [
        call
        for call in calls
        if not any(other.began <= call.at.time < other.at.time for other in calls)
    ]
    sites = list(dict.fromkeys(call.site for call in outermost))
    name = sites[-1].brief.partition("(")[0]
    message = f"`{name}` records a graph here, and {_REFUSED}"
    fixes = _without_graph(sites, outermost)
    if is_trained:  # cutting the graph would stop it from learning
        message, fixes = f"{message}: run it in the training loop, as it is trained", []
    because = [note(loaders.made_at(epoch), "this loader has worker processes")]
    ctx.report(sites[-1], message, because=[*because, loaders.reading_note(epoch)], fixes=fixes)


def _without_graph(sites: list[Site], calls: list[ModuleCall]) -> list[Fix]:
    fixes = []
    statements = list(dict.fromkeys(map(syntax.statement_of, sites)))
    if all(syntax.sides_of(s) or syntax.returned_by(s) for s in statements):
        spelt = [spelling_of("torch.no_grad", statement) for statement in statements]
        wraps = [
            WrapInBlock(s, f"with {n.code}():") for s, n in zip(statements, spelt, strict=True)
        ]
        imports = dict.fromkeys(edit for one in spelt for edit in one.imports)
        fixes.append(Fix("Run it under `torch.no_grad()`", (*imports, *wraps)))
    if len(sites) == 1 and all(isinstance(call.output_facts, tensors.Facts) for call in calls):
        fixes.append(Fix("Add `.detach()`", (AppendMethodCall(sites[0], "detach"),)))
    return fixes
