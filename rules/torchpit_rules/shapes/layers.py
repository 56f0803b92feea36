"""A tensor that reaches a layer, and edits of the layer or of that tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from torchpit.rulekit import (
    AppendMethodCall,
    Call,
    Context,
    Fix,
    Note,
    Replace,
    Site,
    dims,
    events,
    expressions,
    note,
    objects,
    shapes,
    sizes,
    syntax,
    tensors,
    training_events,
    wording,
)
from torchpit_rules.shapes.formulas import resized
from torchpit_rules.shapes.messages import show, subject

_POSITIONS = {"in2_features": 1, "num_channels": 1}


class Arrival(NamedTuple):
    event: events.Event
    call: Call  # its `module` is the layer, if one runs
    input: tensors.Facts

    @property
    def name(self) -> str:
        return subject(self.call)

    @property
    def layer(self) -> objects.Instance | None:
        module = self.call.module
        return module if module is not None and module.cls.site is None else None

    @property
    def kind(self) -> str:
        return self.layer.cls.name if self.layer else ""

    @property
    def dims(self) -> shapes.Dims | None:
        return sizes.dims_of(self.input.shape)

    @property
    def expression(self) -> Site | None:
        return sizes.expression_for(self.call, self.input.node)

    def with_shape(self, shape: shapes.Shape) -> Arrival:
        return self._replace(input=self.input._replace(shape=shape))

    def failure(self) -> Note:
        return note(self.call.site, f"fails here, on {show(self.input.shape)}")


def arrival_of(run: training_events.ModuleCall) -> Arrival | None:
    facts = run.input_facts[0] if run.input_facts else None
    if not isinstance(facts, tensors.Facts):
        facts = sizes.facts_of(run.inputs[0]) if run.inputs else None
    if facts is None:
        return None
    call = run.call.forwarded(*run.call.args)
    call.module = run.module
    return Arrival(run, call, facts)


def arrivals_at_crash(ctx: Context, *kinds: str, **wanted: int) -> list[Arrival]:
    """The layers on the failing line that may have these attributes, the surest first."""
    found = []
    for run in ctx.at_crash(training_events.ModuleCall):
        is_kind = run.module.cls.site is None and any(k in run.module.cls.name for k in kinds)
        own = {name: run.module.get(name) for name in wanted}
        if is_kind and all(sizes.number(own[n]) in (None, wanted[n]) for n in wanted):
            if (arrival := arrival_of(run)) is not None:
                found.append((None in map(sizes.number, own.values()), arrival))
    return [arrival for _, arrival in sorted(found, key=lambda pair: pair[0])]


def constructor_of(layer: objects.Instance | None) -> Call | None:
    """Only where the user's code calls it."""
    made = layer.made_by if layer is not None and layer.cls.site is None else None
    return made if made is not None and made.written and made.site.callee else None


class Argument(NamedTuple):
    site: Site
    call: Call


def argument_for(ctx: Context, layer: objects.Instance | None, name: str) -> Argument | None:
    """The expression that sets an attribute of this layer, and of no other."""
    call = constructor_of(layer)
    site = syntax.argument_of(call.site, name, _POSITIONS.get(name, 0)) if call else None
    if layer is None or call is None or site is None:
        return None
    if call.site.callee != layer.cls.name and not any(
        value is layer.get(name) for own, value in call.written if own == site
    ):
        return None
    others = {run.module for run in ctx.trace.events(training_events.ModuleCall)} - {layer}
    stacks = [list(other.made_by.stack()) for other in others if other.made_by is not None]
    while any(c.site == call.site and c is not call and c.written for s in stacks for c in s):
        passed = sizes.passed_from(site, call)
        if passed is None or not expressions.is_only_use(site):
            return None
        site, call = passed
    return Argument(site, call)


def fits_elsewhere(ctx: Context, arrival: Arrival, axis: int, expected: dims.Dim) -> bool:
    """Whether another call gives the layer what it expects, so that it must not change."""
    for run in ctx.trace.events(training_events.ModuleCall):
        other = arrival_of(run) if run.module is arrival.layer else None
        tail = shapes.known_tail(shapes.settled(other.input.shape)) if other else ()
        if len(tail) >= -axis and dims.usually(tail[axis]) == dims.usually(expected):
            return True
    return False


def resizing(
    argument: Argument | None, name: str, old: dims.Dim, factors: Sequence[dims.Dim]
) -> list[Fix]:
    code = argument and resized(*argument, old, factors)
    if argument is None or not code:
        return []
    size, (site, call) = wording.show_size(dims.product(factors)), argument
    # A number belongs where the caller chooses the size, not in place of the parameter.
    while code == size and expressions.is_only_use(site):
        passed = sizes.passed_from(site, call)
        if passed is None or expressions.parameter_in(passed[0]):
            break
        site, call = passed
    shown = size if code == size else f"`{code}`"
    return [Fix(f"Set {name} to {shown}", (Replace(site, code),))]


def appending(site: Site | None, method: str, arguments: str = "") -> list[Fix]:
    if site is None:
        return []
    return [Fix(f"Add `.{method}({arguments})`", (AppendMethodCall(site, method, arguments),))]


def unbatched_input(ctx: Context, arrival: Arrival, rank: int) -> Site | None:
    """The argument of the outermost module, if it has this rank and leads to the arrival."""
    ancestors = set(sizes.history(arrival.input.node))
    for run in reversed(sizes.calls_around(ctx.trace, arrival.event)):
        outer = arrival_of(run)
        if outer is not None and outer.input.node in ancestors and not run.inputs[1:]:
            if outer.dims is None or len(outer.dims) == rank:
                return outer.expression
    return None
