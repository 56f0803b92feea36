"""A state dict is used as if it were the model."""

from __future__ import annotations

import re

from torchpit.query import Site, Span, Value, events, faults, modules, syntax, values, variables
from torchpit.rulekit import Context, Evidence, Fix, InsertStatement, Replace, note

_ADVICE = "build the model, then pass this to its `load_state_dict`"


def in_source(fault: faults.StateUsedAsModule, ctx: Context) -> None:
    loads = [load for load in ctx.trace.events(events.Load) if load.contents is fault.state]
    if loads:
        _report(ctx, loads[0], fault.site, fault.saved_from)
    else:
        ctx.report(fault.site, f"this is a state dict and no model: {_ADVICE}")


def in_traceback(crash: Evidence, ctx: Context) -> None:
    loads = {load.site: load for load in ctx.trace.events(events.Load) if _may_be_kept(load.site)}
    if len(loads) == 1 and crash.span is not None:
        _report(ctx, next(iter(loads.values())), crash.span, values.NONE)
    elif re.search(
        r"OrderedDict' object has|attribute '(eval|cuda|(load_)?state_dict)'", crash.message
    ):
        ctx.report(crash.span, f"this is a state dict and no model: {_ADVICE}")


def _may_be_kept(load: Site) -> bool:
    """Whether what it gives is used as it is, and not handed to `load_state_dict` or indexed."""
    target = syntax.assigned_to(load)
    uses = variables.later_reads(target) if target else [load]
    around = [next(syntax.ancestors(use)) for use in uses]
    return not any(use.callee == "load_state_dict" or syntax.subscripted(use) for use in around)


def _report(ctx: Context, load: events.Load, use: Site | Span, saved_from: Value) -> None:
    ctx.report(
        load.site,
        f"this file holds a state dict and no model: {_ADVICE}",
        because=[note(use, "it is used as a model here")],
        fixes=_fixes(ctx, load, saved_from),
    )


def _fixes(ctx: Context, load: events.Load, saved_from: Value) -> list[Fix]:
    site, target = load.site, syntax.assigned_to(load.site)
    if target is None:
        return []
    edit = Replace(syntax.statement_of(site), "{0}.load_state_dict({1})", (target, site))
    is_model_already = any(
        isinstance(seen, values.Instance) and modules.is_module(seen) and time <= load.at.time
        for other, (_, time, seen) in variables.observations(ctx.trace)
        if other.code == target.code and other.file is site.file
        if syntax.function_of(other) == syntax.function_of(site)
    )
    if is_model_already:
        return [Fix(f"Load the weights into `{target.brief}`", (edit,))]
    built = (
        saved_from.made_by.site
        if isinstance(saved_from, values.Instance) and saved_from.made_by
        else None
    )
    if built is None or built.file is not site.file or "\n" in built.text:
        return []
    if any(
        variables.is_local(name, built) or name == target.text
        for name in variables.names_read(built)
    ):
        return []
    build = InsertStatement(site, f"{target.text} = {built.text}")
    return [Fix(f"Build `{built.brief}` and load the weights into it", (build, edit))]
