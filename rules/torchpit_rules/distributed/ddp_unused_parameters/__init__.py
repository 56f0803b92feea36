from __future__ import annotations

import re

from torchpit.query import (
    Site,
    assumptions,
    events,
    modules,
    order,
    ranks,
    symbols,
    syntax,
    tensors,
    values,
)
from torchpit.rulekit import (
    IN_TRAINER,
    AppendMethodCall,
    Context,
    Evidence,
    Fix,
    Rule,
    SetKeyword,
    Severity,
    note,
)

rule = Rule("ddp-unused-parameters", severity=Severity.ERROR)

_LENIENT = ("find_unused_parameters", "static_graph")
_MOST_NAMED = 3


@rule.on(events.Wrap)
def in_source(wrap: events.Wrap, ctx: Context) -> None:
    call = wrap.call
    if wrap.kind != ranks.DISTRIBUTED or call.has_unknown_args or len(call.args) > 4:
        return
    if any(call.kwargs.get(flag, values.FALSE) != values.FALSE for flag in _LENIENT):
        return
    steps = ranks.synchronised_steps(ctx.trace, wrap)
    if len(steps) < 2 or wrap.wrapper.cls.site is not None:
        return
    forward = steps[1][0]
    if order.has_holes(ctx.trace, wrap):
        return
    if order.has_escaped(ctx.trace, wrap.module, forward):
        return
    if unused := _unused(wrap, ctx):
        tests = (steps[0][1].at.guard | forward.at.guard) - wrap.at.guard
        ctx.assume(assumptions.variant(tests), when=tests)
        _report(ctx, wrap, unused, forward.site)


def _unused(wrap: events.Wrap, ctx: Context) -> dict[tensors.Tensor, str]:
    passes = [b for b in ctx.trace.with_same_run(events.Backward, wrap) if b.at.time > wrap.at.time]
    if not passes:
        return {}
    mask = 0
    for backward in passes:
        mask |= backward.may_run
    graph = passes[-1].graph
    reached = {node.leaf for node in graph.members(mask & graph.sources)}
    if reached.isdisjoint(wrap.trainable):  # the analysis has lost the graph
        return {}
    for unseen in ctx.trace.with_same_run(events.Unseen, wrap):
        for module in unseen.call.args[:1] if unseen.name == "forward" else ():
            if isinstance(module, values.Instance):  # whose pass was not followed
                reached |= modules.parameters_in(module)
    return {
        weight: path
        for weight, path in wrap.trainable.items()
        if weight not in reached and path and not order.has_escaped(ctx.trace, weight, passes[-1])
    }


def _report(
    ctx: Context,
    wrap: events.Wrap,
    unused: dict[tensors.Tensor, str],
    failing: Site | None,
) -> None:
    assert isinstance(wrap.module, values.Instance)
    parts = modules.largest_parts(wrap.module, set(unused))
    sites = [making.site for part in parts if (making := modules.making_of(part))]
    named = ", ".join(f"`{path}`" for path in list(parts.values())[:_MOST_NAMED])
    named += f" and {len(parts) - _MOST_NAMED} more" if len(parts) > _MOST_NAMED else ""
    because = [note(wrap.site, "this expects a gradient for every parameter")]
    because += [note(failing, "the second step raises here")] if failing else []
    fixes = []
    used = [modules.making_of(weight) for weight in wrap.trainable if weight not in unused]
    is_shared = any(c.site in sites for making in used if making for c in making.stack())
    if len(sites) == len(parts) and not is_shared and _is_only_model(sites, wrap, ctx):
        edits = tuple(AppendMethodCall(s, "requires_grad_", "False") for s in dict.fromkeys(sites))
        fixes.append(Fix(f"Freeze {named}", edits))
    ctx.report(
        sites[0] if sites else wrap.site,
        f"the loss does not depend on {named}, so "
        "`DistributedDataParallel` raises in the second step",
        because=because,
        fixes=[*fixes, _searching(wrap.site)],
    )


def _is_only_model(sites: list[Site], wrap: events.Wrap, ctx: Context) -> bool:
    """Whether freezing at these places can harm no other use of the layers."""
    for site in sites:
        target = syntax.assigned_to(site)
        uses = symbols.attributes(ctx.trace.files, symbols.name_of(target or site))
        if target is None or set(uses) - {target}:
            return False
    return True


def _searching(wrapping: Site) -> Fix:
    edit = SetKeyword(wrapping, "find_unused_parameters", "True")
    return Fix("Pass `find_unused_parameters=True`", (edit,), is_workaround=True)


@rule.on_crash(r"Expected to have finished reduction in the prior iteration")
def in_traceback(crash: Evidence, ctx: Context) -> None:
    calls = ctx.at_crash(events.ModuleCall)
    wraps = [
        w for w in ranks.distributed_wraps(ctx.trace) if any(c.module is w.wrapper for c in calls)
    ]
    is_searching = re.search(r"Since `?find_unused_parameters=True`? is enabled", crash.message)
    if wraps and not is_searching and (unused := _unused(wraps[0], ctx)):
        _report(ctx, wraps[0], unused, calls[0].site)
        return
    message = "some parameters got no gradient in the previous step"
    if named := re.search(
        r"Parameters which did not receive grad for rank \d+: (.{1,120})", crash.message
    ):
        message += f" ({named[1].strip()})"
    elif named := re.search(
        r"indices which did not receive grad for rank \d+: ([\d ]{1,60})", crash.message
    ):
        message += f" (at {', '.join(named[1].split())} among the trainable ones)"
    if is_searching:
        ctx.report(crash.span, f"{message}: an output of `forward` does not reach the loss")
        return
    because = [note(wrap.site, "this expects a gradient for every parameter") for wrap in wraps[:1]]
    fixes = [_searching(wrap.site) for wrap in wraps[:1] if wrap.wrapper.cls.site is None]
    message += ": use them in the loss, or freeze them"
    if not fixes:
        option = "ddp_" * crash.runs_through(IN_TRAINER) + "find_unused_parameters"
        message += f", or pass `{option}=True`"
    ctx.report(crash.span, message, because=because, fixes=fixes)


@rule.on_crash(r"Expected to mark a variable ready only once|has been marked as ready twice")
def marked_twice(crash: Evidence, ctx: Context) -> None:
    named = re.search(r"Parameter at index \d+ with name ([\w.]+)", crash.message)
    ctx.report(
        crash.span,
        f"{f'`{named[1]}`' if named else 'a parameter'} got a gradient twice in one step: "
        "it is used outside `forward`, or in `checkpoint` without `use_reentrant=False`",
    )
