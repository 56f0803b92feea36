from __future__ import annotations

from torchpit.query import events, modules, syntax
from torchpit.rulekit import Context, Fix, Replace, Rule, Severity, note

rule = Rule("direct-forward-call", severity=Severity.HINT)


@rule.on(events.ModuleCall)
def in_source(call: events.ModuleCall, ctx: Context) -> None:
    if not call.is_direct:
        return
    receiver, callee = call.site.receiver, syntax.callee_of(call.site)
    if receiver is None or callee is None or "__call__" in modules.methods_of(call.module):
        return
    # A module's own methods, and its hooks, call `forward` so as not to run the hooks again.
    if modules.module_running(call.call) is call.module:
        return
    if any(outer.module is call.module for outer in call.call.stack() if outer.site != call.site):
        return
    hooks = [
        note(hook.site, "this hook does not run")
        for hook in ctx.trace.with_same_run(events.HookRegistration, call)
        if hook.owner is call.module and hook.at.time < call.at.time
    ]
    ctx.report(
        call.site,
        f"calling `forward` directly skips the hooks of `{receiver.brief}`",
        because=hooks,
        fixes=[Fix(f"Call `{receiver.brief}` itself", (Replace(callee, "{0}", (receiver,)),))],
        severity=Severity.INFO if hooks else None,
    )
