from __future__ import annotations

from torchpit.query import events, symbols, syntax, values
from torchpit.rulekit import Context, Fix, Replace, Rule, Severity

rule = Rule("requires-grad-typo", severity=Severity.WARNING)


@rule.on(events.FlagIgnored)
def in_source(ignored: events.FlagIgnored, ctx: Context) -> None:
    owner, sides = syntax.owner_of(ignored.site), syntax.sides_of(syntax.statement_of(ignored.site))
    is_module = isinstance(ignored.owner, values.Instance)
    # A module may keep a flag of its own under any name.
    if owner is None or sides is None or (is_module and syntax.is_receiver(owner)):
        return
    wanted = bool(ignored.flag.value) if isinstance(ignored.flag, values.Const) else None
    missed = {t for t, flag in ignored.tensors.items() if wanted is None or flag != wanted}
    if is_module:
        missed -= {
            event.tensor
            for event in ctx.trace.events(events.RequiresGradSet)
            if event.at.time > ignored.at.time and wanted in (event.flag, None)
        }
        is_doubtful = any(ignored.tensors[tensor] is None for tensor in missed) and wanted
        if is_doubtful or _has_own_flag(ignored):
            return
    if not missed:
        return
    effect = {False: "freezes nothing", True: "turns no gradient on", None: "has no effect"}[wanted]
    if is_module:
        message = f"`{owner.brief}` is a module and has no `{ignored.name}` flag, so this {effect}"
        edit = Replace(syntax.statement_of(owner), "{0}.requires_grad_({1})", (owner, sides[1]))
        fix = Fix("Call `requires_grad_()`", (edit,))
    else:
        message = f"torch reads `requires_grad`, not `{ignored.name}`, so this {effect}"
        fix = Fix(
            "Spell it `requires_grad`", (Replace(ignored.site, "{0}.requires_grad", (owner,)),)
        )
    ctx.report(ignored.site, message, fixes=[fix])


def _has_own_flag(ignored: events.FlagIgnored) -> bool:
    classes = ignored.owner.cls.mro if isinstance(ignored.owner, values.Instance) else ()
    code = [cls.site for cls in classes if cls.site is not None]
    is_attribute = any(map(syntax.is_own_attribute, symbols.attributes(code, ignored.name)))
    return is_attribute or bool(symbols.definitions(code, ignored.name))
