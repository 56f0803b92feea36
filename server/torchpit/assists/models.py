"""Which modules are the models of a file: those that it builds or defines, and none holds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torchpit.assists.scene import Scene
from torchpit.assists.summary import Layer, appearance, summary_of
from torchpit.facts.events.modules import ModuleBuilt, Wrap
from torchpit.facts.objects import Instance
from torchpit.models.torch.nn.tree import CHILDREN, is_module, modules_in
from torchpit.models.torch.nn.wrappers import COMPILED, DATA_PARALLEL, DISTRIBUTED
from torchpit.query.modules import module_running
from torchpit.query.syntax import is_assigned, sides_of, statement_of
from torchpit.query.trace import Trace
from torchpit.query.variables import held_at
from torchpit.source.files import Site, SourceFile

_MOST_COMPARED = 8


class Model(NamedTuple):
    site: Site  # the name to which the file assigns it, or else its class
    summary: Layer


class _Candidate(NamedTuple):
    trace: Trace
    module: Instance
    site: Site
    is_guess: bool  # only a function that nothing calls builds it


def models_in(scene: Scene) -> list[Model]:
    by_site: dict[Site, list[_Candidate]] = {}
    for root in _roots(scene):
        by_site.setdefault(root.site, []).append(root)
    models = [
        Model(site, summary._replace(name=None if site == own[0].module.cls.site else site.text))
        for site, own in sorted(by_site.items(), key=lambda item: item[0].span)
        for summary in _summaries(own)[: 1 if site == own[0].module.cls.site else None]
    ]
    return [model for model in models if model.summary.layers or model.summary.parameters]


def class_summary(scene: Scene, definition: Site) -> Layer | None:
    """Of the first instance whose input is known, or else of the first."""
    found = [
        _Candidate(trace, built.module, definition, built.at.entry.function is not None)
        for trace in scene.traces
        for built in trace.events(ModuleBuilt)
        if built.module.cls.site == definition
    ]
    return next(iter(_summaries(found)), None)


def summary_held_by(scene: Scene, name: Site) -> Layer | None:
    """None unless the name stands for one model."""
    found = [
        _Candidate(trace, _unwrapped(trace, module), name, entry.function is not None)
        for trace in scene.traces
        for entry, _, module in held_at(trace, name)
        if isinstance(module, Instance) and is_module(module)
    ]
    summaries = _summaries(dict.fromkeys(found))
    is_one = len({(summary.kind, summary.parameters) for summary in summaries}) == 1
    return summaries[0] if is_one else None


def _summaries(candidates: Iterable[_Candidate]) -> list[Layer]:
    """The different ones. What a script builds takes the place of guesses."""
    listed = list(candidates)
    real = [found for found in listed if not found.is_guess] or listed
    summaries = [summary_of(trace, module) for trace, module, _, _ in real[:_MOST_COMPARED]]
    first: dict[object, Layer] = {}
    for summary in sorted(summaries, key=lambda summary: not summary.inputs):
        first.setdefault(appearance(summary), summary)
    return list(first.values())


def _unwrapped(trace: Trace, module: Instance) -> Instance:
    for wrap in reversed(trace.events(Wrap)):
        if wrap.wrapper is module and isinstance(wrap.module, Instance):
            module = wrap.module
    return module


def _roots(scene: Scene) -> Iterator[_Candidate]:
    candidates = [found for trace in scene.traces for found in _candidates(scene.file, trace)]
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
    named: set[Instance] = set()
    for site, observations in trace.run.observations.by_site.items():
        for entry, _, seen in observations if site.file is file and is_assigned(site) else ():
            if isinstance(seen, Instance) and (module := _unwrapped(trace, seen)) not in named:
                is_model = module in built or _is_library_model(module)
                is_part = module.made_by is not None and module_running(module.made_by)
                # `for m in self.modules()` gives it no name.
                if is_model and not is_part and sides_of(statement_of(site)):
                    named.add(module)
                    yield _Candidate(trace, module, site, entry.function is not None)
    for module, event in built.items():
        if module not in named and module.cls.site is not None and module.cls.site.file is file:
            yield _Candidate(trace, module, module.cls.site, event.at.entry.function is not None)


def _is_library_model(module: Instance) -> bool:
    if not is_module(module) or module.cls.site is not None:
        return False
    is_wrapper = module.cls in (DATA_PARALLEL, DISTRIBUTED, COMPILED)  # of something not known
    return CHILDREN in module.slots or (len(modules_in(module)) > 1 and not is_wrapper)
