"""All that an import adds to a run: recorded once, and then added to other runs."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, Any

from torchpit.engine.import_journal import ImportJournal
from torchpit.engine.observations import add_observations
from torchpit.engine.replay.effects import REPEATABLE
from torchpit.engine.replay.journal import NotRepeatable
from torchpit.engine.replay.templates import Escape, Start
from torchpit.facts.events import core, loading, modules, ops
from torchpit.facts.heap import ABSENT, next_serial, skip_serials
from torchpit.facts.runs import Observations
from torchpit.interpreter.snapshots.inputs import ModuleInputs
from torchpit.interpreter.snapshots.needs import Needs
from torchpit.interpreter.snapshots.templates import ModuleTemplate
from torchpit.source.reach import Reach, note_all, noting

if TYPE_CHECKING:
    from torchpit.interpreter.machine import Interpreter

# No model makes these from what happened earlier.
_EVENTS = (REPEATABLE - {core.Write}) | {
    *(ops.NameUsed, ops.LibraryImported, modules.Copy, modules.Collective, modules.ModuleBuilt),
    *(modules.AttributeNotFound, loading.GeneratorSeeded, loading.SharingStrategySet),
}


class Recording:
    """An import that runs while its effects are kept apart from what came before."""

    def __init__(self, machine: Interpreter, needs: Needs, inputs: ModuleInputs) -> None:
        world = machine.world
        self.machine, self.needs, self.inputs = machine, needs, inputs
        self.start, self.mark = Start.of(world), world.heap.mark()
        self.observations, self.reach = Observations(), Reach()
        self.lists = [(one, len(one)) for one in _lists_of(machine)]
        self.tables = [(table, len(table)) for table in _tables_of(machine)]
        self.instances, self.escapes = dict(machine.instances), len(world.escapes)
        self.had_escaped = set(_escaped(machine, inputs.parts))
        self.spent, self.model_events = machine.budget.spent, world.model_events
        self.helper_steps = [machine.shortcuts.steps_of(site.node) for site in needs.functions]
        self.unchanging = _unchanging(machine)

    def run(self, run: Callable[[], None]) -> None:
        world = self.machine.world
        outer, world.observations = world.observations, self.observations
        try:
            with noting(self.reach):
                run()
        finally:
            world.observations = outer
            add_observations(outer, self.observations)
            note_all(self.reach)


def _lists_of(machine: Interpreter) -> tuple[list[Any], ...]:
    world = machine.world
    own = world.events, world.ops, world.graph.nodes, world.checks, world.layer_indices
    return *own, machine.defined


def _tables_of(machine: Interpreter) -> tuple[dict[Any, Any], ...]:
    world = machine.world
    return machine.importer.modules, world.conditions.by_key, *world.closures.tables()


def _escaped(machine: Interpreter, parts: list[Any]) -> list[Any]:
    world = machine.world
    objects = (part for part in parts if hasattr(part, "slots"))
    return [part for part in objects if world.entry in world.escapes.get(part, ())]


def _unchanging(machine: Interpreter) -> object:
    world = machine.world
    picks = world.picks.position, len(world.picks.lasting())
    return picks, world.is_timed, machine.shortcuts.side_steps


class ModuleSnapshot:
    def __init__(
        self, recording: Recording, journal: ImportJournal, files: int, imports: int
    ) -> None:
        """The numbers are the importer's as the import began. Raises `NotRepeatable`."""
        machine, inputs, start = recording.machine, recording.inputs, recording.start
        world, importer, shortcuts = machine.world, machine.importer, machine.shortcuts
        if not _EVENTS.issuperset(map(type, world.events[start.time :])):
            raise NotRepeatable
        if recording.unchanging != _unchanging(machine):
            raise NotRepeatable
        self.key, self.steps = inputs.key, machine.budget.spent - recording.spent
        self._files, self._imports = importer.files[files:], importer.imports[imports:]
        self._coverage, self._reach = machine.coverage.alone(), recording.reach
        self._own_imports = machine.uses.own_imports
        self._has_configs = world.has_configs
        self._serials = next_serial() - start.serial
        self._model_events = world.model_events - recording.model_events
        self._node_sets = world.graph.sets_since(start.nodes)
        before = dict(zip(recording.needs.functions, recording.helper_steps, strict=True))
        # Of each function that it called: the steps of earlier calls, and of its own.
        self._helpers = [
            (site, steps := before.get(site, 0), shortcuts.steps_of(site.node) - steps)
            for site in journal.functions
        ]
        logged = (at for at in reversed(world.heap.changes_since(recording.mark)))
        written = [*inputs.changed_slots(), *(at for at in logged if at[0].serial < start.serial)]
        escaped = [*islice(world.escapes, recording.escapes, None)]
        escaped += (p for p in _escaped(machine, inputs.parts) if p not in recording.had_escaped)
        made: tuple[object, ...] = (
            [one[size:] for one, size in recording.lists],
            [list(islice(table.items(), size, None)) for table, size in recording.tables],
            [(o, key, o.slots.get(key, ABSENT)) for o, key in dict.fromkeys(written)],
            [Escape(value, world.escapes[value][world.entry]) for value in escaped],
            [(c, i) for c, i in machine.instances.items() if recording.instances.get(c) is not i],
            [shortcuts.lessons_of(site.node) for site, _, _ in self._helpers],
            [*journal.first_tests.items()],
            machine.uses.last_name,
            vars(recording.observations) | {"loop_carried_reads": []},
        )
        try:
            self._template = ModuleTemplate(made, start, inputs, world)
        except RecursionError as error:
            raise NotRepeatable from error
        self.size = self._template.size + len(self.key)

    def fits(self, machine: Interpreter, inputs: ModuleInputs) -> bool:
        """Whether running the import now would do the same."""
        shortcuts = machine.shortcuts
        return (
            self.key == inputs.key
            and self.steps <= machine.budget.left_in_file
            and all(shortcuts.would_follow_alike(s.node, *steps) for s, *steps in self._helpers)
        )

    def repeat(self, machine: Interpreter, inputs: ModuleInputs, journal: ImportJournal) -> None:
        world, importer = machine.world, machine.importer
        start = Start.of(world)
        skip_serials(self._serials)
        copy = self._template.copy(start, inputs, world)
        lists, tables, writes, escaped, instances, lessons, first_tests, names, seen = copy
        for own, more in zip(_lists_of(machine), lists, strict=True):
            own += more
        for table, entries in zip(_tables_of(machine), tables, strict=True):
            table.update(entries)
        world.graph.add_sets(self._node_sets, start.nodes)
        for owner, key, content in writes:
            world.heap.write(owner, key, content)
        for value, time in escaped:
            world.escapes.setdefault(value, {})[world.entry] = time
        for condition, written in first_tests:
            condition.written = condition.written or written
        journal.first_tests.update(first_tests)
        for (site, _, steps), learnt in zip(self._helpers, lessons, strict=True):
            machine.shortcuts.take_in(site.node, steps, learnt)
            journal.functions[site] = None
        add_observations(world.observations, Observations(**seen))
        world.has_configs = self._has_configs
        world.model_events += self._model_events
        importer.files += self._files
        importer.imports += self._imports
        machine.instances.update(instances)
        machine.coverage.take_in(self._coverage)
        machine.uses.take_in(self._own_imports, names)
        note_all(self._reach)
        machine.budget.spent += self.steps
