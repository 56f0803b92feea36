"""Joins a `torch.load` to the `torch.save` that wrote its file in another run.

    torch.save({"weights": DataParallel(net).state_dict()}, path)   # train.py
    net.load_state_dict(torch.load(args.path)["weights"])           # test.py

The interpreter leaves such a file unknown, and only notes what is done with it. So a wrong match
can cost one finding, and never changes a fact. Afterwards the load is compared with the saves of
its own file, which may come later or in another method, and else with those of nearby scripts.

A save *may* have written the file unless its name or its keys rule that out. One of these must be
*likely*: the names agree, or the loader reads two of its keys, or another script loads it into the
same architecture. Unless the names agree, the loader's own saves of that architecture count too.
A use is a fault only if it fails for every save that may have written the file, and it still
assumes that the file is not from elsewhere.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from fnmatch import fnmatchcase
from typing import NamedTuple

from torchpit.engine.paths import variant
from torchpit.facts.assumptions import Assumption, Kind, has_kind, only_if, union
from torchpit.facts.calls import Call
from torchpit.facts.conditions import Test, are_compatible
from torchpit.facts.events.checkpoints import (
    StoredAssigned,
    StoredCalled,
    StoredLoaded,
    StoredRead,
    StoredUse,
)
from torchpit.facts.events.core import Event, Load, Save
from torchpit.facts.events.modules import StateLoad, Wrap
from torchpit.facts.faults import Fault
from torchpit.facts.faults.checkpoints import (
    EntryNotSaved,
    StateIsNoDict,
    StateOfOtherLayers,
    StatePrefixDiffers,
    StateReplacesModule,
    StateSizeDiffers,
    StateUsedAsModule,
)
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Instance
from torchpit.facts.sequences import List, Tuple
from torchpit.facts.state_dicts import ModuleState, Stored, module_state
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import Const, Dict, Either, Unknown, alternatives
from torchpit.models.torch.nn.state_checks import misfit
from torchpit.models.torch.nn.tree import is_module
from torchpit.query import syntax
from torchpit.query.trace import Trace


def with_saved_contents(trace: Trace, other_scripts: Callable[[], Sequence[Trace]]) -> list[Event]:
    """The events, with each such load knowing its saves, and then the faults that this shows."""
    events = list(trace.run.events)
    for load in open_loads(trace):
        file = _File(trace, load)
        writers = file.writers([trace]) or (file.writers(other_scripts()) if file.has_clues else [])
        if not writers:
            continue
        events[load.at.time] = known = copy(load)
        known.saves = tuple(writer.save for writer in writers)
        known.assumptions = (_is_from(writers, trace),)
        for use, fault in file.faults(writers):
            fault.at = use.at._replace(time=len(events))
            # Which layers there are depends on what the defaults picked in either run.
            is_about_layers = isinstance(fault, StateOfOtherLayers | StateSizeDiffers)
            picked = only_if(is_about_layers, *writers[0].save.at.assumed)
            fault.assumptions = union(fault.assumptions, known.assumptions, picked)
            events.append(fault)
    return events


def open_loads(trace: Trace) -> list[Load]:
    return [load for load in trace.events(Load) if isinstance(load.contents, Stored)]


class _Writer(NamedTuple):
    save: Save
    trace: Trace


def _is_from(writers: list[_Writer], loader: Trace) -> Assumption:
    scripts = dict.fromkeys(one.trace for one in writers)
    where = " or ".join("this program" if s is loader else f"`{s.file.path.name}`" for s in scripts)
    return Assumption(Kind.CONVENTION, f"if the file is one that {where} saves")


class _File:
    """What one load tells of its file."""

    def __init__(self, trace: Trace, load: Load) -> None:
        self._trace, self._load = trace, load
        self._uses = [use for use in trace.events(StoredUse) if use.stored.load is load.call]
        self._loaded = [use for use in self._uses if isinstance(use, StoredLoaded)]
        reads = [use for use in self._uses if len(use.stored.keys) == 1]
        self._keys = {use.stored.keys[0] for use in reads}
        self._needed = {use.stored.keys[0] for use in reads if self._always_runs(use)}
        is_model_known = any(not use.own.may_be_wrapper for use in self._loaded)
        self.has_clues = bool(is_model_known or len(self._keys) > 1 or _has_stem(load.file_name))

    def _always_runs(self, use: StoredUse) -> bool:
        """Else a test may have looked at the checkpoint first."""
        return use.at.guard <= self._load.at.guard and not use.at.is_handled

    def writers(self, traces: Sequence[Trace]) -> list[_Writer]:
        name, possible = self._load.file_name, self._with_fitting_name(traces)
        named = [one for one in possible if _has_stem(name) and _has_stem(one.save.file_name)]
        if named:
            return named + [w for w in possible if w not in named and self._is_likely(w)]
        possible = [
            one for one in possible if any(map(self._may_fit, alternatives(one.save.contents)))
        ]
        likely = list(filter(self._is_likely, possible))
        # A script may resume from its own file, or go on from that of its earlier stage.
        own = filter(self._has_same_model, self._with_fitting_name([self._trace]))
        return likely and list(dict.fromkeys([*likely, *possible, *own]))

    def _with_fitting_name(self, traces: Sequence[Trace]) -> list[_Writer]:
        every = (_Writer(save, trace) for trace in traces for save in _saves_in(trace))
        return [one for one in every if _may_be_one_file(self._load.file_name, one.save.file_name)]

    def _may_fit(self, saved: Value) -> bool:
        if any(_entry(saved, (key,)) is ABSENT for key in self._needed):
            return False
        return all(
            any(
                _may_be_state_of(one, use.own)
                for one in alternatives(_entry(saved, use.stored.keys))
            )
            for use in self._loaded[:1]
        )

    def _is_likely(self, writer: _Writer) -> bool:
        saved = writer.save.contents
        if isinstance(saved, Dict) and sum(Const(k) in saved.entries() for k in self._keys) > 1:
            return self._may_fit(saved)
        return writer.trace is not self._trace and self._has_same_model(writer)

    def _has_same_model(self, writer: _Writer) -> bool:
        return any(
            (state := module_state(entry)) and _is_same_model(state, use.own)
            for use in self._loaded
            if use.is_strict or use.stored.keys
            for entry in alternatives(_entry(writer.save.contents, use.stored.keys))
        )

    def faults(self, writers: list[_Writer]) -> Iterator[tuple[StoredUse, Fault]]:
        found = {}
        for use in self._uses:
            if isinstance(use, StoredLoaded) or self._always_runs(use):
                each = [_with_every_alternative(use, one.save) for one in writers]
                if each[0] and all(each):
                    found[use] = _with_variants(*each[0], writers[0].trace)
        sure = {
            u.call for u, fault in found.items() if not has_kind(fault.assumptions, Kind.VARIANT)
        }
        for use, fault in found.items():
            rivals = set(self._rivals(use)) if isinstance(use, StoredLoaded) else ()
            if not rivals or sure >= {use.call, *rivals}:
                yield use, fault

    def _rivals(self, use: StoredLoaded) -> Iterator[Call]:
        """What other paths do in its place. If one of them works, a test may choose that one."""
        wrapped = {wrap.wrapper: wrap.module for wrap in self._trace.events(Wrap)}
        for other in self._trace.during(StateLoad, self._load.at.time):
            owner = other.owner
            while owner in wrapped and isinstance(owner, Instance):
                owner = wrapped[owner]
            if other.at.entry is use.at.entry and not are_compatible(other.at.guard, use.at.guard):
                if other.site == use.site or use.own.module in alternatives(owner):
                    yield other.call


def _saves_in(trace: Trace) -> list[Save]:
    """A helper that is also run on unknown arguments saves nothing new."""
    called = {save.site for save in trace.events(Save) if not save.has_unseen_caller}
    return [s for s in trace.events(Save) if not (s.has_unseen_caller and s.site in called)]


def _has_stem(glob: str) -> bool:
    """Whether more is known of the file's name than its suffix."""
    return bool(re.search("[a-zA-Z]", re.split(r"[\\/]", glob)[-1].partition(".")[0]))


def _may_be_one_file(first: str, second: str) -> bool:
    """By their names, and those of their folders."""
    parts = ([p for p in re.split(r"[\\/]", g) if p.strip(".")][::-1][:2] for g in (first, second))
    return all(fnmatchcase(a, b) or fnmatchcase(b, a) for a, b in zip(*parts, strict=False))


def _entry(saved: Value, keys: Sequence[str]) -> Value:
    """`ABSENT` if it surely has none."""
    if not keys or saved is ABSENT:
        return saved
    if isinstance(saved, Either):
        arms = [_entry(arm, keys) for arm in (saved.then, saved.otherwise)]
        return arms[0] if arms[0] is arms[1] else Either(saved.test, *arms)
    if isinstance(saved, Dict) and (Const(keys[0]) in saved.entries() or not saved.is_open):
        return _entry(saved.entries().get(Const(keys[0]), ABSENT), keys[1:])
    if (state := module_state(saved)) and state.layers is not None and not state.renames_keys:
        if "." not in keys[0] and keys[0] not in state.tensors and len(state.layers) > 1:
            return ABSENT
    return Unknown("an entry")


def _is_same_model(first: ModuleState, second: ModuleState) -> bool:
    if not (isinstance(first.module, Instance) and isinstance(second.module, Instance)):
        return False
    sites = first.module.cls.site, second.module.cls.site
    if sites[0] is not None and sites[0] == sites[1]:
        return True
    is_named_alike = first.module.cls.name == second.module.cls.name
    return is_named_alike and len(first.parameters) > 1 and first.parameters == second.parameters


def _may_be_state_of(saved: Value, own: ModuleState) -> bool:
    state = module_state(saved)
    if state is None:
        return not isinstance(saved, (Tensor, List, Tuple, Const))
    if state.layers is None or own.layers is None:
        return not _are_unrelated(state.module, own.module)
    return _is_same_model(state, own)


def _are_unrelated(first: Value, second: Value) -> bool:
    """Two of the user's classes that share no name, with those of their own bases."""
    names = [
        {cls.name for cls in one.cls.mro if cls.site} if isinstance(one, Instance) else set()
        for one in (first, second)
    ]
    return all(names) and names[0].isdisjoint(names[1])


_Found = tuple[Fault, tuple[Test, ...]]  # with the tests that lead to it in the run that saves


def _with_every_alternative(use: StoredUse, save: Save) -> _Found | None:
    """A wrapper that only some runs have counts too. Other variants must all fail."""

    def search(entry: Value) -> _Found | None:
        if not isinstance(entry, Either):
            fault = _fault(use, save, entry)
            return (fault, ()) if fault else None
        arms = {entry.test: search(entry.then), entry.test.negated: search(entry.otherwise)}
        failing = {test: found for test, found in arms.items() if found}
        if len(failing) == 2 and len({tests for _, tests in failing.values()}) == 1:
            return failing[entry.test]
        varied = [
            (fault, (test, *tests))
            for test, (fault, tests) in failing.items()
            if isinstance(fault, StatePrefixDiffers)
        ]
        return min(varied, key=lambda found: len(found[1]), default=None)

    return search(_entry(save.contents, use.stored.keys))


def _with_variants(fault: Fault, tests: tuple[Test, ...], saver: Trace) -> Fault:
    fault.assumptions += tuple(variant([test]) for test in tests)
    if isinstance(fault, StatePrefixDiffers):
        wrappers = {wrap.wrapper for wrap in saver.events(Wrap)}
        is_resumed = any(load.owner in wrappers for load in saver.events(StateLoad))
        fault.needs_prefix |= is_resumed or bool(tests)
    return fault


def _fault(use: StoredUse, save: Save, entry: Value) -> Fault | None:
    state = module_state(entry)
    if isinstance(use, StoredLoaded):
        if is_module(entry):
            return StateIsNoDict(use.call, "module")
        return misfit(entry, use.own, use.is_strict)
    if isinstance(use, StoredCalled) and state:
        return StateUsedAsModule(use.call, use.stored, state.module)
    if isinstance(use, StoredAssigned) and state and _held_its_owner(use, state):
        return StateReplacesModule(use.call, state.taken_by, raises=False)
    if isinstance(use, StoredRead) and entry is ABSENT:
        around = _entry(save.contents, use.stored.keys[:-1])
        keys = around.entries() if isinstance(around, Dict) else ()
        listed = tuple(str(key.value) for key in keys if isinstance(key, Const))
        if listed or module_state(around):
            return EntryNotSaved(use.call, use.stored.keys[-1], listed, save.call)
    return None


def _held_its_owner(use: StoredAssigned, state: ModuleState) -> bool:
    """The attribute has a module, or it is the one whose `state_dict()` the same class saves."""
    taken, cls = state.taken_by.site, syntax.class_of(use.site)
    is_same = taken.receiver is not None and taken.receiver.code == use.site.code
    return is_module(use.replaced) or (
        is_same and cls is not None and cls == syntax.class_of(taken)
    )
