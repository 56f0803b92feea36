from __future__ import annotations

from torchpit.rulekit import (
    AppendMethodCall,
    Context,
    Evidence,
    Fix,
    Note,
    RenameMethod,
    Rule,
    Severity,
    Site,
    events,
    faults,
    note,
    provenance,
    wording,
)

rule = Rule("view-non-contiguous", severity=Severity.ERROR)

_RESHAPE_FOR = {"view": "reshape", "view_as": "reshape_as"}


@rule.on(faults.StridesForbidView)
def in_source(fault: faults.StridesForbidView, ctx: Context) -> None:
    cause = provenance.origin_of(fault.tensor, "layout")
    message = "`view` cannot give this shape"
    if wording.is_worth_showing(fault.tensor.shape) and wording.is_worth_showing(fault.target):
        source, target = map(wording.show_shape, (fault.tensor.shape, fault.target))
        message = f"`view` cannot turn {source} into {target}"
    message += f": the tensor is not contiguous after `{cause.name}`" if cause else ""
    if ctx.crash is None and not fault.is_certain:
        message += f", unless {_exception(fault)}"
    because = [note(cause.site, "the memory layout changes here")] if cause else []
    _report(ctx, fault.site, message, because, [fault.view])


def _exception(fault: faults.StridesForbidView) -> str:
    is_presumed = fault.tensor.layout is not None and fault.tensor.layout.is_presumed
    reasons = ["a size is 1"] if fault.needs_sizes_above_one else []
    return " or ".join([*reasons, *(["the input comes already permuted"] if is_presumed else [])])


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
    writes = [(view, write) for view in views for write in provenance.writes_through(view)]
    for view, write in writes:
        if write.op == "setitem" or provenance.is_source_seen_after(ctx.trace, view, write):
            # Both fixes copy, so the program would run and silently lose the write.
            lost = note(write.site, "this write has to reach the original, so a copy will not do")
            ctx.report(call, message, because=[*because, lost])
            return
    fixes = []
    if call.receiver is not None and call.callee in _RESHAPE_FOR:
        reshape = _RESHAPE_FOR[call.callee]
        copy = AppendMethodCall(call.receiver, "contiguous")
        fixes = [
            Fix(f"Insert `.contiguous()` before `{call.callee}`", (copy,), safe=not writes),
            Fix(f"Use `.{reshape}()`", (RenameMethod(call, reshape),), safe=not writes),
        ]
    ctx.report(call, message, because=because, fixes=fixes)
