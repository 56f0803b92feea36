from __future__ import annotations

from torchpit.query import events, syntax, values
from torchpit.rulekit import Context, DeleteStatement, Evidence, Fix, Rule, Severity

rule = Rule("shm-manager-failed", severity=Severity.INFO)

_FILE_SYSTEM = values.Const("file_system")


@rule.on(events.SharingStrategySet)
def in_source(setting: events.SharingStrategySet, ctx: Context) -> None:
    if setting.strategy == _FILE_SYSTEM:
        message = (
            "`file_system` sharing needs `torch_shm_manager`, and leaks memory if it is killed"
        )
        ctx.report(setting.site, message, fixes=_dropping(setting))


@rule.on_crash(r"torch_shm_manager", is_placeless=True)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    message = "`torch_shm_manager`, which the `file_system` sharing strategy needs, did not start"
    for setting in ctx.trace.events(events.SharingStrategySet):
        if setting.strategy == _FILE_SYSTEM:
            return ctx.report(setting.site, message, fixes=_dropping(setting))
    return ctx.report(crash.span, f"{message}: run it by hand to see why")


def _dropping(setting: events.SharingStrategySet) -> list[Fix]:
    if not syntax.is_statement(setting.site):
        return []
    return [Fix("Keep the default sharing strategy", (DeleteStatement(setting.site),))]
