from __future__ import annotations

from torchpit.query import Site, evaluation, events, modules, symbols, syntax
from torchpit.rulekit import Context, Fix, Rule, SetKeyword, Severity

rule = Rule("functional-dropout-always-on", severity=Severity.WARNING)

_MEANT_TO_STAY_ON = ("mcdrop", "montecarlo", "bayes", "always")


@rule.on(events.ModeDependentOp)
def in_source(op: events.ModeDependentOp, ctx: Context) -> None:
    if not op.name.startswith("dropout") or op.is_flag_passed or not op.is_training:
        return
    module = modules.module_running(op.call)
    if module is None or op.changes_result is False or op.call.has_unknown_args:
        return
    if any(word in module.cls.name.lower().replace("_", "") for word in _MEANT_TO_STAY_ON):
        return
    if _is_switched_by_hand(op) or evaluation.is_unused_in_evaluation(ctx.trace, op):
        return
    method, fixes = syntax.function_of(op.site), []
    if method in modules.methods_of(module).values() and method is not None:
        if (receiver := syntax.receiver_name(method)) is not None:
            flag = f"{receiver}.training"
            fixes = [Fix(f"Pass `training={flag}`", (SetKeyword(op.site, "training", flag),))]
    message = f"`{op.name}` defaults to `training=True`, so it still drops values after `eval()`"
    ctx.report(op.site, message, fixes=fixes)


def _is_switched_by_hand(op: events.ModeDependentOp) -> bool:
    """A test of the mode may skip the call, or set its rate to 0."""
    for call in op.call.stack():
        function = syntax.function_of(call.site)
        if function is None or modules.module_running(call) is None:
            break
        if _names_the_mode(syntax.tests_within(function)):
            return True
    rate = syntax.argument_of(op.site, "p", 1)
    return rate is not None and _names_the_mode([rate])


def _names_the_mode(code: list[Site]) -> bool:
    return any("train" in name.lower() for name in symbols.names(code))
