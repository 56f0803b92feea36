from __future__ import annotations

import re

from torchpit.rulekit import (
    Context,
    Rule,
    Severity,
    members,
    module_events,
    objects,
    outline,
    replicas,
    training_events,
)

rule = Rule("unused-layer", severity=Severity.INFO)

_USES_WITHOUT_NAMES = re.compile(r"children\(|\._modules|getattr\(|get_submodule|__dict__|vars\(")


@rule.on(module_events.ModuleBuilt)
def in_source(built: module_events.ModuleBuilt, ctx: Context) -> None:
    trace, cls = ctx.trace, built.module.cls
    classes = [c.site for c in cls.mro if c.site is not None]
    is_plain = all(c.site or c.name in ("Module", "object") for c in cls.mro)
    if not is_plain or not built.is_closed or "forward" not in members.methods_of(built.module):
        return
    if replicas.distributed_wraps(trace):  # there it is an error, with a rule of its own
        return
    if any(_USES_WITHOUT_NAMES.search(c.text) or c.file.parsed.problems for c in classes):
        return
    for name, layer in built.attributes.items():
        if not isinstance(layer, objects.Instance) or not name.isidentifier():
            continue
        if any(re.search(rf"\.{name}\b(?!\s*=[^=])", c.text) for c in classes):
            continue
        mentions = list(outline.mentions_of(name, trace.run.files_read))
        own = [
            site
            for site in mentions
            if any(c.file is site.file and c.includes_line(site.line) for c in classes)
        ]
        if not own or not members.weights_of(layer) or built.layers.get(layer) != name:
            continue
        if any(not outline.is_assigned(site) and site.text != f"self.{name}" for site in mentions):
            continue
        if _is_used_otherwise(layer, built, ctx) or _has_subclass(cls.name, ctx):
            continue
        message = f"`{name}` has parameters, but no method of `{cls.name}` uses it"
        ctx.report(own[0], message)


def _is_used_otherwise(
    layer: objects.Instance, built: module_events.ModuleBuilt, ctx: Context
) -> bool:
    calls = ctx.trace.events(training_events.ModuleCall)
    is_shared = sum(value is layer for value in built.attributes.values()) > 1
    return (
        is_shared
        or not members.is_made_within(layer, built.site)
        or any(c.module is layer for c in calls)
    )


def _has_subclass(name: str, ctx: Context) -> bool:
    return any(re.search(rf"class \w+\(.*\b{name}\b", f.text) for f in ctx.trace.run.files_read)
