from __future__ import annotations

from torchpit.rulekit import (
    AppendMethodCall,
    Context,
    Edit,
    Evidence,
    Fix,
    Replace,
    Rule,
    Severity,
    Site,
    events,
    faults,
    note,
    sequences,
    step_events,
    tensors,
)
from torchpit_rules.autograd.callers import may_be_spared

rule = Rule("numpy-requires-grad", severity=Severity.ERROR)


@rule.on(faults.ArrayFromTensorWithGrad)
def in_source(fault: faults.ArrayFromTensorWithGrad, ctx: Context) -> None:
    site, is_spared = fault.site, may_be_spared(ctx, fault)
    doubt = ", unless the caller turns gradients off" if is_spared else ""
    severity = Severity.INFO if is_spared else None
    kept = _collected_at(ctx, fault)
    if kept is not None:
        ctx.report(
            kept,
            f"`{kept.brief}` is collected with its graph, so `{site.callee}` cannot read it{doubt}",
            because=[note(site, "NumPy refuses a tensor that requires grad")],
            fixes=[_detach(kept)],
            severity=severity,
        )
        return
    arguments = [s for s, value in fault.call.written if value is fault.source]
    source = site.receiver if site.callee == "numpy" else next(iter(arguments), None)
    name = f"`{source.brief}`" if source else "this tensor"
    is_tensor = not isinstance(fault.source, sequences.List | sequences.Tuple)
    verb = "requires grad" if is_tensor else "holds tensors that require grad"
    ctx.report(
        site,
        f"{name} {verb}, so NumPy cannot read it{doubt}",
        fixes=_fixes(ctx, fault, source) if source else [],
        severity=severity,
    )


@rule.on_crash(
    r"Can't call numpy\(\) on (Tensor|Variable) that requires grad",
    confirms=faults.ArrayFromTensorWithGrad,
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    call = None if crash.library_functions else crash.only_call("numpy")
    if call is not None and call.receiver is not None:
        message = f"`{call.receiver.brief}` requires grad, so NumPy cannot read it"
        ctx.report(call, message, fixes=[_detach(call.receiver)])
    else:
        ctx.report(crash.span, "NumPy gets a tensor that requires grad: `.detach()` it first")


def _collected_at(ctx: Context, fault: faults.ArrayFromTensorWithGrad) -> Site | None:
    """The `x` of the one `append(x)` that gathered the tensors, if no later loss needs them."""
    node = fault.tensor.node
    if not isinstance(fault.source, sequences.List):
        while node.inputs and node.op not in ("stack", "cat") and node.holds_data is False:
            node = node.inputs[0]
        if node.op not in ("stack", "cat"):
            return None
    elements = {node} if isinstance(fault.source, sequences.List) else set(node.inputs)
    kept = ctx.trace.with_same_run(step_events.Kept, fault)
    found = list({e.expression for e in kept if e.holder is not None and e.tensor.node in elements})
    backwards = ctx.trace.with_same_run(events.Backward, fault)
    is_needed = any(
        backward.may_run & element.bit and not elements.intersection(backward.roots)
        for backward in backwards
        for element in elements
    )
    return found[0] if len(found) == 1 and not is_needed else None


def _fixes(ctx: Context, fault: faults.ArrayFromTensorWithGrad, source: Site) -> list[Fix]:
    """One fix for the whole call, which may be given several such tensors."""
    given = {
        id(other.source)
        for other in ctx.trace.with_same_run(faults.ArrayFromTensorWithGrad, fault)
        if other.site == fault.site
    }
    pairs = [(s, value) for s, value in fault.call.written if id(value) in given]
    edits: list[Edit] = []
    for site, value in pairs or [(source, fault.source)]:
        if not isinstance(value, sequences.List | sequences.Tuple):
            edits += _detach(site).edits
        elif all(isinstance(one, tensors.Tensor) for one in sequences.samples(value.items)):
            edits.append(Replace(site, "[tensor.detach() for tensor in {0}]", (site,)))
        else:
            return []
    return [Fix("Add `.detach()`", tuple(edits), safe=True)]


def _detach(site: Site) -> Fix:
    while site.callee == "cpu" and site.receiver is not None:
        site = site.receiver
    return Fix("Add `.detach()`", (AppendMethodCall(site, "detach"),))
