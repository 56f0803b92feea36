from __future__ import annotations

from torchpit.query import Site, assumptions, events, order, symbols, syntax, variables
from torchpit.rulekit import Context, Evidence, Fix, InsertStatement, Rule, Severity, note
from torchpit_rules.autograd.leaves import is_only_moved, make_leaves, maker_of, source_within

rule = Rule("non-leaf-grad-read", severity=Severity.WARNING)


@rule.on(events.NonLeafGradRead)
def in_source(read: events.NonLeafGradRead, ctx: Context) -> None:
    if _is_lost(ctx, read):
        _report(ctx, read)


@rule.on_crash(
    r"The \.grad attribute of a Tensor that is not a leaf Tensor", confirms=events.NonLeafGradRead
)
def in_warning(crash: Evidence, ctx: Context) -> None:
    reads = ctx.at_crash(events.NonLeafGradRead)
    if len({read.site for read in reads}) == 1:
        _report(ctx, reads[-1])
    else:
        advice = "call `retain_grad()` on it before `backward()`"
        ctx.report(crash.span, f"`.grad` is `None`, as this tensor is no leaf: {advice}")


@rule.on_crash(r"\bNoneType\b", confirms=events.NonLeafGradRead)
def in_later_error(crash: Evidence, ctx: Context) -> None:
    """Any `None` gives this error, so only the analysis can tell."""


def _is_lost(ctx: Context, read: events.NonLeafGradRead) -> bool:
    """Whether a backward pass went through the tensor, and nothing kept its gradient."""
    node, trace = read.facts.node, ctx.trace
    if read.facts.is_leaf is not False or order.has_escaped(trace, read.tensor, read):
        return False
    before = [e for e in trace.with_same_run(events.Event, read) if e.at.time < read.at.time]
    passes = [event for event in before if isinstance(event, events.Backward)]
    kept = [tensor for one in passes if one.fills_grads for tensor in one.inputs or ()]
    kept += [event.tensor for event in before if isinstance(event, events.RetainGrad)]
    # A cast or a branch may give the same tensor under another name.
    may_be_kept = any(
        tensor is read.tensor or {tensor.facts.node.op, node.op} & {"join", "to", "unknown"}
        for tensor in kept
    )
    has_hole = any(isinstance(event, events.Unseen) and event.is_hole for event in before)
    return any(one.runs & node.bit for one in passes) and not may_be_kept and not has_hole


def _report(ctx: Context, read: events.NonLeafGradRead) -> None:
    site = maker_of(read.facts)
    ctx.assume(assumptions.ON_A_GPU, when=is_only_moved(read.facts))
    op = (site and site.callee) or read.facts.node.op
    ctx.report(
        site or read.site,
        f"`{read.site.brief}` is `None`: the tensor is the result of `{op}`, "
        "and only leaves keep a gradient",
        because=[note(read.site, "its gradient is read here")] if site else [],
        fixes=_fixes(ctx, read, site) if site else [],
    )


def _fixes(ctx: Context, read: events.NonLeafGradRead, site: Site) -> list[Fix]:
    target, reads = syntax.assigned_to(site), ctx.trace.events(events.NonLeafGradRead)
    if target is None or not target.is_dotted_name:
        return []
    if _is_weight(read):
        others = ctx.to_get_past(one for one in reads if _is_weight(one) and _is_lost(ctx, one))
        return make_leaves(ctx, [one.facts for one in (read, *others)])
    code = f"{target.text}.retain_grad()"
    seen = variables.held_at(ctx.trace, target)
    has_graph = all(getattr(observation.seen, "requires_grad", None) for observation in seen)
    if syntax.function_of(site) != syntax.function_of(read.site) or not has_graph:
        code = f"if {target.text}.requires_grad:\n    {code}"  # it may run under `no_grad` too
    retain = InsertStatement(site, code, after=True)
    return [Fix(f"Keep the gradient of `{target.brief}`", (retain,))]


def _is_weight(read: events.NonLeafGradRead) -> bool:
    """It is made from a new leaf, or by an update with a gradient."""
    site = maker_of(read.facts)
    return site is not None and bool(
        symbols.attributes(site, "grad") or source_within(read.facts, site)
    )
