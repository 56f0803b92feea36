"""Where a size comes from: the ops, layers, loaders and arguments behind it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from torchpit.engine.joins import dim_of
from torchpit.facts.assumptions import FULL_BATCH
from torchpit.facts.autograd_graph import Node
from torchpit.facts.calls import Call
from torchpit.facts.dims import Dim, Symbol, as_symbol, symbols_in, usually
from torchpit.facts.events.core import Event, Pass
from torchpit.facts.events.loading import LoaderIterated
from torchpit.facts.events.modules import ModuleCall
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance, Scope
from torchpit.facts.sequences import List, Tuple, exact
from torchpit.facts.shapes import Dims, Shape, settled
from torchpit.facts.tensors import Array, Facts, Tensor
from torchpit.facts.values import Const, Dict, Unknown
from torchpit.query.timeline import Trace
from torchpit.source import expressions, syntax
from torchpit.source.files import Site

_LONGEST_HISTORY = 200


def number(size: Dim | Value | None) -> int | None:
    """In a run with no flags, on a full batch."""
    dim = dim_of(size) if isinstance(size, Value) else size
    usual = None if dim is None else usually(dim)
    return usual if isinstance(usual, int) else None


def dims_of(shape: Shape | None) -> Dims | None:
    shape = None if shape is None else settled(shape)
    return shape if isinstance(shape, tuple) else None


def facts_of(value: Value) -> Facts | None:
    if isinstance(value, Unknown):
        return value.shadow.facts if value.shadow else None
    tensor = value.tensor if isinstance(value, Array) else value
    return tensor.facts if isinstance(tensor, Tensor) else None


def history(node: Node) -> Iterator[Node]:
    """A node, then the first operand of each op in turn."""
    for _ in range(_LONGEST_HISTORY):
        yield node
        if not node.inputs:
            return
        node = node.inputs[0]


def last_reshaping(node: Node) -> Node:
    """The op that gave a tensor its shape, before those that keep it."""
    for step in history(node):
        before = step.inputs[0].shape if step.inputs else None
        if before is None or step.shape is None or settled(before) != settled(step.shape):
            return step
    return node


def written_arguments(call: Call) -> Iterator[tuple[Site, Value]]:
    """What the source passes where `call` happens, with the elements of lists written out."""
    for outer in call.stack():
        if outer.site != call.site:
            return
        for site, value in outer.written:
            yield site, value
            items = exact(value.items) if isinstance(value, List | Tuple) else None
            yield from zip(expressions.elements_of(site) or (), items or (), strict=False)


def expression_for(call: Call, node: Node) -> Site | None:
    """How the source spells an operand of `call`."""
    for site, value in written_arguments(call):
        if (facts := facts_of(value)) is not None and facts.node is node:
            return site
    return None


def calls_around(trace: Trace, event: Event) -> list[ModuleCall]:
    """The modules that are running at `event`, innermost first."""
    return [
        call for call in trace.events(ModuleCall) if call.began <= event.at.time <= call.at.time
    ]


def calls_after(trace: Trace, event: Event) -> Iterator[ModuleCall]:
    """The modules that start after `event` in the same run."""
    for later in islice(trace.run.events, event.at.time + 1, None):
        if later.at.entry is not event.at.entry:
            return
        if isinstance(later, ModuleCall) and later.began > event.at.time:
            yield later


def batch_in(dim: Dim) -> Symbol | None:
    return next((symbol for symbol in symbols_in(dim) if FULL_BATCH in symbol.assumptions), None)


def loader_around(trace: Trace, event: Event) -> LoaderIterated | None:
    """The innermost loop over a loader in which `event` happens."""
    for iterated in reversed(trace.events(LoaderIterated)):
        if iterated.at.time < event.at.time and pass_of(iterated, event) is not None:
            return iterated
    return None


def pass_of(iterated: LoaderIterated, event: Event) -> Pass | None:
    """The pass of the loop over a loader in which `event` happens."""
    first, own = iterated.at.passes, event.at.passes[: len(iterated.at.passes)]
    if not first or len(own) < len(first) or own[:-1] != first[:-1]:
        return None
    return own[-1] if own[-1].loop == first[-1].loop else None


def passed_from(site: Site, call: Call) -> tuple[Site, Call] | None:
    """If `site`, a part of `call`, is a parameter: what the caller passes for it."""
    parameter, caller = expressions.parameter_in(site), call.parent
    if parameter is None or caller is None or not caller.written:
        return None
    name, position = parameter
    receivers = len(caller.args) - len(expressions.positional_arguments(caller.site) or ())
    if receivers not in (0, 1) or position < receivers or caller.has_unknown_args:
        return None
    argument = syntax.argument_of(caller.site, name, position - receivers)
    return None if argument is None else (argument, caller)


def spelling_of_setting(symbol: Symbol, call: Call) -> str | None:
    """An expression that gives the setting where `call` is written."""
    scope: Scope | None = call.scope
    while scope is not None:
        for name, value in scope.slots.items():
            for suffix, part in _parts(value) if name != "self" else ():
                dim = dim_of(part) if isinstance(part, Value) else None
                if dim is not None and as_symbol(dim) is symbol:
                    if expressions.is_settled_before(name, call.site):
                        return f"{name}{suffix}"
        scope = scope.parent
    return None


def _parts(value: Value) -> Iterator[tuple[str, Value]]:
    yield "", value
    if isinstance(value, Instance):
        yield from ((f".{name}", part) for name, part in value.attributes())
    elif isinstance(value, Dict):
        for key, part in value.entries().items():
            if isinstance(key, Const) and isinstance(key.value, str) and key.value.isidentifier():
                yield f'["{key.value}"]', part


def seen_at(trace: Trace, site: Site) -> Facts | None:
    """The tensor that a name held when it was first read or assigned here."""
    seen = (observation.seen for observation in trace.run.observations.by_site.get(site, ()))
    return next((facts for facts in seen if isinstance(facts, Facts)), None)


def tensors_on_line(trace: Trace, path: Path, line: int) -> list[tuple[Site, Facts]]:
    """The names on a line that hold tensors, from left to right."""
    sites = [s for s in trace.run.observations.by_site if s.line == line and s.file.path == path]
    found = ((site, seen_at(trace, site)) for site in sorted(sites, key=lambda site: site.span))
    return [(site, facts) for site, facts in found if facts is not None]


def is_fixed(value: Value) -> bool:
    """Whether it is the same number in every run."""
    return isinstance(dim_of(value), int)


def operands_of(call: Call) -> Iterator[Facts]:
    """The tensors among the arguments, and in lists and tuples among them."""
    for value in (*call.args, *call.kwargs.values()):
        parts = exact(value.items) if isinstance(value, List | Tuple) else None
        yield from filter(None, map(facts_of, parts or (value,)))


def argument_behind(node: Node, size: int) -> Site | None:
    """The outermost argument that gives this size to a tensor from which `node` was made."""
    pending = [node]
    for step in islice(pending, _LONGEST_HISTORY):
        pending += step.inputs
        call = None if step.inputs else step.call
        pending += (facts.node for facts in operands_of(call)) if call else ()
        for site, value in written_arguments(call) if call else ():
            if call is not None and number(value) == size:
                while passed := passed_from(site, call):
                    site, call = passed
                return site
    return None


def definition_of(site: Site, call: Call | None) -> Site:
    """Follows a name that is written at `call` through assignments and parameters."""
    while call is not None and call.parent is not None and call.parent.site == call.site:
        call = call.parent
    for _ in range(_LONGEST_HISTORY):
        if call is not None and (passed := passed_from(site, call)):
            site, call = passed
        elif (value := expressions.assigned_value(site)) is not None:
            site = value
        else:
            break
    return site


def first_size(shape: Shape) -> Dim | None:
    shape = settled(shape)
    return next(iter(shape), None) if isinstance(shape, tuple) else shape.size(0)


def name_with_size(trace: Trace, at: Site, size: Dim) -> tuple[Site, int] | None:
    """A variable that holds a tensor with this size when `at` runs, and the axis."""
    function, start = syntax.function_of(at), syntax.statement_of(at).line
    latest = {
        site.text: site
        for site in sorted(trace.run.observations.by_site, key=lambda site: site.line)
        if site.file is at.file and site.line < start and expressions.is_binding(site)
        if syntax.function_of(site) == function
    }
    for name, site in latest.items():
        facts = seen_at(trace, site)
        own = (dims_of(facts.shape) or (first_size(facts.shape),)) if facts else ()
        if name.isidentifier() and size in own:
            return site, own.index(size)
    return None
