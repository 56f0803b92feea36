from __future__ import annotations

from torchpit.query import Site, events, order, ranks, symbols, syntax, variables
from torchpit.rulekit import Context, Fix, Rule, Severity, WrapInBlock, note

rule = Rule("ddp-uneven-inputs", severity=Severity.WARNING)

_HANG = "so the ranks that go on wait for ever in `backward()`"


@rule.on(events.Wrap)
def in_source(wrap: events.Wrap, ctx: Context) -> None:
    if wrap.kind != ranks.DISTRIBUTED or "process_group" in wrap.call.kwargs:
        return
    trace = ctx.trace
    steps = ranks.synchronised_steps(trace, wrap)
    for forward, backward in steps:
        # `no_sync` puts off the exchange, so the number of passes is then free.
        if not order.never(
            trace, events.WrapperContext, about=[wrap.wrapper], after=wrap, before=backward
        ):
            return
        waits = [note(backward.site, "each `backward()` waits for every rank")]
        for loop in trace.between(events.LoopByRank, wrap, forward):
            if _runs_in_loop(backward, loop.site, loop.at.passes):
                statement = syntax.statement_of(loop.site)
                header = syntax.header_of(statement)
                message = f"the number of steps depends on the rank, {_HANG}"
                fixes = _joining(statement, forward, wrap, ctx)
                ctx.report(header, message, because=waits, fixes=fixes)
                return
        if _is_skipped_by_rank(backward, wrap, [other for _, other in steps]):
            ctx.report(backward.site, f"only some ranks take this step, {_HANG}")
            return


def _is_skipped_by_rank(
    backward: events.Backward, wrap: events.Wrap, others: list[events.Backward]
) -> bool:
    tests = set(ranks.rank_conditions(backward.at.guard)) - wrap.at.guard
    is_only_step = all(other.site == backward.site for other in others)
    return is_only_step and ranks.is_skipped(backward, tests, others)


def _joining(loop: Site, forward: events.ModuleCall, wrap: events.Wrap, ctx: Context) -> list[Fix]:
    # `join` stands in for the wrapper's own collectives only.
    collectives = ctx.trace.with_same_run(events.Collective, forward)
    has_own = any(
        any(syntax.statement_of(p.loop) == loop for p in one.at.passes) for one in collectives
    )
    names = variables.names_for(ctx.trace, wrap.wrapper, loop)
    target = syntax.assigned_to(wrap.site)
    if (
        target
        and target.file is loop.file
        and syntax.function_of(target) == syntax.function_of(loop)
    ):
        names += [target] if wrap.at.guard == forward.at.guard and target.is_dotted_name else []
    if has_own or not names or not loop.text.startswith("for"):
        return []
    if symbols.external(ctx.trace.files, "convert_sync_batchnorm", "SyncBatchNorm"):
        return []
    header = f"with {names[0].text}.join():"
    return [Fix(f"Wrap the loop in `{header}`", (WrapInBlock(loop, header),))]


def _runs_in_loop(event: events.Event, loop: Site, outer: tuple[events.Pass, ...]) -> bool:
    """Whether `event` is in a pass of `loop`, directly within these passes of other loops."""
    passes, depth = event.at.passes, len(outer)
    if len(passes) <= depth or passes[:depth] != outer:
        return False
    # The site may be in a header, as `enumerate(…)` is.
    return passes[depth].loop in (loop, syntax.statement_of(loop))
