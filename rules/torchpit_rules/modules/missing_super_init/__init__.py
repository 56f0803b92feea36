from __future__ import annotations

import re

from torchpit.query import (
    Call,
    Site,
    assumptions,
    events,
    faults,
    modules,
    symbols,
    syntax,
    values,
    variables,
)
from torchpit.rulekit import (
    Context,
    Evidence,
    Fix,
    InsertStatement,
    MoveStatement,
    Replace,
    Rule,
    Severity,
    note,
)

rule = Rule("missing-super-init", severity=Severity.ERROR)

_NEVER_RAN = assumptions.guess("no code out of sight calls the base class's constructor")
_BASE_CALL = re.compile(r"(super\((\w+, *\w+)?\)|(?!super\b)[\w.]+)\.__init__\(")
_BOTCHED_CALL = re.compile(r"super(\(\w+\))?\.__init__\(\)|super\([\w, ]*\)\.__init__")


@rule.on(faults.AssignedBeforeInit)
def in_source(fault: faults.AssignedBeforeInit, ctx: Context) -> None:
    constructor = syntax.function_of(fault.site)
    body = syntax.body_of(constructor) if constructor else []
    late = next((s for s in body if _BASE_CALL.match(s.code) and s.line > fault.site.line), None)
    ctx.assume(
        _NEVER_RAN, when=late is None and _may_have_run_unseen(fault, fault.call.parent, ctx)
    )
    message = f"`{fault.name}` is assigned before `super().__init__()` has run"
    because = [note(late, "it runs only here")] if late else []
    fixes = []
    if constructor and symbols.name_of(constructor) == "__init__":
        fixes = _move(late, body, fault.site) if late else _add(constructor, body, fault.module)
    ctx.report(fault.site, message, because=because, fixes=fixes)


@rule.on(events.ModuleCall)
def when_called(call: events.ModuleCall, ctx: Context) -> None:
    """A module with no layers of its own gets through its constructor."""
    module = call.module
    if module.cls.site is None or call.is_training is not None or call.is_direct:
        return
    built, constructor = (
        modules.building_of(ctx.trace, module),
        modules.methods_of(module).get("__init__"),
    )
    if (
        built is None
        or constructor is None
        or "training" in built.attributes
        or not built.is_closed
    ):
        return
    if symbols.calls(constructor, "__init__"):
        return
    ctx.assume(_NEVER_RAN, when=_may_have_run_unseen(built, built.call, ctx))
    ctx.report(
        syntax.name_span(constructor) or constructor,
        f"`{module.cls.name}` never calls `super().__init__()`, so it cannot be called",
        because=[note(call.site, "it is called here")],
        fixes=_add(constructor, syntax.body_of(constructor), module),
    )


def _may_have_run_unseen(before: events.Event, building: Call | None, ctx: Context) -> bool:
    """`super()` reaches the module without naming it."""
    return any(
        unseen.at.time < before.at.time
        and (unseen.is_hole or re.search(r"\bsuper\b(?!\(\w+\)\.)", unseen.site.code))
        and (building is None or building.site in unseen.stack or building in unseen.call.stack())
        for unseen in ctx.trace.with_same_run(events.Unseen, before)
    )


def _move(late: Site, body: list[Site], assignment: Site) -> list[Fix]:
    passed = [s for s in body[: body.index(late)] if s.span.end >= assignment.span.end]
    assigned = {name for s in passed for name in variables.names_bound(s)}
    if (
        not passed
        or assigned & variables.names_read(late)
        or any(map(syntax.is_own_attribute, symbols.attributes(late)))
    ):
        return []
    return [Fix("Call the base constructor first", (MoveStatement(late, passed[0]),))]


def _add(constructor: Site, body: list[Site], module: values.Instance) -> list[Fix]:
    classes, owner = list(module.cls.mro), syntax.class_of(constructor)
    while classes and (owner is None or classes[0].site != owner):
        classes.pop(0)
    base = module.cls.find("__init__", classes[0]) if classes else None
    if isinstance(base, values.Function):
        needs_arguments = not syntax.accepts(base.site, 0)
    else:
        needs_arguments = any(
            c.site is None and c.name not in ("Module", "object") for c in classes
        )
    if base is None or needs_arguments or any(_BASE_CALL.match(s.code) for s in body):
        return []
    botched = next((s for s in body if _BOTCHED_CALL.fullmatch(s.code)), None)
    call = "super().__init__()"
    edit = Replace(botched, call) if botched else InsertStatement(body[0], call)
    return [Fix(f"Call `{call}` first", (edit,))]


@rule.on_crash(
    r"cannot assign \w+ before Module\.__init__\(\) call", confirms=faults.AssignedBeforeInit
)
def assigned_early(crash: Evidence, ctx: Context) -> None:
    ctx.report(crash.span, "this is assigned before `super().__init__()` has run")


@rule.on_crash(r"has no attribute '_(modules|parameters|buffers|\w+_hooks)'")
def used_without_init(crash: Evidence, ctx: Context) -> None:
    named = re.search(r"'(\w+)' object has no attribute '(\w+)'", crash.message)
    if named is None or crash.library_functions[-1:] != ["__getattr__"]:
        return
    for call in ctx.trace.events(events.ModuleCall):
        if call.module.cls.name == named[1] and not ctx.drafts:
            when_called(call, ctx)
    if ctx.drafts:
        return
    message = f"`{named[1]}` has no `{named[2]}`: its `__init__` must call `super().__init__()`"
    if named[2] not in ("_modules", "_parameters", "_buffers", "_backward_hooks", "_forward_hooks"):
        message += ", or else it was pickled whole by an older PyTorch"
    ctx.report(crash.span, message)
