from __future__ import annotations

from torchpit.query import assumptions, events, faults, symbols, syntax, values
from torchpit.rulekit import Context, Evidence, Fix, RenameFunction, Rule, Severity, note
from torchpit_rules.modules.rebuilt import built_in_forward
from torchpit_rules.modules.typos import misspelt_constructor
from torchpit_rules.modules.unregistered import (
    Unregistered,
    in_containers,
    plain_tensors,
)

rule = Rule("unregistered-parameter", severity=Severity.WARNING)

_EMPTY = "the optimizer gets an empty parameter list"
_MODULE_METHODS = ("add_module", "apply", "children", "modules", "named_parameters", "parameters")


@rule.on(events.ModuleBuilt)
def when_built(built: events.ModuleBuilt, ctx: Context) -> None:
    for found in (*in_containers(built, ctx), *plain_tensors(built, ctx, is_needed=False)):
        ctx.report(found.place, found.message, fixes=found.fixes)


@rule.on(events.ModuleCall)
def when_called(call: events.ModuleCall, ctx: Context) -> None:
    if (found := built_in_forward(call, ctx)) is not None:
        ctx.report(found.place, found.message, fixes=found.fixes)


@rule.on(events.Unseen)
def when_used_as_a_module(call: events.Unseen, ctx: Context) -> None:
    receiver = call.site.receiver
    if call.name in _MODULE_METHODS and receiver is not None and call.call.written:
        owner = call.call.written[0][1]
        if isinstance(owner, values.List) and owner is call.reached[-1]:
            message = f"`{receiver.brief}` is a plain list, which has no `{call.name}()`"
            ctx.report(call.site, f"{message}: use `nn.ModuleList`", severity=Severity.ERROR)


@rule.on(faults.NoParameters)
def when_optimized(fault: faults.NoParameters, ctx: Context) -> None:
    modules = ctx.trace.with_same_run(events.ModuleBuilt, fault)
    empty = [built for built in modules if built.at.time < fault.at.time and not built.parameters]
    because = [note(fault.site, _EMPTY)]
    if empty and (constructor := misspelt_constructor(empty[-1].module)) is not None:
        # The first use of a missing layer tells the same story.
        is_told = ctx.trace.events(events.AttributeNotFound)
        ctx.assume(assumptions.NOT_REPORTED_ELSEWHERE, when=is_told)
        ctx.report(
            syntax.name_span(constructor) or constructor,
            f"`{symbols.name_of(constructor)}` is not `__init__`, so no layer is built",
            because=because,
            fixes=[Fix("Rename it to `__init__`", (RenameFunction(constructor, "__init__"),))],
            severity=Severity.ERROR,
        )
    elif causes := _causes(empty, fault, ctx):
        place, message, fixes = causes[0]
        # Registering only some would end the error and leave the others untrained.
        edits = tuple(edit for cause in causes for fix in cause.fixes for edit in fix.edits)
        fixes = [Fix(fixes[0].title, edits)] if all(cause.fixes for cause in causes) else []
        ctx.report(place, message, because=because, fixes=fixes, severity=Severity.ERROR)
    else:
        is_optional = fault.at.guard or fault.has_unseen_caller
        ctx.assume(assumptions.guess("some run has no parameters here"), when=is_optional)
        ctx.report(fault.site, _EMPTY, severity=Severity.ERROR)


def _causes(
    empty: list[events.ModuleBuilt], fault: faults.NoParameters, ctx: Context
) -> list[Unregistered]:
    """What the modules without parameters were meant to hold."""
    causes = [
        found
        for built in reversed(empty)
        for found in (*in_containers(built, ctx), *plain_tensors(built, ctx, is_needed=True))
    ]
    calls = ctx.trace.with_same_run(events.ModuleCall, fault) if empty else ()
    return [*causes, *filter(None, (built_in_forward(call, ctx) for call in calls))]


@rule.on_crash(r"optimizer got an empty parameter list", confirms=faults.NoParameters)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    ctx.report(
        crash.span,
        f"{_EMPTY}: the layers are in a plain list or dict, are all frozen and filtered out, or "
        "`parameters()` was already consumed",
    )
