from __future__ import annotations

from torchpit.query import Call, Site, assumptions, dataflow, faults, symbols, syntax, variables
from torchpit.rulekit import Context, Evidence, Fix, Replace, Rule, Severity, note
from torchpit_rules.shapes.layers import appending
from torchpit_rules.shapes.messages import numbers_at, operand, search, show

rule = Rule("tensor-as-scalar", severity=Severity.ERROR)

_TRUTH = r"(?:Boolean|bool) value of Tensor with (?:more than one value|no values) is ambiguous"
_NUMBER = (
    r"a Tensor with (\d+) elements cannot be converted to Scalar"
    r"|only one element tensors can be converted to Python scalars"
    r"|only integer tensors of a single element can be converted to an index"
)
_INDEX = r"invalid index of a 0-dim tensor"
_COMPARISONS = ("eq", "ne", "gt", "ge", "lt", "le", "isnan", "isinf")


@rule.on(faults.TensorAsScalar)
def in_source(fault: faults.TensorAsScalar, ctx: Context) -> None:
    call, tensor = fault.call, fault.tensor
    if fault.use == "bool" and _report_loss_class(ctx, fault.site, call):
        return
    site = dataflow.expression_for(call, tensor.node)
    if fault.use == "bool" and call.site.is_dotted_name:
        site = call.site
    described = f"{f'`{site.brief}`' if site else 'the tensor'} has the shape {show(tensor.shape)}"
    op, fixes = tensor.node.op, []
    if fault.use == "bool":
        message = f"{described}, so it is neither true nor false"
        tested = site or (tensor.node.call.site if tensor.node.call else None)
        if (
            op in _COMPARISONS
            and tested
            and syntax.statement_of(tested) == syntax.statement_of(call.site)
        ):
            fixes = [fix for method in _reductions(op, tested) for fix in appending(tested, method)]
        elif site and syntax.is_condition(site) and _is_optional(site):
            fixes = [Fix("Test for `None`", (Replace(site, "{0} is not None", (site,)),))]
    elif fault.use == "element":
        message = f"`torch.tensor` cannot list tensors of {show(tensor.shape)}: use `torch.stack`"
        fixes = _stacking(fault.site)
    else:
        message = f"{described}, but `{fault.use}` needs one element"
        if op in _COMPARISONS or op.endswith(("_loss", "entropy")):
            fixes = appending(site, "sum" if op in _COMPARISONS else "mean")
    ctx.report(fault.site, message, fixes=fixes)


def _reductions(op: str, tested: Site) -> tuple[str, ...]:
    """Neither will do for a branch that counts the elements, or computes with each."""
    if op in ("isnan", "isinf"):
        return "any", "all"
    arms = syntax.arms_under(tested)
    if arms is None:
        return ("all", "any") if syntax.is_asserted(tested) else ()
    compared = variables.names_read(tested)
    for arm in arms:
        is_used = compared & variables.names_read(arm) and not symbols.only_reports(arm)
        if is_used or syntax.operator_of(arm):
            return ()
    if op in ("eq", "ne") and not tested.is_dotted_name:
        return ("all", "any") if op == "eq" else ("any", "all")
    # Flags, one for each sample, may each call for an action of their own.
    return ("any", "all") if all(map(symbols.only_reports, arms)) else ()


def _is_optional(tested: Site) -> bool:
    """A parameter that may be `None`, and that the branch goes on to use. A flag is not used."""
    is_used = any(
        tested.code in variables.names_read(arm) for arm in syntax.arms_under(tested) or ()
    )
    parameters = variables.parameters_behind(tested) if variables.parameter_in(tested) else []
    return is_used and any(map(syntax.admits_none, parameters))


def _stacking(call: Site) -> list[Fix]:
    arguments = syntax.positional_arguments(call) or []
    if call.callee != "tensor" or call.receiver is None or len(arguments) != 1:
        return []
    edit = Replace(call, "{0}.stack({1})", (call.receiver, arguments[0]))
    is_plain = call.text.endswith(f"({arguments[0].text})")
    return [Fix("Use `stack`", (edit,))] if is_plain else []


def _report_loss_class(ctx: Context, call: Site, run: Call | None = None) -> bool:
    """A loss's class is called where its instance should be."""
    callee = syntax.callee_of(call)
    cls = callee and dataflow.definition_of(callee, run)
    if cls is None or not cls.is_dotted_name or not cls.text.endswith("Loss"):
        return False
    ctx.report(
        cls,
        f"`{cls.brief}` is a class: it takes the prediction and the target as its options",
        because=[note(call, "called here")] if cls != callee else [],
        fixes=[Fix("Build the loss first", (Replace(cls, "{0}()", (cls,)),))],
    )
    return True


@rule.on(faults.ScalarIndexed)
def indexed(fault: faults.ScalarIndexed, ctx: Context) -> None:
    # Before 0.4 a loss had one axis, and 0.4 still lets it be indexed.
    is_old = ctx.torch_version < (1, 0)
    ctx.assume(assumptions.guess("it runs on a newer torch than the project's"), when=is_old)
    message = f"{operand(fault.call, fault.tensor, 'the tensor')} has no dimension to index"
    ctx.report(
        fault.site, message, fixes=_reading(fault.site, dataflow.feeds_backward(ctx.trace, fault))
    )


def _reading(site: Site, feeds_loss: bool) -> list[Fix]:
    parts = syntax.subscripted(site)
    if parts is None or parts[1].text != "0" or syntax.is_assigned(site):
        return []
    code = parts[0].text
    edit = Replace(site, "{0}.item()", (parts[0],))
    if code.endswith(".data"):
        edit = Replace(site, f"{code.removesuffix('.data')}.item()")
    elif feeds_loss:  # a number has no gradient
        return [Fix("Remove the index", (Replace(site, "{0}", (parts[0],)),))]
    return [Fix("Use `.item()`", (edit,))]


@rule.on_crash(_INDEX, confirms=faults.ScalarIndexed)
def index_in_traceback(crash: Evidence, ctx: Context) -> None:
    place = None if crash.library_functions else crash.place
    found = syntax.subscripts_on(place.file, place.line) if place else []
    firsts = [site for site in found if site.code.endswith("[0]")]
    firsts = [site for site in firsts if site.code.endswith(".data[0]")] or firsts
    site = firsts[0] if len(firsts) == 1 else None
    fixes = _reading(site, dataflow.returns_to_torch(site)) if site else []
    ctx.report(site or crash.span, "a 0-d tensor has no dimension to index", fixes=fixes)


@rule.on_crash(f"{_TRUTH}|{_NUMBER}", confirms=faults.TensorAsScalar)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    if search(_TRUTH, crash) is None:
        count = next((numbers[0] for numbers in numbers_at(_NUMBER, crash)), "several")
        ctx.report(crash.span, f"a tensor with {count} elements is used as one number")
        return
    place = crash.place if "legacy_get_string" in crash.library_functions else None
    calls = syntax.calls_on(place.file, place.line) if place else []
    if not any(_report_loss_class(ctx, call) for call in calls):
        message = "a tensor without exactly one element is used as true or false"
        if "legacy_get_string" in crash.library_functions:
            message = "a loss's class gets the prediction and the target: build the loss first"
        ctx.report(crash.span, message)
