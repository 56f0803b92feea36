from __future__ import annotations

from torchpit.query import (
    Site,
    assumptions,
    evaluation,
    events,
    modules,
    order,
    symbols,
    syntax,
    values,
    variables,
)
from torchpit.rulekit import Context, Fix, Replace, Rule, SetKeyword, Severity

rule = Rule("functional-dropout-always-on", severity=Severity.WARNING)

_EVALUATING = ("forward", "__call__", "validation_step", "test_step", "predict_step")


@rule.on(events.ModeDependentOp)
def in_source(op: events.ModeDependentOp, ctx: Context) -> None:
    if not op.name.startswith("dropout") or op.is_flag_passed or not op.is_training:
        return
    module = modules.module_running(op.call)
    if module is None or op.changes_result is False or op.call.has_unknown_args:
        return
    step = modules.methods_of(module).get("training_step")  # which Lightning runs only to train
    if evaluation.is_unused_in_evaluation(ctx.trace, op) or (
        step and syntax.is_within(op.site, step)
    ):
        return
    rate = syntax.argument_of(op.site, "p", 1)
    ctx.assume(assumptions.guess("no test turns it off"), when=_may_be_switched(op, rate))
    ctx.assume(assumptions.guess("it is not meant to stay on"), when=_may_sample(op, ctx))
    ctx.assume(assumptions.guess("evaluation runs it"), when=_is_in_loss_method(op, module, ctx))
    method, fixes = syntax.function_of(op.site), []
    if method in modules.methods_of(module).values() and method is not None:
        if (receiver := syntax.receiver_name(method)) is not None:
            flag = f"{receiver}.training"
            fixes = [Fix(f"Pass `training={flag}`", (SetKeyword(op.site, "training", flag),))]
    message = f"`{op.name}` defaults to `training=True`, so it still drops values after `eval()`"
    ctx.report(op.site, message, fixes=fixes)


@rule.on(events.Attention)
def in_attention(op: events.Attention, ctx: Context) -> None:
    rate, module = syntax.argument_of(op.site, "dropout_p", 4), modules.module_running(op.call)
    usual = values.usual_constant(op.dropout)
    is_off = usual is not None and not usual.value
    if op.is_layer or rate is None or module is None or is_off:
        return
    # A parameter's caller, or a property, may look at the mode.
    code, methods = symbols.code_behind([rate]), modules.methods_of(module)
    passed = (
        name
        for part in code
        if syntax.function_name(part) != "__init__"
        for name in variables.parameters_behind(part)
    )
    is_indirect = any(
        name not in syntax.parameters_of(syntax.function_of(name) or name)[:1] for name in passed
    )
    is_indirect |= any(symbols.name_of(one) in methods for one in symbols.attributes(code))
    if (
        is_indirect
        or not {"train", "eval"}.isdisjoint(methods)
        or _may_be_switched(op, rate, by_flag=False)
    ):
        return
    method, fixes = syntax.function_of(op.site), []
    if method in methods.values() and method and (receiver := syntax.receiver_name(method)):
        edit = Replace(rate, f"{{0}} if {receiver}.training else 0.0", (rate,))
        fixes = [Fix("Use the rate only in training", (edit,))]
    message = (
        "`scaled_dot_product_attention` applies `dropout_p` in any mode, so also after `eval()`"
    )
    ctx.report(rate, message, fixes=fixes)


def _is_in_loss_method(op: events.ModeDependentOp, module: values.Instance, ctx: Context) -> bool:
    """A method beside `forward` that gives only a loss, and is not seen to run after `eval()`."""
    methods = modules.methods_of(module).values()
    around = (syntax.function_of(call.site) for call in op.call.stack())
    running = [function for function in around if function is not None and function in methods]
    if not running or any(symbols.name_of(one) in _EVALUATING for one in running):
        return False
    change = next(order.earlier(ctx.trace, events.ModeChange, op), None)
    if modules.forward_around(op.call) or (change and not change.is_training):
        return False
    return evaluation.only_gives_loss(ctx.trace, op.result.node, running[-1])


def _may_be_switched(op: events.Event, rate: Site | None, *, by_flag: bool = True) -> bool:
    """A test of the mode, or of any flag, may skip the call or set its rate to 0."""
    rates = symbols.code_behind([rate]) if rate else []
    tests = [
        test for one in rates for test in (*syntax.tests_within(one), *syntax.tests_around(one))
    ]
    if not by_flag and rate:  # attention is under a flag that picks the kernel
        tests = [test for test in tests if test not in syntax.tests_around(rate)]
    for call in op.call.stack():
        function = syntax.function_of(call.site)
        if function is None or modules.module_running(call) is None:
            break
        if symbols.attributes([*syntax.tests_within(function), *rates], "training"):
            return True
        tests += syntax.deciding_tests(call.site) if by_flag else []
    flags = {flag.code for test in tests for flag in syntax.flags_in(test)}
    return bool(flags - {one.code for one in rates})


def _may_sample(op: events.ModeDependentOp, ctx: Context) -> bool:
    """Monte Carlo dropout is a module that does nothing else, or is run again on one input."""
    method, given = syntax.function_of(op.site), syntax.argument_of(op.site, "input", 0)
    if method and given and symbols.name_of(method) == "forward":
        is_untouched = given.is_dotted_name and not symbols.code_behind([given])[1:]
        if is_untouched and syntax.is_returned(op.site):
            return True
    return any(evaluation.is_sampled(ctx.trace, run) for run in modules.calls_around(ctx.trace, op))
