from __future__ import annotations

from torchpit.query import assumptions, evaluation, events, modules, symbols, syntax
from torchpit.rulekit import Context, Fix, Rule, SetKeyword, Severity

rule = Rule("functional-dropout-always-on", severity=Severity.WARNING)


@rule.on(events.ModeDependentOp)
def in_source(op: events.ModeDependentOp, ctx: Context) -> None:
    if not op.name.startswith("dropout") or op.is_flag_passed or not op.is_training:
        return
    module = modules.module_running(op.call)
    if module is None or op.changes_result is False or op.call.has_unknown_args:
        return
    if evaluation.is_unused_in_evaluation(ctx.trace, op):
        return
    ctx.assume(assumptions.guess("no test turns it off"), when=_may_be_switched(op))
    ctx.assume(assumptions.guess("it is not meant to stay on"), when=_may_sample(op, ctx))
    method, fixes = syntax.function_of(op.site), []
    if method in modules.methods_of(module).values() and method is not None:
        if (receiver := syntax.receiver_name(method)) is not None:
            flag = f"{receiver}.training"
            fixes = [Fix(f"Pass `training={flag}`", (SetKeyword(op.site, "training", flag),))]
    message = f"`{op.name}` defaults to `training=True`, so it still drops values after `eval()`"
    ctx.report(op.site, message, fixes=fixes)


def _may_be_switched(op: events.ModeDependentOp) -> bool:
    """A test of the mode, or of any flag, may skip the call or set its rate to 0."""
    rate = syntax.argument_of(op.site, "p", 1)
    rates = symbols.code_behind([rate]) if rate else []
    tests = [
        test for one in rates for test in (*syntax.tests_within(one), *syntax.tests_around(one))
    ]
    for call in op.call.stack():
        function = syntax.function_of(call.site)
        if function is None or modules.module_running(call) is None:
            break
        if symbols.attributes([*syntax.tests_within(function), *rates], "training"):
            return True
        tests += syntax.deciding_tests(call.site)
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
