"""The state of one analysis, and how it forks and merges.

One path runs at a time. Its `guard` holds the tests that are known to be true on it, and its state
is the heap. At a test that the guard does not settle, `branch` runs each arm under a stronger
guard, undoes it, and writes the join of what the arms wrote. Values that do not merge become an
`Either`, which a later test of the same condition resolves:

    layer = None
    if args.norm:
        layer = nn.LayerNorm(8)     # afterwards: Either(args.norm, LayerNorm, None)
    if args.norm:
        x = layer(x)                # the guard picks the LayerNorm

`return`, `break` and `continue` leave a `Region`. Such a path records what it wrote and ends with
`PathEnds`; the region joins all its exits when it closes. A path that raises just ends, and the
test that avoids it becomes a precondition.

Events are never undone. Those of all paths stand in one list, each with the guard under which it
ran, so a question about two events must ask whether their guards can hold together.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, NoReturn, TypeVar

from torchpit.engine.closures import Closures
from torchpit.engine.import_journal import ALL_VARIABLES, ImportJournal
from torchpit.engine.joins import Joiner
from torchpit.engine.paths import (
    FOR_THIS_DATA,
    OF_INPUT_KINDS,
    Choice,
    Path,
    Use,
    assumptions_about_ranks,
)
from torchpit.engine.picks import Picks, is_known_only_by_default, is_picked
from torchpit.engine.replaceable_layers import assumptions_about_layers
from torchpit.engine.replay.journal import Journal
from torchpit.facts.assumptions import (
    FULL_BATCH,
    ON_A_GPU,
    Assumption,
    Assumptions,
    Kind,
    guess,
    has_kind,
    only_if,
    union,
)
from torchpit.facts.autograd_graph import Graph, Node
from torchpit.facts.calls import Call
from torchpit.facts.checks import Check
from torchpit.facts.conditions import (
    ALWAYS,
    Condition,
    Conditions,
    Guard,
    Test,
    Truth,
    assuming,
    decide,
    is_unusual,
)
from torchpit.facts.dtypes import DType
from torchpit.facts.events.core import Backward, Entry, Event, Moment, Pass, Step
from torchpit.facts.events.gradients import GradSwitch, SwitchMade
from torchpit.facts.events.modules import Snapshot
from torchpit.facts.faults import Fault
from torchpit.facts.faults.devices import DevicesDiffer
from torchpit.facts.heap import ABSENT, Contents, Heap, HeapObject, Value, next_serial
from torchpit.facts.launches import NO_GPU
from torchpit.facts.objects import OUTPUTS, Bound, Instance, ModuleScope, Native, Returned, Scope
from torchpit.facts.runs import Observations
from torchpit.facts.sequences import List, Tuple, exact
from torchpit.facts.tensors import Tensor
from torchpit.facts.tracebacks import Traceback
from torchpit.facts.values import (
    FALSE,
    NONE,
    ROLE,
    TRUE,
    Const,
    Either,
    Integer,
    Unknown,
    alternatives,
)

E = TypeVar("E", bound=Event)
HAS_GPU = "<has a gpu>"  # the mode that says that the program has refused to go on without one
# The commonest other values, as `isinstance` is slow to say no.
_NEVER_UNKNOWN = frozenset({Tensor, Const, Instance, Tuple, List, Integer, Bound, Native})
_MIXED_FLAGS = guess("what a default picks is also used with another flag")


class PathEnds(Exception):
    """Nothing more runs on this path: it raised, or left for the end of a region."""


class Region:
    """Code that can be left early: a function's body, a loop, or one pass through it."""

    __slots__ = ("exits", "forks", "guard", "pending", "position")

    def __init__(self, position: int, guard: Guard, forks: int, pending: int) -> None:
        self.position, self.guard, self.forks, self.pending = position, guard, forks, pending
        self.exits: list[_Exit] = []


class _Exit(NamedTuple):
    value: Value
    guard: Guard
    contents: Contents
    serial: int


class _Left(Exception):
    """The only live path leaves a region, so the heap is already as the exit needs it."""

    def __init__(self, region: Region, value: Value) -> None:
        self.region, self.value = region, value


class World:
    def __init__(
        self, spend: Callable[[int], None], closures: Closures, crash: Traceback | None = None
    ) -> None:
        self.crash = crash  # that the run is to explain
        self.spend = spend  # charges the budget for work that grows with the heap
        self.began = self.loop_began = next_serial()  # this run, and the latest outermost loop
        self.journal: Journal | None = None  # of the call that is being recorded
        self.import_journal: ImportJournal | None = None  # of the module that is being imported
        self.heap = Heap()
        self.ops: list[Node] = []  # of every entry, whether or not they take a gradient
        self.conditions = Conditions()
        self.join = Joiner(Graph(), self.note_op)
        self.closures = closures
        self.picks = Picks()
        self.modes = HeapObject(
            {
                "grad": TRUE,
                "grad_switch": NONE,
                "inference": FALSE,
                "autocast": FALSE,
                "autocast_device": NONE,
                "autocast_dtype": NONE,
                "default_dtype": Const(DType.float32),
                "default_device": NONE,
                "<start method>": NONE,
                HAS_GPU: FALSE,
            }
        )
        self.files = HeapObject()  # what `torch.save` wrote, by its target
        self.events: list[Event] = []
        self.observations = Observations()
        self.checks: list[Check] = []  # of the run as `__main__`
        self.backwards: list[Backward] = []  # of the current entry
        self.escapes: dict[Value, dict[Entry, int]] = {}  # when each object first escaped
        self.training_events = 0
        self.model_events = 0  # those, and modules that were made or called
        self.layer_indices: list[Value] = []  # that told layers apart, as in `self.blocks[i]`
        self.returns: list[Returned] | None = None  # collected while the library asks for them
        self.entry = Entry()
        self.guard = ALWAYS
        self.passes: tuple[Pass, ...] = ()
        self.is_handled = False
        self.is_hypothetical = False  # an op is tried on a value that may be no tensor
        self.has_configs = False  # until then, nothing need look for their values
        self.is_timed = False  # a clock has been read
        self._forks = 0
        self._choices: tuple[Choice, ...] = ()
        self._depth = 0
        self._preconditions: set[Test] = set()  # in the guard only because their other arm raises
        # Each fault with its own assumptions, and with what it assumes of the tests on its path.
        self._on_paths: list[tuple[Fault, Assumptions, dict[Test, Assumption]]] = []
        self.pending_exits = 0

    @property
    def graph(self) -> Graph:
        return self.join.graph

    def mode(self, name: str) -> Value:
        return self.resolve(self.modes.slots[name])

    def is_on(self, mode: str) -> bool | None:
        value = self.modes.slots[mode]
        if type(value) is not Const:
            value = self.resolve(value)
        return bool(value.value) if type(value) is Const else None

    def grad_switch(self) -> SwitchMade | None:
        """What turned grad mode off, if it may be off."""
        for one in () if self.is_on("grad") else alternatives(self.mode("grad_switch")):
            if isinstance(one, GradSwitch):
                return one.made
        return None

    def open_guard(self) -> Guard:
        """Without the preconditions."""
        return self.guard - self._preconditions

    def history(self, *kinds: type[E]) -> list[E]:
        """Such events so far, for a call whose result depends on them."""
        self.rule_out_replay()
        if self.import_journal:
            self.import_journal.histories.update(kinds)
        return [event for event in self.events if isinstance(event, kinds)]

    def variable(self, scope: Scope, name: str) -> Value:
        """As the slot has it. A summary or a snapshot then rests on it."""
        if self.journal:
            self.journal.variables.add((scope, name))
        elif self.import_journal and type(scope) is ModuleScope:
            self.import_journal.variables[scope, name] = None
        found: Value = scope.slots.get(name, ABSENT)
        return found

    def globals_of(self, module: ModuleScope) -> dict[str, Value]:
        """For code that looks at all of them."""
        if self.import_journal:
            self.import_journal.variables[module, ALL_VARIABLES] = None
        return module.slots

    def rule_out_snapshot(self) -> None:
        if self.import_journal:
            self.import_journal.is_spoiled = True

    def rule_out_replay(self) -> None:
        if self.journal:
            self.journal.is_spoiled = True

    def emit(self, event: E) -> E:
        time, nodes = len(self.events), len(self.join.graph.nodes)
        guard = self.guard
        if self._preconditions and not guard.isdisjoint(self._preconditions):
            guard = guard - self._preconditions
        picked = self._picked_for(event.call, guard) if self.picks.made else ()
        moment = time, self.entry, guard, self.passes, self.is_handled, nodes, picked
        event.at = tuple.__new__(Moment, moment)
        if isinstance(event, Fault):
            self.rule_out_replay()
            event.assumptions += picked
            needs_defaults = has_kind(event.assumptions, Kind.DEFAULT, Kind.EVERY_RUN)
            if self.is_hypothetical or (needs_defaults and is_unusual(guard)):
                return event
            self._add_path(event)
        self.events.append(event)
        if isinstance(event, (Backward, Step)):
            self.training_events += 1
            self.model_events += 1
        return event

    def _picked_for(self, call: Call, guard: Guard) -> Assumptions:
        picked = self.picks.assumed or self.picks.behind((*call.args, *call.kwargs.values()))
        return picked + only_if(picked and is_unusual(guard), _MIXED_FLAGS)

    def _add_path(self, fault: Fault) -> None:
        own = tuple(one for one in fault.assumptions if one != FULL_BATCH)
        own += assumptions_about_layers(fault) if self.entry.function else ()
        own += assumptions_about_ranks(fault)
        path = Path(fault.at.guard, self._choices, self._depth, self.entry.function is None)
        needs_defaults = isinstance(fault, DevicesDiffer) and ON_A_GPU in own
        of_tests = path.assumptions(needs_defaults, isinstance(fault, OF_INPUT_KINDS))
        fault.assumptions = union(own, of_tests.values())
        self._on_paths += [(fault, own, of_tests)] if of_tests else []

    def _settle(self, test: Test, start: int) -> None:
        """A fault that comes with both alternatives does not depend on the choice."""
        found = self._on_paths[start:]
        kinds = {(type(f), f.site, one): tests[one].kind for f, _, tests in found for one in tests}
        refusing = {one for f, _, tests in found if isinstance(f, OF_INPUT_KINDS) for one in tests}
        for fault, own, of_tests in found:
            for one in {test, test.negated} & of_tests.keys():
                other = kinds.get((type(fault), fault.site, one.negated))
                fits_neither = of_tests[one] is FOR_THIS_DATA and one.negated in refusing
                if fits_neither or other is Kind.GUESS or other is of_tests[one].kind:
                    del of_tests[one]
                    fault.assumptions = union(own, of_tests.values())

    def require(self, test: Test) -> None:
        """The program goes on only if this holds, so nothing after it depends on the test."""
        before, self.guard = self.guard, assuming(self.guard, test)
        self._preconditions |= self.guard - before
        if NO_GPU.outcome(test) is False:  # unlike the guard, this outlives the function
            self.heap.write(self.modes, HAS_GPU, TRUE)

    def is_precondition(self, test: Test) -> bool:
        return test in self._preconditions

    def note_op(self, node: Node) -> Node:
        if self.picks.made:
            inherited = {one.assumed for one in node.inputs} - {self.picks.assumed, ()}
            node.assumed = (
                union(self.picks.assumed, *inherited) if inherited else self.picks.assumed
            )
        if node.call is not None and not self.is_hypothetical:
            self.ops.append(node)
        return node

    def note_check(self, call: Call, kind: type[Event], has_passed: object) -> None:
        if self.entry.function is None:
            # Code out of sight may have rebuilt a layer that it was given.
            is_sure = bool(has_passed) and call.module not in self.escapes
            self.checks.append(tuple.__new__(Check, (call, kind, is_sure)))

    def decide(self, truth: Truth) -> Truth:
        return decide(truth, self.guard)

    def resolve(self, value: Value) -> Value:
        """`value` on this path: the alternative that the guard picks, or the role of an unknown."""
        while type(value) is Either:
            outcome = decide(value.test, self.guard)
            if isinstance(outcome, Test):
                return value
            value = value.then if outcome else value.otherwise
        if type(value) not in _NEVER_UNKNOWN and isinstance(value, Unknown) and ROLE in value.slots:
            role = self.resolve(value.slots[ROLE])
            return value if role is ABSENT or isinstance(role, (Either, Unknown)) else role
        return value

    def usual(self, value: Value) -> Value:
        """`resolve`, and then the alternative of the run with no flags."""
        value = self.resolve(value)
        while type(value) is Either and value.test.usually is not None:
            value = self.resolve(value.then if value.test.usually else value.otherwise)
        return value

    def single(self, value: Value) -> Value:
        """`value` with no alternatives."""
        if type(value) in _NEVER_UNKNOWN:
            return value
        value = self.resolve(value)
        return self.resolve(self.join.merge(value)) if type(value) is Either else value

    def presence(self, content: Value, otherwise: Truth = False) -> Truth:
        """Whether a slot with this content is set; `otherwise` on the paths where it is absent."""
        content = self.resolve(content)
        if isinstance(content, Either):
            arms = (self.presence(arm, otherwise) for arm in (content.then, content.otherwise))
            return self.conditions.choose(content.test, *arms)
        return otherwise if content is ABSENT else True

    def branch(
        self, truth: Truth, then: Callable[[], Value], otherwise: Callable[[], Value]
    ) -> Value:
        """Runs each arm that can run, and merges their effects and results."""
        test = decide(truth, self.guard)
        if type(test) is bool:
            return then() if test else otherwise()
        guard = self.guard
        exits = self.pending_exits
        first, second = self._arm(test, then), self._arm(test.negated, otherwise)
        if first is None or second is None:
            survivor = first or second
            if survivor is None:
                raise PathEnds
            for (owner, key), content in survivor.contents.items():
                self.heap.write(owner, key, content)
            if self.pending_exits == exits:  # the other arm raises
                self.require(test if first else test.negated)
            self.guard = survivor.guard
            return survivor.value
        self.spend((len(first.contents) + len(second.contents)) // 4)
        for location in {**first.contents, **second.contents}:
            owner, key = location
            old = owner.slots.get(key, ABSENT)
            a, b = first.contents.get(location, old), second.contents.get(location, old)
            self.heap.write(owner, key, self.join.slots(test, owner, key, a, b))
        self.guard = guard
        return self.join.values(test, first.value, second.value)

    def choose(
        self, test: Test, then: Callable[[], Value], otherwise: Callable[[], Value], use: Use
    ) -> Value:
        """`branch`, where the test is not written here but came with a value."""
        guard, choices, start = self.guard, self._choices, len(self._on_paths)

        def arm(taken: Test, run: Callable[[], Value]) -> Value:
            is_open = self.guard is not guard
            self._choices = (
                (*choices, Choice(taken, guard, use, self._depth)) if is_open else choices
            )
            return run()

        try:
            return self.branch(test, lambda: arm(test, then), lambda: arm(test.negated, otherwise))
        finally:
            self._choices = choices
            if len(self._on_paths) > start:
                self._settle(test, start)

    def each_alternative(
        self, value: Value, action: Callable[[Value], Value], use: Use = "operand"
    ) -> Value:
        value = self.resolve(value)
        if type(value) is not Either:
            return action(value)
        # A crashed run may have had any flags.
        if is_picked(value) or (self.crash is None and is_known_only_by_default(value)):
            return self.picks.follow(value, lambda one: self.each_alternative(one, action, use))
        either = value
        return self.choose(
            either.test,
            lambda: self.each_alternative(either.then, action, use),
            lambda: self.each_alternative(either.otherwise, action, use),
            use,
        )

    def _arm(self, test: Test, run: Callable[[], Value]) -> _Exit | None:
        guard, mark = self.guard, self.heap.mark()
        self.guard = assuming(guard, test)
        if self._preconditions:
            self._preconditions -= self.guard - guard
        self._forks += 1
        try:
            value = run()
            return _Exit(value, self.guard, self.heap.undo(mark), mark.serial)
        except PathEnds:
            self.heap.undo(mark)
            return None
        finally:
            self._forks -= 1
            self.guard = guard

    def region(self, body: Callable[[Region], Value]) -> Value:
        """Runs `body`, then merges the path that reaches its end with those that left early."""
        region = Region(self.heap.position, self.guard, self._forks, self.pending_exits)
        value: Value | None
        self._depth += 1
        try:
            value = body(region)
        except PathEnds:
            value = None
        except _Left as left:
            if left.region is not region:
                raise
            value = left.value
        finally:
            self._depth -= 1
            self.pending_exits -= len(region.exits)
        if region.exits:
            value = self._merge_exits(region, value)
        if value is None:
            raise PathEnds
        self.guard = region.guard
        return value

    def leave(self, region: Region, value: Value = NONE) -> NoReturn:
        has_inner_exits = self.pending_exits > region.pending + len(region.exits)
        if self._forks == region.forks and not has_inner_exits:
            raise _Left(region, value)
        region.exits.append(self._exit(region, value))
        self.pending_exits += 1
        raise PathEnds

    def _exit(self, region: Region, value: Value) -> _Exit:
        contents = self.heap.current_contents(region.position)
        return _Exit(value, self.guard, contents, self.heap.mark().serial)

    def _merge_exits(self, region: Region, value: Value | None) -> Value:
        exits = region.exits if value is None else [*region.exits, self._exit(region, value)]
        tests = self._tests_of(exits[:-1], region.guard)
        earlier = self.heap.earlier_contents(region.position)
        for location in {at: None for exit in exits for at in exit.contents} | earlier:
            owner, key = location
            old = earlier.get(location, owner.slots.get(key, ABSENT))
            seen = [
                (test, exit.contents.get(location, old))
                for test, exit in zip([*tests, None], exits, strict=True)
                if self.heap.existed_at(owner, exit.serial)
            ]
            if seen:
                content = seen[-1][1]
                for test, other in reversed(seen[:-1]):
                    assert test is not None
                    content = self.join.slots(test, owner, key, other, content)
                self.heap.write(owner, key, content)
        result = exits[-1].value
        for test, exit in zip(reversed(tests), reversed(exits[:-1]), strict=True):
            result = self.join.values(test, exit.value, result)
        return result

    def _tests_of(self, exits: list[_Exit], known: Guard) -> list[Test]:
        """For each exit, what makes a path take it rather than a later one."""
        tests = []
        for exit in exits:
            truth = self.conditions.all_of(exit.guard - known)
            tests.append(truth if isinstance(truth, Test) else Test(Condition()))
            known = assuming(known, tests[-1].negated)
        return tests

    @contextmanager
    def separate_run(self, entry: Entry, graph: Graph | None = None) -> Iterator[None]:
        """What runs inside sees the present state and leaves it unchanged."""
        saved = self.entry, self.guard, self.backwards, self.graph
        mark = self.heap.mark()
        self.entry, self.backwards, self.join.graph = entry, [], (graph or self.graph).copy()
        try:
            yield
        finally:
            self.heap.undo(mark)
            self.entry, self.guard, self.backwards, self.join.graph = saved

    @contextmanager
    def as_at_start_up(self) -> Iterator[None]:
        """For a module's body, which knows nothing of the path on which it is first needed."""
        path = self.guard, self._preconditions, self.passes, self.is_handled, self.is_hypothetical
        listeners = self.returns, self.journal
        self.guard, self._preconditions, self.passes = ALWAYS, set(), ()
        self.is_handled = self.is_hypothetical = False
        self.returns = self.journal = None
        grad = self.modes.slots["grad"]
        self.heap.write(self.modes, "grad", TRUE)
        try:
            yield
        finally:
            if grad != TRUE:
                self.heap.write(self.modes, "grad", grad)
            self.returns, self.journal = listeners
            self.guard, self._preconditions, self.passes, self.is_handled, self.is_hypothetical = (
                path
            )

    @contextmanager
    def hypothetically(self) -> Iterator[None]:
        before, self.is_hypothetical = self.is_hypothetical, True
        try:
            yield
        finally:
            self.is_hypothetical = before


def snapshot(world: World, value: Value, depth: int = 2) -> Snapshot:
    value = world.resolve(value)
    if type(value) is Tensor:
        return value.facts
    if type(value) is Instance:
        value = value.get(OUTPUTS)
    elements = exact(value.items) if depth and isinstance(value, (Tuple, List)) else None
    return None if elements is None else tuple(snapshot(world, e, depth - 1) for e in elements)
