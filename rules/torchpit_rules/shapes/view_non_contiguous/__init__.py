from __future__ import annotations

from torchpit.query import (
    Site,
    Trace,
    dataflow,
    events,
    faults,
    proofs,
    syntax,
    tensors,
    variables,
    wording,
)
from torchpit.rulekit import (
    AppendMethodCall,
    Context,
    Evidence,
    Fix,
    Note,
    RenameMethod,
    Rule,
    Severity,
    note,
)
from torchpit_rules.shapes import flattening

rule = Rule("view-non-contiguous", severity=Severity.ERROR)

_RESHAPE_FOR = {"view": "reshape", "view_as": "reshape_as"}


@rule.on(faults.StridesForbidView)
def in_source(fault: faults.StridesForbidView, ctx: Context) -> None:
    cause = tensors.origin_of(fault.tensor, "layout")
    message = "`view` cannot give this shape"
    if wording.is_worth_showing(fault.tensor.shape) and wording.is_worth_showing(fault.target):
        source, target = map(wording.show_shape, (fault.tensor.shape, fault.target))
        message = f"`view` cannot turn {source} into {target}"
    message += f": the tensor is not contiguous after `{cause.name}`" if cause else ""
    because = [note(cause.site, "the memory layout changes here")] if cause else []
    _report(ctx, fault.site, message, because, [fault.view])


@rule.on_crash(r"view size is not compatible with input", confirms=faults.StridesForbidView)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    call = None if crash.library_functions else crash.only_call(*_RESHAPE_FOR)
    if call is not None:
        message = "`view` cannot give this shape: the tensor is not contiguous"
        _report(ctx, call, message, [], ctx.at_crash(events.View))
    elif crash.library_functions:
        ctx.report(crash.span, "a `view` inside this call got a tensor that is not contiguous")
    else:
        ctx.report(crash.span, "a `view` here got a tensor that is not contiguous")


def _report(
    ctx: Context, call: Site, message: str, because: list[Note], views: list[events.View]
) -> None:
    source, fixes = call.receiver, []
    is_unnoticed = source is not None and proofs.may_be_copied(ctx.trace, source, call)
    if write := _shared_write(ctx, call, views, is_unnoticed):
        # Both fixes copy, so the program would run and silently lose the write.
        lost = note(write, "this write has to reach the original, so a copy will not do")
        because = [*because, lost]
    elif missed := next(filter(None, (_write_to_source(ctx.trace, v) for v in views)), None):
        because = [*because, note(missed.site, "a copy would not show this write")]
    elif source is not None and call.callee in _RESHAPE_FOR:
        fixes = _copies(ctx, call, source, is_unnoticed and _takes_sizes(call))
    ctx.report(call, message, because=because, fixes=fixes)


def _shared_write(
    ctx: Context, call: Site, views: list[events.View], is_unnoticed: bool
) -> Site | None:
    writes = [(view, write) for view in views for write in _writes_through(view)]
    for view, write in writes:
        if write.op == "setitem" or _is_source_seen_after(ctx.trace, view, write):
            return write.site
    return None if writes or is_unnoticed else dataflow.write_through(ctx.trace, call)


def _copies(ctx: Context, call: Site, source: Site, is_safe: bool) -> list[Fix]:
    # Safe: where `view` works, `reshape` gives the very same view, and nobody can tell the copy.
    name = _RESHAPE_FOR[call.callee or ""]
    reshape = Fix(f"Use `.{name}()`", (RenameMethod(call, name),), safe=is_safe)
    # `contiguous` also copies for callers that work today, and so may change the strides that
    # their later views need. Not so with one dimension, with no callers, or before a `Linear`.
    written, users = flattening.written_sizes(call), proofs.readers(ctx.trace, call)
    is_safe = is_safe and (
        (len(written) == 1 and syntax.integer_in(written[0]) is not None)
        or syntax.function_of(call) is None
        or (users is not None and all(proofs.calls_layer(ctx.trace, u, "Linear") for u in users))
    )
    title = f"Insert `.contiguous()` before `{call.callee}`"
    contiguous = Fix(title, (AppendMethodCall(source, "contiguous"),), safe=is_safe)
    return [contiguous, reshape] if is_safe else [reshape, contiguous]


def _takes_sizes(call: Site) -> bool:
    """With a lone variable, another caller may pass a dtype, to a tensor or to an array."""
    arguments = syntax.positional_arguments(call)
    if call.callee != "view" or arguments is None or len(arguments) > 1:
        return True
    return any(
        syntax.integer_in(size) is not None
        or syntax.elements_of(size) is not None
        or len(syntax.factors_of(size)) > 1
        for size in arguments
    )


def _writes_through(view: events.View) -> list[events.Write]:
    """The later writes to the memory of a view's result."""
    writes = view.result.facts.storage.writes
    return [w for w in writes if w.at.entry is view.at.entry and w.at.time > view.at.time]


def _is_source_seen_after(trace: Trace, view: events.View, write: events.Write) -> bool:
    """Whether anyone may look at the viewed tensor after `write`."""
    base = view.source.base or view.source
    node = base.facts.node
    if not node.inputs or node.op in ("data", "detach"):  # made outside, or a handle on a weight
        return True
    return any(
        isinstance(seen, tensors.Facts)
        and seen.storage is base.facts.storage
        and time > write.at.time
        for _, (entry, time, seen) in variables.observations(trace)
        if entry is view.at.entry
    )


def _write_to_source(trace: Trace, view: events.View) -> events.Write | None:
    """A later write to the viewed tensor, after which the view is read."""
    reads = [
        time
        for site, (entry, time, seen) in variables.observations(trace)
        if isinstance(seen, tensors.Facts) and seen.node is view.result.facts.node
        if entry is view.at.entry and not syntax.is_binding(site)
    ]
    writes = (w for w in view.source.facts.storage.writes if w.at.entry is view.at.entry)
    return next((w for w in writes if view.at.time < w.at.time < max(reads, default=0)), None)
