"""All that a call adds to a run: recorded once, and then added again for each call like it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import Any

from torchpit.engine.observations import MOST_ALTERNATIVES, MOST_PER_SITE, note
from torchpit.engine.replay.environments import Environment
from torchpit.engine.replay.journal import Journal, NotRepeatable
from torchpit.engine.replay.signatures import SHARERS, Signature
from torchpit.engine.replay.templates import Escape, Start, Template
from torchpit.engine.world import World
from torchpit.facts.autograd_graph import MOST_TRACKED_VIEWS, Storage
from torchpit.facts.events import core, gradients, launches, loading, modules, ops, timing
from torchpit.facts.heap import ABSENT, HeapObject, Value, next_serial, skip_serials
from torchpit.facts.objects import Function

# No model looks back at these, and they say nothing of the path that led to the call.
REPEATABLE = frozenset(
    {
        *(core.Unseen, core.Write, core.PossibleWrite, core.View, core.ImplicitSoftmaxDim),
        *(gradients.SwitchMade, gradients.RequiresGradSet, gradients.Kept, gradients.Transfer),
        *(gradients.ElementsRead, launches.GpuRequired, launches.DeviceFallback),
        *(modules.ModuleCall, modules.Loss, modules.ModeDependentOp, modules.LoopLeft),
        *(modules.Recomputation, modules.CustomFunctionCall, modules.Synchronize),
        *(ops.Discarded, ops.Logarithm, ops.ExpMinusOne, ops.FullBatchAssumed, ops.RankAssumed),
        *(ops.MayReduceNothing, ops.Attention, ops.Softmax, ops.Reshape, ops.TimeMajorInput),
        *(ops.Remainder, ops.NoiseUsed, ops.DeviceCompared, timing.GpuWork, timing.HostWait),
        loading.NumbersDrawn,
    }
)
_ONCE_FOR_EACH_PLACE = (ops.NameUsed, ops.LibraryImported)


class Recording:
    """Made as a call begins. `close` must follow, however the call ends."""

    def __init__(self, world: World, inputs: Signature) -> None:
        self.world, self.inputs = world, inputs
        self.journal = world.journal = Journal()
        self.start, self.mark = Start.of(world), world.heap.mark()
        seen, closures = world.observations, world.closures
        self.checks, self.escapes = len(world.checks), len(world.escapes)
        self.layer_indices, self.returns = len(world.layer_indices), len(world.returns or ())
        self.model_events, self.picks = world.model_events, world.picks.position
        self.by_site = list(map(len, seen.by_site.values()))
        self.perhaps = list(map(len, seen.perhaps.values()))
        self.first_read = len(seen.loop_carried_reads)
        self.code = [(table, len(table)) for table in closures.tables()]

    def close(self) -> None:
        """Loop-carried reads were noted for the later calls, which may follow a backward pass."""
        self.world.journal = None
        changes = self.world.heap.changes_since(self.mark)
        self.writes = [(o, key, old, o.slots[key]) for (o, key), old in reversed(changes.items())]
        serials = {part.serial for part in self.inputs.parts if hasattr(part, "serial")}
        self.changed = [
            (owner, key)
            for owner, key, old, new in self.writes
            if old is not new and (owner, key) not in self.inputs.changing
        ]
        # Those that are no part of the inputs, though they could be next time.
        self.changed_elsewhere = [at for at in self.changed if at[0].serial not in serials]
        reads = self.world.observations.loop_carried_reads
        self.loop_carried_reads = reads[self.first_read :]
        if not self.world.backwards:
            del reads[self.first_read :]


class Effects:
    def __init__(self, recording: Recording, result: Value, more: object) -> None:
        """`more` is copied along with the result. Raises `NotRepeatable`."""
        world, start, inputs = recording.world, recording.start, recording.inputs
        every = world.events[start.time :]
        events = [event for event in every if not isinstance(event, _ONCE_FOR_EACH_PLACE)]
        if recording.journal.is_spoiled or not REPEATABLE.issuperset(map(type, events)):
            raise NotRepeatable
        if recording.changed_elsewhere:
            raise NotRepeatable
        writes, changed = recording.writes, dict(recording.changed)
        self._inputs, self._start = inputs, start
        self._environment = environment = Environment(
            world, inputs, recording.journal, recording.mark.serial
        )
        lasting = environment.objects
        written = {event.tensor.facts.storage for event in events if type(event) is core.Write}
        sharers = (one for storage in written for one in (*storage.views, *storage.perhaps_shared))
        if any(one.serial < start.serial and one not in inputs.parts for one in sharers):
            raise NotRepeatable
        given = [part for part in inputs.parts if isinstance(part, Storage)]
        exposed = (storage for storage in given if "is_exposed" in inputs.changed_fields(storage))
        if any(one.serial < start.serial for each in exposed for one in each.perhaps_shared):
            raise NotRepeatable  # an unseen write to an array exposes these too
        escaped = list(islice(world.escapes.items(), recording.escapes, None))
        if any(id(one) in lasting for one in (*changed, *written, *dict(escaped))):
            raise NotRepeatable
        if logarithms := [e.tensor.storage for e in events if type(e) is ops.Logarithm]:
            environment.watch_versions(logarithms, world)
        # Only what the caller can reach may change before the template is made.
        outputs = result, inputs.parts, [new for *_, new in writes]
        self._outputs = Signature(world, outputs, since=start.serial)
        _check_outputs(recording, self._outputs)

        seen, graph = world.observations, world.graph
        observed = [
            *_added(seen.by_site, recording.by_site, MOST_PER_SITE),
            *_added(seen.perhaps, recording.perhaps, MOST_ALTERNATIVES),
        ]
        shared = [
            (storage, name, new)
            for storage in dict.fromkeys([*environment.storages, *given])
            for name in SHARERS
            if (new := [one for one in getattr(storage, name) if one.serial > start.serial])
        ]
        self._observed = [(target, most) for target, _, most in observed]
        self._notes = [(table, site) for table, site, _ in recording.journal.notes]
        self._node_sets = graph.sets_since(start.nodes)
        self._model_events = world.model_events - recording.model_events
        self._switches = world.picks.switches_since(recording.picks)
        self._serials = next_serial() - start.serial
        self._made = (
            result,
            more,
            events,
            world.ops[start.ops :],
            graph.nodes[start.nodes :],
            world.checks[recording.checks :],
            world.layer_indices[recording.layer_indices :],
            (world.returns or [])[recording.returns :],
            recording.loop_carried_reads,
            [Escape(value, times[world.entry]) for value, times in escaped],
            [(*write, write[0] in changed and write[0] not in inputs.parts) for write in writes],
            [added for _, added, _ in observed],
            shared,
            [value for _, _, value in recording.journal.notes],
        )
        self._left_out = [e.at.time for e in every if isinstance(e, _ONCE_FOR_EACH_PLACE)]
        self._template: Template | None = None

    @property
    def is_prepared(self) -> bool:
        return self._template is not None

    def prepare(self, world: World) -> None:
        """It costs about as much as the call did, so it waits for a use. Raises `NotRepeatable`."""
        with self._outputs.as_it_was():
            self._template = Template(
                self._made,
                self._start,
                self._inputs,
                self._environment.objects,
                self._environment.mask,
                self._left_out,
                world,
            )

    def hold_for(self, world: World, inputs: Signature) -> bool:
        old = self._inputs
        return old.key == inputs.key and self._environment.is_unchanged(world, old, inputs)

    def repeat(self, world: World, inputs: Signature) -> tuple[Value, Any]:
        """Gives the copies of the result and of `more`."""
        assert self._template is not None
        start, graph = Start.of(world), world.graph
        skip_serials(self._serials)
        copy = self._template.copy(start, inputs, world)
        result, more, events, new_ops, nodes, checks, indices, returns, reads = copy[:9]
        escaped, writes, added, shared, noted = copy[9:]
        world.events += events
        world.ops += new_ops
        world.checks += checks
        world.layer_indices += indices
        world.model_events += self._model_events
        world.picks.repeat(self._switches, start.serial - self._start.serial)
        graph.nodes += nodes
        graph.add_sets(self._node_sets, start.nodes)
        if world.returns is not None:
            world.returns += returns
        if world.backwards or world.journal:
            world.observations.loop_carried_reads += reads
        for value, time in escaped:
            world.escapes[value] = {world.entry: time}
        world.heap.mark()
        for owner, key, old, new, is_copy in writes:
            if is_copy:  # of what was made on first use; it has the new content already
                owner.slots[key] = old
            world.heap.write(owner, key, owner.slots.get(key, ABSENT) if old is new else new)
        for (target, most), entries in zip(self._observed, added, strict=True):
            _extend(target, entries, most)
        for storage, name, tensors in shared:
            _extend(getattr(storage, name), tensors, MOST_TRACKED_VIEWS)
        for (table, site), value in zip(self._notes, noted, strict=True):
            note(world, table, site, value)
        if world.journal:
            world.journal.variables.update(self._environment.variables)
        return result, more


def _extend(target: list[Any], more: list[Any], most: int) -> None:
    target += more[: max(most - len(target), 0)]


def _added(
    table: dict[Any, list[Any]], before: list[int], most: int
) -> Iterator[tuple[list[Any], list[Any], int]]:
    lengths = [*before, *[0] * (len(table) - len(before))]
    for found, length in zip(table.values(), lengths, strict=True):
        if len(found) > length:
            yield found, found[length:], most


def _check_outputs(recording: Recording, outputs: Signature) -> None:
    """Code that the call made holds the objects of this very call, so it must not outlive it."""
    code = {one for table, size in recording.code for one in islice(table, size, None)}
    for value in (*outputs.anchors, *outputs.parts) if code else ():
        if isinstance(value, Value) and value in code:
            raise NotRepeatable
    for anchor in outputs.anchors:  # which are not taken apart, and so not kept as they are now
        owner = anchor.closure if isinstance(anchor, Function) else anchor
        if isinstance(owner, HeapObject) and owner.serial > recording.start.serial:
            raise NotRepeatable
