"""Runs a costly module's body once for the entries of a process, and gives the others a copy.

An import is the module's body, with the modules that it makes run in turn. What it does depends on
the run: on which modules came earlier, on what their registries hold, and on which helpers have
used up their steps. So sharing one takes three steps:

1. The first import leaves its *needs*: the modules, variables and functions that it touched.
2. In each later run that meets these needs, their state is described as a key. When a key comes up
   again, that import leaves a *snapshot*: a template of all that it made and changed. This costs
   about as much as the import itself.
3. From then on, an import with an equal key gets a copy, in which its own run's objects stand for
   the old ones.

The trace is then the one that running the import would give, and the same steps are charged. So no
result depends on which entries a process has seen. An import that reads a config or the command
line, trains, or has a fault always runs.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import suppress
from typing import TYPE_CHECKING

from torchpit.engine.import_journal import ImportJournal
from torchpit.engine.replay.journal import NotRepeatable
from torchpit.facts.objects import ModuleScope
from torchpit.interpreter.snapshots import store
from torchpit.interpreter.snapshots.effects import ModuleSnapshot, Recording
from torchpit.interpreter.snapshots.inputs import ModuleInputs
from torchpit.interpreter.snapshots.needs import Needs
from torchpit.source.files import SourceFile

if TYPE_CHECKING:
    from torchpit.interpreter.machine import Interpreter

_LEAST_STEPS = 800  # a shorter import runs as quickly as it is compared and copied
_MOST_MISSES = 5  # after which no more snapshots are taken on the same needs
_MOST_SNAPSHOTS = 4


def load(machine: Interpreter, file: SourceFile, name: str, run: Callable[[], None]) -> None:
    world = machine.world
    # A crash or a recording gives facts to one call in particular.
    if not machine.budget.effort.reuses or machine.chain or machine.recorded or world.backwards:
        world.rule_out_snapshot()
        return run()
    outer, journal = world.import_journal, ImportJournal()
    world.import_journal = journal
    try:
        _load(machine, (file.path, name, machine.budget.effort), journal, run)
    finally:
        world.import_journal = outer
        if outer:
            outer.take_in(journal)


def _load(
    machine: Interpreter, module: Hashable, journal: ImportJournal, run: Callable[[], None]
) -> None:
    recording = None
    for needs in store.needs_of(module):
        if (needs.snapshots or needs.misses < _MOST_MISSES) and needs.are_met_by(machine):
            needs.misses += 1
            try:
                inputs = ModuleInputs(machine, needs)
            except NotRepeatable:
                continue
            if snapshot := next((s for s in needs.snapshots if s.fits(machine, inputs)), None):
                needs.misses, journal.shared_steps = 0, snapshot.steps
                needs.note_in(journal, machine)
                store.use(module, needs)
                return snapshot.repeat(machine, inputs, journal)
            is_known = (digest := hash(inputs.key)) in needs.digests
            needs.digests.add(digest)
            if recording is None and is_known and needs.misses <= _MOST_MISSES:
                recording = Recording(machine, needs, inputs)
    return _run(machine, module, journal, run, recording)


def _run(
    machine: Interpreter,
    module: Hashable,
    journal: ImportJournal,
    run: Callable[[], None],
    recording: Recording | None,
) -> None:
    importer, heap = machine.importer, machine.world.heap
    spent, mark = machine.budget.spent, heap.mark()
    files, imports = len(importer.files), len(importer.imports)
    if recording:
        recording.run(run)
    else:
        run()
    for owner, key in heap.earlier_contents(mark.position):
        if type(owner) is ModuleScope and owner.serial < mark.serial and isinstance(key, str):
            journal.variables[owner, key] = None
    steps = machine.budget.spent - spent
    # Where the modules inside have snapshots, one of the whole would save little more.
    if journal.is_spoiled or steps - journal.shared_steps < max(_LEAST_STEPS, steps // 5):
        return
    needs = Needs(machine, journal, importer.files[files:], mark.serial, steps)
    if machine.entry_file in needs.files or not store.has_room_for(needs):
        return
    if recording and recording.needs.cover(needs):
        with suppress(NotRepeatable):
            snapshot = ModuleSnapshot(recording, journal, files, imports)
            recording.needs.snapshots[:] = [snapshot, *recording.needs.snapshots][:_MOST_SNAPSHOTS]
            journal.shared_steps = steps
        store.use(module, recording.needs)
    else:
        older = next((one for one in store.needs_of(module) if one.is_like(needs)), None)
        if older and older.cover(needs):
            return
        if older and all(importer.snapshot.find(file.path) is file for file in older.files):
            needs.include(older)
        store.use(module, needs, older)
    store.trim()
