"""A tensor that reaches a layer, and edits of the layer or of that tensor."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from torchpit.query import (
    Call,
    Node,
    Site,
    dataflow,
    events,
    modules,
    sizes,
    syntax,
    tensors,
    values,
    wording,
)
from torchpit.rulekit import AppendMethodCall, Context, Fix, Note, Replace, note
from torchpit_rules.shapes.messages import show, subject


class Arrival(NamedTuple):
    event: events.Event
    call: Call  # its `module` is the layer, if one runs
    input: tensors.Facts

    @property
    def name(self) -> str:
        return subject(self.call)

    @property
    def layer(self) -> values.Instance | None:
        module = self.call.module
        return module if module is not None and module.cls.site is None else None

    @property
    def kind(self) -> str:
        return self.layer.cls.name if self.layer else ""

    @property
    def dims(self) -> sizes.Dims | None:
        return sizes.dims_of(self.input.shape)

    @property
    def expression(self) -> Site | None:
        return dataflow.expression_for(self.call, self.input.node)

    def failure(self) -> Note:
        return note(self.call.site, f"fails here, on {show(self.input.shape)}")


def arrival_of(run: events.ModuleCall) -> Arrival | None:
    facts = run.input_facts[0] if run.input_facts else None
    if not isinstance(facts, tensors.Facts):
        facts = tensors.facts_of(run.inputs[0]) if run.inputs else None
    if facts is None:
        return None
    return Arrival(run, replace(run.call, module=run.module), facts)


def fits_elsewhere(ctx: Context, arrival: Arrival, axis: int, expected: sizes.Dim) -> bool:
    """Whether another call gives the layer what it expects, so that it must not change."""
    for run in ctx.trace.events(events.ModuleCall):
        other = arrival_of(run) if run.module is arrival.layer else None
        tail = sizes.known_tail(sizes.settled(other.input.shape)) if other else ()
        if len(tail) >= -axis and sizes.usually(tail[axis]) == sizes.usually(expected):
            return True
    return False


class Resize(NamedTuple):
    """What to say and do about a layer's width."""

    place: Site
    advice: str  # to end the message with, where there is no fix
    built: list[Note]
    fixes: list[Fix]


def resizing(
    ctx: Context,
    layer: values.Instance,
    name: str,
    old: sizes.Dim,
    factors: Sequence[sizes.Dim],
    data: Node,
) -> Resize | None:
    """For a layer whose `name` is `old`, and that has to take the product of `factors`."""
    argument = sizes.layer_argument(layer, name)
    if argument is None:
        return None
    site, code, label = sizes.Resizing(ctx.trace, argument, old, factors, data, layer).change()
    is_there = syntax.statement_of(site) == syntax.statement_of(argument.site)
    built = [] if is_there else [note(argument.site, "the layer is built here")]
    outermost = argument.call.sites()[-1]
    if outermost.file not in (site.file, argument.site.file):
        built.insert(0, note(outermost, "the model is built here"))
    size = wording.show_size(sizes.product(factors))
    if code is None:
        is_useful = sizes.number(sizes.product(factors)) and not syntax.is_literal(site)
        return Resize(
            site, f": `{site.brief}` has to be {size} here" if is_useful else "", built, []
        )
    title = f"Set {label or name} to {code if code.isdigit() else f'`{code}`'}"
    return Resize(site, "", built, [Fix(title, (Replace(site, code),))])


def appending(site: Site | None, method: str, arguments: str = "") -> list[Fix]:
    if site is None:
        return []
    return [Fix(f"Add `.{method}({arguments})`", (AppendMethodCall(site, method, arguments),))]


def unbatched_input(ctx: Context, arrival: Arrival, rank: int) -> Site | None:
    """The argument of the outermost module, if it has this rank and leads to the arrival."""
    ancestors = set(dataflow.history(arrival.input.node))
    for run in reversed(modules.calls_around(ctx.trace, arrival.event)):
        outer = arrival_of(run)
        if outer is not None and outer.input.node in ancestors and not run.inputs[1:]:
            if outer.dims is None or len(outer.dims) == rank:
                return outer.expression
    return None
