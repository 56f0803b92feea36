from __future__ import annotations

from torchpit.query import Site, assumptions, events, faults, modules, symbols, syntax
from torchpit.rulekit import (
    Context,
    Edit,
    Evidence,
    Fix,
    RemoveKeyword,
    Rule,
    Severity,
    WrapInBlock,
    note,
    spelling_of,
)
from torchpit_rules.autograd import callers
from torchpit_rules.autograd.out_of_place import (
    copy_before,
    is_only_for_effect,
    out_of_place,
    place_of,
)

rule = Rule("inplace-on-leaf", severity=Severity.ERROR)

_WITH_GRADIENTS = assumptions.guess("its caller is not under `no_grad`")


@rule.on(faults.LeafWritten)
def in_source(fault: faults.LeafWritten, ctx: Context) -> None:
    leaf, place = fault.leaf, place_of(fault.call)
    every = list(ctx.trace.with_same_run(faults.LeafWritten, fault))
    statement = syntax.statement_of(fault.site)
    if next(one for one in every if syntax.statement_of(one.site) == statement).site != fault.site:
        return
    ctx.assume(_WITH_GRADIENTS, when=_leaves_mode_to_caller(ctx, fault))
    origin = leaf.facts.origins.requires_grad if leaf.facts.requires_grad else None  # frozen since
    edits = [_mend(ctx, one, every) for one in [fault, *ctx.to_get_past(every)]]
    named = f"`{leaf.name}`, " if leaf.name else ""
    merged = tuple(dict.fromkeys(edit for _, own in edits for edit in own))
    ctx.report(
        place,
        f"`{place.brief}` writes into {named}a leaf that requires grad",
        because=[note(origin.site, "it requires grad from here")] if origin else [],
        fixes=[Fix(edits[0][0], merged)] if all(own for _, own in edits) else [],
    )


@rule.on_crash(
    r"leaf Variable that requires grad (is being|has been) used in an in-place operation"
    r"|leaf variable has been moved into the graph interior",
    confirms=faults.LeafWritten,
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    advice = "update weights under `torch.no_grad()`, and compute anything else out of place"
    if crash.library:
        advice = (
            f"`{crash.library}` does so, as with embeddings that `enable_input_require_grads` has "
            "made a leaf. Upgrade it, pass it a `.clone()`, or checkpoint with "
            "`use_reentrant=False`"
        )
    ctx.report(crash.span, f"a leaf that requires grad is written in place: {advice}")


def _leaves_mode_to_caller(ctx: Context, fault: faults.LeafWritten) -> bool:
    """A function that only loads or averages weights is as often called under `no_grad`."""
    function = syntax.function_of(fault.stack[-1]) if callers.may_be_spared(ctx, fault) else None
    if function is None or symbols.name_of(function) in ("__init__", "forward"):
        return False
    making = modules.making_of(fault.leaf)
    is_own = making is not None and function in map(syntax.function_of, making.sites())
    return not is_own and _is_update(ctx, fault)


def _is_update(ctx: Context, fault: faults.LeafWritten) -> bool:
    """Whether the write sets the value of a weight, and is no part of a computation."""
    leaf, statement = fault.leaf, syntax.statement_of(fault.site)
    is_whole = statement == fault.site or is_only_for_effect(fault.site)
    if not is_whole and not any(s == fault.site for s in (syntax.sides_of(statement) or ())[:1]):
        return False
    is_trained = any(
        backward.at.time < fault.at.time and backward.may_run & leaf.facts.node.bit
        for backward in ctx.trace.with_same_run(events.Backward, fault)
    ) or any(leaf in e.parameters for e in ctx.trace.events(events.NewOptimizer))
    is_setting = statement != fault.site and all(s.requires_grad is False for s in fault.sources)
    return leaf.is_parameter or is_trained or is_setting


def _mend(
    ctx: Context, fault: faults.LeafWritten, every: list[faults.LeafWritten]
) -> tuple[str, list[Edit]]:
    if _is_update(ctx, fault):
        updates = {syntax.statement_of(one.site) for one in every if _is_update(ctx, one)}
        first, last = _run_of(syntax.statement_of(fault.site), updates)
        no_grad = spelling_of("torch.no_grad", first)
        wrap = WrapInBlock(first, f"with {no_grad.code}():", last)
        return "Write under `torch.no_grad()`", [*no_grad.imports, wrap]
    made = fault.leaf.facts.node.call
    flag = made and syntax.argument_of(made.site, "requires_grad")
    if (
        made
        and flag
        and made.site.callee in ("zeros", "empty", "tensor", "zeros_like", "empty_like")
    ):
        is_sum = made.site.callee != "tensor" or fault.leaf.dims == ()
        if is_sum and any(source.requires_grad for source in fault.sources):
            title = "Remove `requires_grad=True`: what is written brings its own graph"
            return title, [RemoveKeyword(made.site, "requires_grad")]
    edits = out_of_place(ctx, fault.call, fault.leaf)
    if edits:
        return "Compute it out of place", edits
    return "Write into a copy", copy_before(ctx, fault.call, fault.leaf)


def _run_of(statement: Site, wanted: set[Site]) -> tuple[Site, Site]:
    """The first and last of the wanted statements that stand together with this one."""
    block = syntax.block_of(statement)
    first = last = block.index(statement)
    while first > 0 and block[first - 1] in wanted:
        first -= 1
    while last + 1 < len(block) and block[last + 1] in wanted:
        last += 1
    return block[first], block[last]
