from __future__ import annotations

from collections.abc import Sequence

from torchpit.query import (
    Site,
    Value,
    dataflow,
    events,
    faults,
    modules,
    proofs,
    symbols,
    syntax,
    tensors,
    values,
    variables,
)
from torchpit.rulekit import (
    AppendMethodCall,
    Context,
    Evidence,
    Fix,
    Replace,
    Rule,
    Severity,
    note,
    prepared_for_numpy,
    spelling_of,
)
from torchpit_rules.autograd.callers import GRADIENTS_ARE_ON, may_be_spared

rule = Rule("numpy-requires-grad", severity=Severity.ERROR)

_UNARY = (
    "abs absolute arccos arcsin arctan cos cosh exp expm1 log log10 log1p log2 negative reciprocal "
    "sin sinh sqrt square tan tanh"
)
# By NumPy's name: torch's, and the number of arguments.
_TWINS = {name: (name, 1) for name in _UNARY.split()} | {
    "add": ("add", 2),
    "arctan2": ("atan2", 2),
    "divide": ("div", 2),
    "maximum": ("maximum", 2),
    "minimum": ("minimum", 2),
    "multiply": ("mul", 2),
    "power": ("pow", 2),
    "subtract": ("sub", 2),
}


@rule.on(faults.ArrayFromTensorWithGrad)
def in_source(fault: faults.ArrayFromTensorWithGrad, ctx: Context) -> None:
    site = fault.site
    ctx.assume(GRADIENTS_ARE_ON, when=may_be_spared(ctx, fault))
    kept = _collected_at(ctx, fault)
    if kept is not None:
        ctx.report(
            kept,
            f"`{kept.brief}` is collected with its graph, so `{site.callee}` cannot read it",
            because=[note(site, "NumPy refuses a tensor that requires grad")],
            fixes=[] if dataflow.feeds_backward(ctx.trace, fault) else [_detach(kept)],
        )
        return
    arguments = [s for s, value in fault.call.written if value is fault.source]
    source = site.receiver if site.callee == "numpy" else next(iter(arguments), None)
    name = f"`{source.brief}`" if source else "this tensor"
    is_tensor = not isinstance(fault.source, values.List | values.Tuple)
    verb = "requires grad" if is_tensor else "holds tensors that require grad"
    ctx.report(
        site,
        f"{name} {verb}, so NumPy cannot read it",
        fixes=_fixes(ctx, fault, source) if source else [],
    )


@rule.on_crash(
    r"Can't call numpy\(\) on (Tensor|Variable) that requires grad",
    confirms=faults.ArrayFromTensorWithGrad,
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    call = None if crash.library_functions else crash.only_call("numpy")
    if call is not None and call.receiver is not None:
        message = f"`{call.receiver.brief}` requires grad, so NumPy cannot read it"
        fixes = _detaching(ctx, call, [(call.receiver, None)])
        ctx.report(call, message, fixes=[] if dataflow.returns_to_torch(call) else fixes)
    else:
        ctx.report(crash.span, "NumPy gets a tensor that requires grad: `.detach()` it first")


def _collected_at(ctx: Context, fault: faults.ArrayFromTensorWithGrad) -> Site | None:
    """The `x` of the one `append(x)` that gathered the tensors, if no later loss needs them."""
    node = fault.tensor.node
    if not isinstance(fault.source, values.List):
        while node.inputs and node.op not in ("stack", "cat") and node.holds_data is False:
            node = node.inputs[0]
        if node.op not in ("stack", "cat"):
            return None
    elements = {node} if isinstance(fault.source, values.List) else set(node.inputs)
    kept = ctx.trace.with_same_run(events.Kept, fault)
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
    is_returned = any(map(syntax.is_returned, variables.computed_from(fault.site)))
    is_in_model = modules.forward_around(fault.call) is not None
    if not proofs.is_only_shown(fault.site) and (
        dataflow.feeds_backward(ctx.trace, fault) or (is_in_model and is_returned)
    ):
        return _in_torch(fault)  # `.detach()` would stop the model from learning
    if is_returned and fault.has_unseen_caller and (twin := _in_torch(fault)):
        return twin  # the caller is out of sight, and may train with it
    given = {
        id(other.source)
        for other in ctx.trace.with_same_run(faults.ArrayFromTensorWithGrad, fault)
        if other.site == fault.site
    }
    pairs = [(s, value) for s, value in fault.call.written if id(value) in given]
    return _detaching(ctx, fault.site, pairs or [(source, fault.source)])


def _detaching(ctx: Context, call: Site, given: Sequence[tuple[Site, Value | None]]) -> list[Fix]:
    found = [prepared_for_numpy(ctx, site, value, "detach") for site, value in given]
    preparations = [one for one in found if one is not None]
    if len(preparations) < len(found):
        return []
    # Safe: a tensor that NumPy takes today has no graph to lose. No loss is computed from the
    # array, and no write to it changes the tensor behind autograd's back.
    is_safe = (
        all(one.suits_every_type for one in preparations)
        and proofs.is_only_shown(call)
        and dataflow.write_through(ctx.trace, call) is None
    )
    edits = dict.fromkeys(edit for one in preparations for edit in one.edits)
    return [Fix("Add `.detach()`", tuple(edits), safe=is_safe)]


def _in_torch(fault: faults.ArrayFromTensorWithGrad) -> list[Fix]:
    """The torch function that takes the same arguments as NumPy's, if there is one."""
    package, _, name = (symbols.function_called(fault.site) or "").partition(".")
    callee, arguments = syntax.callee_of(fault.site), fault.call.args
    twin, count = _TWINS.get(name, ("", 0))
    if package != "numpy" or callee is None or fault.call.kwargs or len(arguments) != count:
        return []
    needed = arguments if twin in ("maximum", "minimum", "atan2") else arguments[:1]
    others = (one for one in arguments if not isinstance(one, tensors.Tensor))
    if not all(isinstance(one, tensors.Tensor) for one in needed) or not all(
        map(values.is_number, others)
    ):
        return []
    spelt = spelling_of(f"torch.{twin}", fault.site)
    return [Fix(f"Use `{spelt.code}`", (Replace(callee, spelt.code), *spelt.imports))]


def _detach(site: Site) -> Fix:
    while site.callee == "cpu" and site.receiver is not None:
        site = site.receiver
    return Fix("Add `.detach()`", (AppendMethodCall(site, "detach"),))
