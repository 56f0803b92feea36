from __future__ import annotations

from torchpit.query import Node, Site, dataflow, faults, symbols, syntax, variables, wording
from torchpit.rulekit import (
    INPUT_AS_PRINTED,
    AppendMethodCall,
    Context,
    Evidence,
    Fix,
    Operands,
    Rule,
    Severity,
    note,
)

rule = Rule("backward-on-non-scalar", severity=Severity.ERROR)


@rule.on(faults.RootIsNotScalar)
def in_source(fault: faults.RootIsNotScalar, ctx: Context) -> None:
    size = f"has shape {wording.show_shape(fault.tensor.shape)}"
    is_printed = INPUT_AS_PRINTED in fault.assumptions
    _report(ctx, fault.site, fault.tensor.node, "has several elements" if is_printed else size)


@rule.on_crash(
    r"grad can be implicitly created only for scalar outputs",
    confirms=faults.RootIsNotScalar,
    operands=lambda _: Operands(faults.RootIsNotScalar),
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    call = crash.only_call("backward", "grad")
    if call is None:
        ctx.report(crash.span, "a backward pass needs one number: reduce the loss with `.mean()`")
    else:
        _report(ctx, call, None, "has several elements")


def _report(ctx: Context, call: Site, root: Node | None, size: str) -> None:
    if call.callee == "grad":
        # A sum gives each element's own gradient, as `grad_outputs` of ones does.
        output = syntax.argument_of(call, "outputs", 0)
        is_single = output is not None and syntax.elements_of(output) is None
        fixes = [_reduce(output, "sum")] if output and is_single else []
        ctx.report(call, f"`grad` needs one number, and its output {size}", fixes=fixes)
        return
    is_method = call.receiver is not None and not syntax.positional_arguments(call)
    made = _expression_of(root)
    message = f"the loss {size}, and `backward()` needs one number"
    if made is None or call in syntax.ancestors(made):
        fixes = [
            _reduce(call.receiver, how) for how in ("mean", "sum") if call.receiver and is_method
        ]
        ctx.report(call, message, fixes=fixes)
        return
    # Reduce where it is made, so that `loss.item()` works too, unless its elements are needed.
    holders = syntax.targets_of(made)
    if syntax.is_returned(made) and call.receiver and call.receiver.is_dotted_name:
        holders = variables.bindings_of(call.receiver) or [call.receiver]
    is_indexed = any(map(dataflow.is_read_by_element, holders))
    is_shared = syntax.is_returned(made) and symbols.serves_several(made, ctx.trace.files)
    place = call.receiver if is_indexed or is_shared else made
    fixes = [_reduce(place, how) for how in ("mean", "sum") if place and is_method]
    ctx.report(made, message, because=[note(call, "fails here")], fixes=fixes)


def _expression_of(root: Node | None) -> Site | None:
    """The expression that gives the loss, unless it stands in a statement such as `+=`."""
    site = root.call.site if root and root.call and root.op not in ("join", "unknown") else None
    if site is None or not (syntax.is_returned(site) or syntax.assigned_to(site)):
        return None
    return site


def _reduce(site: Site, how: str) -> Fix:
    return Fix(f"Reduce it with `.{how}()`", (AppendMethodCall(site, how),))
