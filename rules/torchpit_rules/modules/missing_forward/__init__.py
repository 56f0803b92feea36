from __future__ import annotations

import re

from torchpit.query import Site, assumptions, events, faults, modules, symbols, syntax, values
from torchpit.rulekit import (
    Context,
    Evidence,
    Fix,
    MoveStatement,
    RenameFunction,
    Replace,
    Rule,
    Severity,
    note,
    spelling_of,
)
from torchpit_rules.modules.typos import nearest

rule = Rule("missing-forward", severity=Severity.ERROR)

_CONTAINERS = ("ModuleList", "ModuleDict", "ParameterList", "ParameterDict")


@rule.on(faults.ForwardMissing)
def when_called(fault: faults.ForwardMissing, ctx: Context) -> None:
    module = fault.module
    made = module.made_by.site if module.made_by else None
    if module.cls.site is None:
        is_placeholder = module.cls.name == "Module" and fault.has_unseen_caller
        ctx.assume(assumptions.guess("no subclass replaces it"), when=is_placeholder)
        message = f"a `{module.cls.name}` only holds its members and cannot be called"
        because = [note(made, "it is made here")] if made else []
        ctx.report(fault.site, message, because=because, fixes=_as_sequential(fault, made))
    elif not _report_slip(module, ctx, fault.site):
        message = f"`{module.cls.name}` is called, but has no `forward` method"
        defined = syntax.name_span(module.cls.site) or module.cls.site
        ctx.report(fault.site, message, because=[note(defined, "the class is defined here")])


@rule.on(events.ModuleBuilt)
def when_built(built: events.ModuleBuilt, ctx: Context) -> None:
    """The file that defines a model seldom calls it."""
    cls = built.module.cls
    is_plain = all(c.site or c.name in ("Module", "object") for c in cls.mro)
    if is_plain and built.is_closed and "forward" not in built.attributes:
        if not any(c.defines(name) for c in cls.mro if c.site for name in ("forward", "__call__")):
            _report_slip(built.module, ctx, None)


def _report_slip(module: values.Instance, ctx: Context, call: Site | None) -> bool:
    found = _misplaced(module) or _misspelt(module, ctx)
    if found is not None:
        function, problem, fix = found
        ctx.report(
            syntax.name_span(function) or function,
            f"{problem}, so `{module.cls.name}` has no `forward` and raises when it is called",
            because=[note(call, "it is called here")] if call else [],
            fixes=[fix],
            severity=None if call else Severity.WARNING,
        )
    return found is not None


def _misplaced(module: values.Instance) -> tuple[Site, str, Fix] | None:
    cls = module.cls.site
    assert cls is not None
    siblings, methods = syntax.block_of(cls), syntax.body_of(cls)
    nested = [
        f for method in methods if syntax.receiver_name(method) for f in syntax.body_of(method)
    ]
    for function in (*nested, *siblings[siblings.index(cls) + 1 :][:1]):
        is_method = syntax.receiver_name(function) and len(syntax.parameters_of(function)) > 1
        if is_method and symbols.name_of(function) == "forward" and methods:
            outer = syntax.function_of(function) if function in nested else None
            if outer is not None and outer not in methods:
                continue
            if symbols.variables(outer or function.file, "forward"):
                continue  # it is handed on or bound by hand
            where = f"inside `{symbols.name_of(outer)}`" if outer else "outside the class"
            move = MoveStatement(function, outer or methods[-1], after=True)
            return function, f"`forward` is defined {where}", Fix("Make it a method", (move,))
    return None


def _misspelt(module: values.Instance, ctx: Context) -> tuple[Site, str, Fix] | None:
    methods = modules.methods_of(module)
    candidates = (name for name in methods if name == "Forward" or "forward" not in name.lower())
    for name in nearest("forward", [*candidates, *{"forwards", "__forward__"} & {*methods}], 0.7):
        is_close = name[0] in "fF_" and not name.startswith("format")
        if is_close and not symbols.members(ctx.trace.files, name):
            fix = Fix("Rename it to `forward`", (RenameFunction(methods[name], "forward"),))
            return methods[name], f"`{name}` looks misspelt", fix
    return None


def _as_sequential(fault: faults.ForwardMissing, made: Site | None) -> list[Fix]:
    layers = syntax.positional_arguments(made) if made else None
    if made is None or made.callee != "ModuleList" or layers is None or len(fault.call.args) != 2:
        return []
    if not layers and not made.text.endswith("()"):
        return []
    name = spelling_of("torch.nn.Sequential", made)
    edit = Replace(made, f"{name.code}({'*{0}' if layers else ''})", tuple(layers))
    return [Fix("Chain the layers with `Sequential`", (edit, *name.imports))]


@rule.on_crash(
    r"is missing the required .forward. function|_forward_unimplemented\(\)",
    confirms=faults.ForwardMissing,
)
def in_traceback(crash: Evidence, ctx: Context) -> None:
    named = re.search(r"Module \[(\w+)\]", crash.message)
    if named and named[1] in _CONTAINERS:
        ctx.report(crash.span, f"a `{named[1]}` only holds its members and cannot be called")
    else:
        subject = f"`{named[1]}`" if named else "the module that is called here"
        ctx.report(crash.span, f"{subject} has no `forward`: check its spelling and indentation")


@rule.on_crash(r"^NotImplementedError:$")
def in_old_traceback(crash: Evidence, ctx: Context) -> None:
    """Before 1.12 the error had no text."""
    last = crash.crash.frames[-1] if crash.crash.frames else None
    if last and not last.is_user_code:
        if last.path.endswith("module.py") and "forward" in last.function:
            for fault in ctx.at_crash(faults.ForwardMissing):
                when_called(fault, ctx)
            if not ctx.drafts:
                in_traceback(crash, ctx)
