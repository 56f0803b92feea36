from __future__ import annotations

from torchpit.query import Site, Value, assumptions, events, modules, syntax, values
from torchpit.rulekit import Context, Fix, Replace, Rule, Severity, note, spelling_of
from torchpit_rules.checkpoints import contents

rule = Rule("best-weights-not-copied", severity=Severity.WARNING)


@rule.on(events.StateLoad)
def on_restore(load: events.StateLoad, ctx: Context) -> None:
    _check(ctx, load, load.state, "so this restores the latest weights")


@rule.on(events.Save)
def on_save(save: events.Save, ctx: Context) -> None:
    _check(ctx, save, save.saved, "so this saves the latest weights")


def _check(ctx: Context, use: events.Event, given: Value, effect: str) -> None:
    held = [values.module_state(part) for part in contents.parts_of(given, is_sure=False)]
    live = {state.taken_by for state in held if state and state.is_live}
    for taken in ctx.trace.with_same_run(events.StateTaken, use) if live else ():
        if taken.call not in live or not _is_meant_as_snapshot(taken, use):
            continue
        steps = ctx.trace.between(events.Step, taken, use)
        step = next((step for step in steps if _trains(step, taken.owner)), None)
        if step is not None:
            ctx.report(
                taken.site,
                f"`{taken.site.brief}` is no copy: it follows the weights as training goes on",
                because=[note(step.site, "this changes them"), note(use.site, effect)],
                fixes=[_copy(taken.site)],
            )
            return


def _is_meant_as_snapshot(taken: events.StateTaken, use: events.Event) -> bool:
    """A state that is taken once and handed on may be meant to stay live."""
    model = taken.site.receiver
    if model is not None and model.callee is not None:  # moving back to the GPU unlinks `cpu()`
        return False
    is_picked = bool(taken.at.passes) and not assumptions.implies(use.at.guard, taken.at.guard)
    return is_picked or (isinstance(use, events.StateLoad) and use.owner is taken.owner)


def _trains(step: events.Step, model: Value) -> bool:
    if not isinstance(model, values.Instance) or step.parameters is None:
        return False
    storages = {facts.storage for facts in modules.state_of(model)}
    return any(parameter.facts.storage in storages for parameter in step.parameters)


def _copy(site: Site) -> Fix:
    deepcopy, outer = spelling_of("copy.deepcopy", site), list(syntax.ancestors(site))
    is_shallow = len(outer) > 1 and outer[1].callee == "copy" and outer[1].receiver == site
    edit = Replace(outer[1] if is_shallow else site, f"{deepcopy.code}({{0}})", (site,))
    return Fix("Take a `copy.deepcopy` of it", (*deepcopy.imports, edit))
