from __future__ import annotations

from torchpit.query import assumptions, events, order, symbols, syntax, training, values
from torchpit.rulekit import (
    Context,
    Fix,
    InsertStatement,
    MoveStatement,
    Note,
    Rule,
    Severity,
    note,
)

rule = Rule("clip-misplaced", severity=Severity.WARNING)

Clip = events.Clip
ScalerCall = events.ScalerCall


@rule.on(Clip)
def in_source(clip: Clip, ctx: Context) -> None:
    trace, own_pass = ctx.trace, order.innermost_pass(clip)
    last = next(order.earlier(trace, events.Backward, clip), None)
    following = next(order.later(trace, events.Backward, clip), None)
    steps = (s for s in order.later(trace, events.Step, clip) if _may_apply(ctx, s, clip))
    step = next(steps, None)
    is_applied = step is not None and (following is None or step.at.time < following.at.time)
    if last is not None and step is not None and is_applied:
        _check_scale(ctx, last, clip, step)
    if is_applied or not syntax.is_statement(clip.site):  # its result is the norm, for a log
        return
    if last is not None and order.is_in_pass(last, own_pass):
        for early in trace.between(events.Step, last, clip):
            if _applies(ctx, early, clip) and assumptions.implies(clip.at.guard, early.at.guard):
                problem = f"after `{early.site.brief}` has applied them"
                _report(ctx, clip, early, problem, note(early.site, "they are applied here"))
    elif following and step and order.is_in_pass(step, own_pass) and _applies(ctx, step, clip):
        problem = f"before `{following.site.brief}` computes them"
        _report(ctx, clip, step, problem, note(following.site, "they are computed here"))


def _may_apply(ctx: Context, step: events.Step, clip: Clip) -> bool:
    return not clip.is_complete or training.may_concern(step, values.NONE, clip.parameters)


def _applies(ctx: Context, step: events.Step, clip: Clip) -> bool:
    weights = training.known_parameters(ctx.trace, step)
    if weights:
        return not weights.isdisjoint(clip.parameters)
    zeros = ctx.trace.with_same_run(events.ZeroGrad, step)
    return {zero.owner for zero in zeros} == {step.optimizer}  # the only optimizer in sight


def _report(ctx: Context, clip: Clip, step: events.Step, problem: str, cause: Note) -> None:
    trace = ctx.trace
    backward = next(order.earlier(trace, events.Backward, step), None)
    if backward is None or trace.between(Clip, backward, step):
        return
    unseen = trace.between(events.Unseen, *sorted([clip, step], key=lambda e: e.at.time))
    if any(event.is_hole for event in unseen):
        return
    pair, fixes = order.siblings(clip, step), []
    scaled = {e.method for e in trace.between(ScalerCall, backward, step)}
    if pair and syntax.holds_only(pair[0], clip.site) and scaled != {"step"}:
        if not order.leads_to(pair[1], [backward]):
            fixes = [Fix("Move it to just before the step", (MoveStatement(*pair),))]
    message = f"the gradients are clipped {problem}, so the clipping has no effect"
    ctx.report(clip.site, message, because=[cause], fixes=fixes)


def _is_limit_scaled(clip: Clip) -> bool:
    """Its value is not known, and it is a product or comes from the scaler."""
    limit = syntax.argument_of(clip.site, "max_norm", 1) or syntax.argument_of(
        clip.site, "clip_value"
    )
    given = [
        s for s, value in clip.call.written if s == limit and not isinstance(value, values.Const)
    ]
    code = symbols.code_behind(given)
    is_product = any(syntax.factors_of(one)[1:] for one in code)
    return is_product or bool(symbols.attributes(code, "get_scale", "_get_scale_async", "_scale"))


def _check_scale(ctx: Context, backward: events.Backward, clip: Clip, step: events.Step) -> None:
    trace = ctx.trace
    scale = training.scaling_of(trace, backward)
    if scale is None or _is_limit_scaled(clip) or not _applies(ctx, step, clip):
        return  # the limit may be scaled to match
    scaler = scale.scaler

    def unscales(call: ScalerCall) -> bool:
        return call.method == "unscale_"

    if not order.never(trace, ScalerCall, unscales, about=[scaler], after=backward, before=clip):
        return
    calls = [c for c in trace.between(ScalerCall, clip, step) if c.argument is step.optimizer]
    if not calls or not training.are_gradients_left_alone(trace, [], backward, clip):
        return
    first, fixes = calls[0], []
    pair = order.siblings(clip, first)
    if pair and unscales(first) and syntax.holds_only(pair[0], clip.site):
        if pair[1] == syntax.statement_of(first.site):
            fixes = [Fix("Move it after `unscale_`", (MoveStatement(*pair, after=True),))]
    elif pair and first.call.scope is clip.call.scope and len(first.call.written) == 2:
        code = "{}.unscale_({})".format(*(site.text for site, _ in first.call.written))
        is_once = trace.between(Clip, backward, step) == [clip] and syntax.is_plain(pair[1])
        if is_once and assumptions.implies(clip.at.guard, first.at.guard):
            fixes = [Fix(f"Call `{code}` first", (InsertStatement(clip.site, code),))]
    doubt = "" if scale.is_enabled else " when the scaler is enabled"
    ctx.report(
        clip.site,
        f"the gradients are still multiplied by the loss scale here{doubt}, so they are clipped "
        "to far less than this limit",
        because=[note(scale.site, "they are scaled here"), note(first.site, "and unscaled here")],
        fixes=fixes,
    )
