"""Which modules are the models of a file: those that it builds or defines, and none holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchpit.assists.summary import Layer, appearance, summary_of
from torchpit.domain.module_events import ModuleBuilt
from torchpit.domain.objects import Instance
from torchpit.domain.training_events import Wrap
from torchpit.library.nn.tree import CHILDREN, is_module, modules_in
from torchpit.source.files import Site, SourceFile
from torchpit.trace.members import module_running
from torchpit.trace.observed import is_assignment
from torchpit.trace.timeline import Trace


class Model(NamedTuple):
    site: Site  # the name to which the file assigns it, or else its class
    summary: Layer


class _Candidate(NamedTuple):
    trace: Trace
    module: Instance
    site: Site
    is_guess: bool  # only a function that nothing calls builds it


def models_in(file: SourceFile, traces: Sequence[Trace]) -> list[Model]:
    models: dict[object, Model] = {}
    for trace, module, site, _ in _roots(file, traces):
        is_class = site == module.cls.site
        summary = summary_of(trace, module)._replace(name=None if is_class else site.text)
        key = site if is_class else (site, appearance(summary))
        is_better = key not in models or (summary.inputs and not models[key].summary.inputs)
        if is_better and (summary.layers or summary.parameters):
            models[key] = Model(site, summary)
    return sorted(models.values(), key=lambda model: model.site.span)


def _roots(file: SourceFile, traces: Sequence[Trace]) -> Iterator[_Candidate]:
    candidates = [found for trace in traces for found in _candidates(file, trace)]
    owners = [candidate.module for candidate in candidates]
    held = {layer for owner in owners for layer in modules_in(owner) if layer is not owner}
    # Each trace has its own objects for the classes, so their sites stand for them.
    parts = {layer.cls.site for layer in held} - {None}
    real = {found.module.cls.site for found in candidates if not found.is_guess}
    for found in candidates:
        cls = found.module.cls.site
        # What a function builds when nothing calls it is a model only for want of others.
        is_spare = found.is_guess and (cls in real or cls in parts)
        if found.module not in held and not is_spare and not (found.site == cls and cls in parts):
            yield found


def _candidates(file: SourceFile, trace: Trace) -> Iterator[_Candidate]:
    built = {event.module: event for event in trace.events(ModuleBuilt)}
    seen = {event.wrapper for event in trace.events(Wrap)}
    named: set[Instance] = set()
    for site, observations in trace.run.observations.by_site.items():
        for entry, _, module in observations if site.file is file and is_assignment(site) else ():
            if isinstance(module, Instance) and module not in seen:
                seen.add(module)
                is_part = module.made_by is not None and module_running(module.made_by)
                if (module in built or _is_library_model(module)) and not is_part:
                    named.add(module)
                    yield _Candidate(trace, module, site, entry.function is not None)
    for module, event in built.items():
        if module not in named and module.cls.site is not None and module.cls.site.file is file:
            yield _Candidate(trace, module, module.cls.site, event.at.entry.function is not None)


def _is_library_model(module: Instance) -> bool:
    if not is_module(module) or module.cls.site is not None:
        return False
    return CHILDREN in module.slots or len(modules_in(module)) > 1
