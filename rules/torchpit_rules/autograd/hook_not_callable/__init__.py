from __future__ import annotations

from torchpit.query import Site, Span, events, symbols, syntax, tensors, values
from torchpit.rulekit import Context, Evidence, Fix, InsertStatement, Replace, Rule, Severity, note

rule = Rule("hook-not-callable", severity=Severity.ERROR)

_ARGUMENTS = {
    "register_hook": 1,
    "register_post_accumulate_grad_hook": 1,
    "register_forward_pre_hook": 2,
    "register_full_backward_pre_hook": 2,
}


@rule.on(events.HookRegistration)
def in_source(registration: events.HookRegistration, ctx: Context) -> None:
    hook = registration.hook
    if not isinstance(hook, values.Const | tensors.Tensor | values.List | values.Tuple):
        return
    kind = events.ModuleCall if "forward" in registration.method else events.Backward
    later = [
        event
        for event in ctx.trace.with_same_run(kind, registration)
        if event.at.time > registration.at.time
        and getattr(event, "module", registration.owner) is registration.owner
    ]
    what = "`None`" if hook == values.NONE else "a value"
    _report(ctx, registration, what, later[0].site if later else None)


@rule.on_crash(r"^'\w+' object is not callable")
def in_traceback(crash: Evidence, ctx: Context) -> None:
    functions = crash.library_functions
    in_backward = any(name.endswith("run_backward") for name in functions) or functions[-1:] == [
        "backward"
    ]
    in_forward = functions[-2:] == ["_call_impl", "inner"]
    suspects = {
        registration.site: registration
        for registration in ctx.trace.events(events.HookRegistration)
        if ("forward" in registration.method) != in_backward and _may_be_result(registration)
    }
    what = "`None`" if "NoneType" in crash.message else "a value"
    is_near = in_backward or in_forward or functions[-1:] == ["_call_impl"]
    if is_near and len(suspects) == 1:
        _report(ctx, next(iter(suspects.values())), what, crash.span)
    elif in_backward or in_forward:
        ctx.report(
            crash.only_call("backward", "grad") or crash.span,
            f"a hook is {what} and no function: look for a call such as `register_hook(save())`, "
            "which should pass `save` itself",
        )


def _may_be_result(registration: events.HookRegistration) -> bool:
    if isinstance(registration.hook, values.Unknown):
        argument = syntax.argument_of(registration.site, "hook", 0)
        return argument is not None and argument.callee is not None
    return isinstance(registration.hook, values.Const | tensors.Tensor | values.List | values.Tuple)


def _report(
    ctx: Context, registration: events.HookRegistration, what: str, use: Site | Span | None
) -> None:
    argument = syntax.argument_of(registration.site, "hook", 0) or registration.site
    verb = "runs now and gives" if argument.callee else "is"
    condition = "" if use else ", which fails when the hook is due"
    ctx.report(
        argument,
        f"`{argument.brief}` {verb} {what}, and a hook must be a function{condition}",
        because=[note(use, "torch calls the hook here")] if use else [],
        fixes=_fixes(ctx, argument, _ARGUMENTS.get(registration.method, 3)),
        severity=None if use else Severity.WARNING,
    )


def _fixes(ctx: Context, argument: Site, count: int) -> list[Fix]:
    function = symbols.only_definition(ctx.trace.files, "def", argument.callee)
    callee = syntax.callee_of(argument)
    if function is None or callee is None:
        return []
    inner = syntax.functions_in(function)
    if len(inner) == 1 and not syntax.returned_values(function):
        ((name, hook),) = inner.items()
        edit = InsertStatement(syntax.block_of(hook)[-1], f"return {name}", after=True)
        return [Fix(f"Return `{name}` from `{argument.callee}`", (edit,))]
    if inner or not syntax.accepts(function, count):
        return []
    return [Fix(f"Pass `{callee.brief}` itself", (Replace(argument, "{0}", (callee,)),))]
