"""The loss was computed while grad mode was off."""

from __future__ import annotations

from torchpit.query import Call, Site, events, order, symbols, syntax, values
from torchpit.rulekit import (
    Context,
    DeleteStatement,
    Edit,
    Fix,
    InsertStatement,
    RemoveContext,
    Replace,
    WrapInBlock,
    note,
    spelling_of,
)


def report(
    ctx: Context,
    switch: events.SwitchMade,
    failing: events.Event,
    first_op: Call,
    *,
    is_only_cut: bool,
) -> None:
    site = switch.site
    if order.is_by_trainer(ctx.trace, switch):
        more = ", and pass `inference_mode=False` to it" if switch.name == "inference_mode" else ""
        ctx.report(
            failing.site,
            f"the trainer evaluates with gradients off, so `{failing.site.brief}` has nothing to "
            f"differentiate: turn them on with `torch.enable_grad()`{more}",
            because=[note(site, "it runs this hook here")],
            fixes=_enable_inside(switch, failing, first_op) if is_only_cut else [],
        )
        return
    if syntax.is_statement(site):
        extent, fixes = "from here on", confine(site, failing)
    else:
        is_decorator = syntax.is_decorator(site)
        extent = "in this function" if is_decorator else "in this block"
        fixes = _enable_inside(switch, failing, first_op) or _remove(ctx, switch)
    because = [note(first_op.site, "so this records no graph"), note(failing.site, "fails here")]
    ctx.report(
        site,
        f"`{site.brief}` turns gradients off {extent}, so `{failing.site.brief}` has nothing to "
        "differentiate",
        because=because[first_op.site == failing.site :],
        fixes=fixes if is_only_cut else [],
    )


def left_off(ctx: Context) -> events.SwitchMade | None:
    """The program's only `set_grad_enabled(False)` statement, if nothing can undo it."""
    made = ctx.trace.events(events.SwitchMade)
    lasting = [s for s in made if s.call.args == (values.FALSE,) and syntax.is_statement(s.site)]
    if not lasting:
        return None
    mentions = symbols.external(ctx.trace.files, "set_grad_enabled", "enable_grad")
    scopes = {syntax.statement_of(switch.site) for switch in made if switch not in lasting}
    is_undone = any(syntax.is_within(site, scope) for site in lasting[0].stack for scope in scopes)
    return lasting[0] if len(mentions) == 1 and not is_undone else None


def confine(site: Site, failing: events.Event) -> list[Fix]:
    """For `set_grad_enabled(False)` as a statement."""
    block = syntax.block_of(site)
    rest = block[block.index(syntax.statement_of(site)) + 1 :]
    training = [s for s in rest if any(syntax.is_within(outer, s) for outer in failing.stack)]
    if training:
        if training[0] == rest[0]:
            return [Fix("Remove the switch", (DeleteStatement(site),))]
        switch = spelling_of("torch.set_grad_enabled", training[0])
        edit = InsertStatement(training[0], f"{switch.code}(True)")
        return [Fix("Turn gradients on again before training", (edit, *switch.imports))]
    if not rest:
        return []
    wrap = WrapInBlock(rest[0], f"with {site.text}:", rest[-1])
    return [Fix("Turn gradients off for this block only", (DeleteStatement(site), wrap))]


def _enable_inside(switch: events.SwitchMade, failing: events.Event, first_op: Call) -> list[Fix]:
    """For a helper that needs gradients of its own, as an attack does during a test."""
    block = syntax.statement_of(switch.site)
    if not any(syntax.is_within(site, block) for site in failing.stack):
        return []
    computing = {syntax.function_of(call.site) for call in first_op.stack()}
    for site in failing.stack:
        function = syntax.function_of(site)
        if syntax.is_within(site, block) or function is None:
            break
        if function in computing and syntax.is_plain_function(function):
            enable = spelling_of("torch.enable_grad", function)
            edits: list[Edit] = [*enable.imports, InsertStatement(function, f"@{enable.code}()")]
            if switch.name == "inference_mode":  # nothing turns gradients on inside it
                off = spelling_of("torch.no_grad", switch.site)
                edits += [*off.imports, Replace(switch.site, f"{off.code}()")]
            name = syntax.function_name(site)
            return [Fix(f"Turn gradients on inside `{name}`", tuple(edits))]
    return []


def _follows_detach(conversion: Site) -> bool:
    before = conversion.receiver
    before = before.receiver if before and before.callee == "cpu" else before
    return before is not None and before.callee == "detach"


def _remove(ctx: Context, switch: events.SwitchMade) -> list[Fix]:
    """Unless something else in there works only without gradients."""
    block = syntax.statement_of(switch.site)
    writes_weights = any(
        write.op != "step"
        and (write.tensor.base or write.tensor).facts.is_leaf
        and write.tensor.facts.requires_grad
        and any(syntax.is_within(site, block) for site in write.stack)
        for write in ctx.trace.events(events.Write)
    )
    if symbols.attributes(block, "grad") and not symbols.calls(block, "backward"):
        return []  # an update by hand
    files = ctx.trace.files
    is_shared = symbols.serves_several(switch.site, files)
    conversions = symbols.calls(files if is_shared else block, "numpy")
    if writes_weights or not all(map(_follows_detach, conversions)):
        return []
    return [Fix(f"Remove `{switch.site.brief}`", (RemoveContext(switch.site),))]
