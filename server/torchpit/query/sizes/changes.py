"""Where a wrong size has to change, and to what.

An int remembers the literal or the arithmetic that gave it. If nothing else in the run relies on
that place, the number is wrong there: a constant, a default, or an argument of some call. If
something does, the number is right and this use of it is wrong, so the use changes, to code that
holds for every caller. Otherwise, and if the number comes from out of sight, nothing is edited.

    HIDDEN = 64                      # the LSTM relies on it, so it stays
    nn.LSTM(8, HIDDEN, bidirectional=True)
    nn.Linear(HIDDEN, 2)             # becomes HIDDEN * 2
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from torchpit.facts.autograd_graph import Node
from torchpit.facts.calls import Call
from torchpit.facts.dims import Dim, is_equal, product
from torchpit.facts.events.modules import ModuleCall
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance
from torchpit.facts.sequences import List, Tuple, samples
from torchpit.facts.shapes import known_tail, settled
from torchpit.facts.tensors import Facts
from torchpit.facts.values import Origin, Unknown, origin_of
from torchpit.query import dataflow, modules, syntax, tensors, variables
from torchpit.query.modules import constructor_of
from torchpit.query.sizes.formulas import from_settings, with_same_names
from torchpit.query.sizes.numbers import number
from torchpit.query.syntax.definitions import label_of
from torchpit.query.trace import Trace
from torchpit.query.variables.bindings import is_stable
from torchpit.source.files import Site

__all__ = ["Argument", "Resizing", "argument_of", "layer_argument", "passing"]

_INPUT_WIDTHS = (
    *("in_features", "in_channels", "input_size"),
    *("num_features", "num_channels", "normalized_shape"),
)
_OUTPUT_WIDTHS = ("out_features", "out_channels", "hidden_size", "embedding_dim")
_POSITIONS = {"in2_features": 1, "num_channels": 1, "out_features": 1, "out_channels": 1}
_MOST_NODES = 400


class Argument(NamedTuple):
    site: Site
    call: Call
    value: Value


class Change(NamedTuple):
    site: Site
    code: str | None  # None if no edit is sure to be right
    label: str | None = None  # of a constant or a default, such as "`WIDTH`"


def argument_of(call: Call, name: str, position: int) -> Argument | None:
    """Like `syntax.argument_of`, with the value that the argument had in this call."""
    site = syntax.argument_of(call.site, name, position)
    return next((Argument(own, call, value) for own, value in call.written if own == site), None)


def layer_argument(layer: Instance | None, name: str) -> Argument | None:
    """The expression that sets an attribute of a layer."""
    call = constructor_of(layer)
    found = argument_of(call, name, _POSITIONS.get(name, 0)) if call else None
    if layer is None or layer.made_by is None or layer.cls.site is not None:
        return None
    if found and (found.call.site.callee == layer.cls.name or found.value is layer.get(name)):
        return found
    origin = origin_of(layer.get(name))  # passed by `**` or by `instantiate`
    is_key = origin is not None and origin.site.file.is_config
    return Argument(origin.site, layer.made_by, layer.get(name)) if origin and is_key else None


def passing(argument: Argument) -> Iterator[Argument]:
    """An argument, then what each caller passes for it."""
    site, call, value = argument
    yield argument
    while passed := dataflow.passed_from(site, call):
        site, call = passed
        yield Argument(site, call, value)


def _sources(value: Value) -> Iterator[object]:
    """Each place and each unknown that went into a number, or into those of a tuple."""
    pending = [value]
    for part in pending:
        if len(pending) > _MOST_NODES:
            return
        if origin := origin_of(part):
            yield origin.site
            pending += origin.operands
        elif isinstance(part, Tuple | List):
            pending += samples(part.items)
        elif isinstance(part, Unknown) or number(part) is not None:
            yield id(part)
            pending += part.operands if isinstance(part, Unknown) else ()


def _is_made_of_literals(origin: Origin) -> bool:
    parts = (origin_of(operand) for operand in origin.operands)
    return all(
        part and origin.site in syntax.ancestors(part.site) and _is_made_of_literals(part)
        for part in parts
    )


class Resizing:
    """An `argument` that gives `old`, where the tensor `data` needs the product of `factors`."""

    def __init__(
        self,
        trace: Trace,
        argument: Argument,
        old: Dim,
        factors: Sequence[Dim],
        data: Node,
        layer: Instance | None,
    ) -> None:
        self._trace, self._argument, self._layer = trace, argument, layer
        self._old, self._factors, self._data = old, factors, data
        self._new = number(product(factors))
        self._chain = list(passing(argument))

    def change(self) -> Change:
        value, old = self._argument.value, number(self._old)
        # A traceback may come from a run with other flags, or from before an edit.
        is_known = old is not None and self._new is not None and number(value) == old
        found = is_known and (self._at_origin(value, self._factors) or self._at_use())
        return found or self._one_more() or Change(self._own_use.site, None)

    def _at_origin(self, value: Value, factors: Sequence[Dim]) -> Change | None:
        origin, old = origin_of(value), number(value)
        if origin is None or not old:
            return None
        site = origin.site
        call = next((own.call for own in self._chain if own.site == site), None)
        if _is_made_of_literals(origin):
            if self._is_relied_on(site):
                return None
            return Change(site, from_settings(site, call, factors), label_of(site))
        named = list(self._named_factors(value))
        wrong = [part for part in named if not self._is_in_use(part)]
        if not wrong or any(number(part) in map(number, factors) for part in wrong):
            code = None if self._is_relied_on(site) else with_same_names(site, call, old, factors)
            if code:
                return Change(site, code, label_of(site))
        known = [number(factor) for factor in factors]
        wrong = [part for part in wrong if number(part) not in known]
        if len(wrong) != 1 or wrong[0] is value or named.count(wrong[0]) > 1:
            return None
        rest, new = old // (number(wrong[0]) or old), number(product(factors)) or 0
        return None if new % rest else self._at_origin(wrong[0], [new // rest])

    def _named_factors(self, value: Value) -> Iterator[Value]:
        """What the names in a product stand for. Anything but a product is its own factor."""
        origin = origin_of(value)
        if origin is None or not syntax.factors_of(origin.site)[1:]:
            yield value
            return
        for operand in origin.operands:
            inner = origin_of(operand)
            if inner is None or origin.site not in syntax.ancestors(inner.site):
                yield operand
            elif not _is_made_of_literals(inner):
                yield from self._named_factors(operand)

    def _at_use(self) -> Change | None:
        site, call, value = self._own_use
        if self._is_shared_with_working_layer(call):
            return None
        code = self._width_of_producer(site, call)
        if code is None and self._is_in_use(value):
            code = with_same_names(site, call, number(value) or 0, self._factors)
            constant = variables.assigned_value(site)
            is_constant = constant is not None and syntax.integer_in(constant) is not None
            if (
                is_constant
                and site == self._argument.site
                and self._upstream.isdisjoint(_sources(value))
            ):
                code = from_settings(site, call, self._factors)
        return Change(site, code) if code else None

    def _one_more(self) -> Change | None:
        """`len(vocabulary) + 1` is right whatever the length, if the ids need one more."""
        if isinstance(self._old, int) and number(self._argument.value) != self._old:
            return None
        if self._layer is not None and any(
            self._layer.get(name) is self._argument.value for name in _INPUT_WIDTHS
        ):
            return None
        site, call, _ = self._own_use
        if not is_equal(product(self._factors), self._old + 1) or syntax.is_literal(site):
            return None
        return (
            None if self._is_shared_with_working_layer(call) else Change(site, f"{site.text} + 1")
        )

    @cached_property
    def _own_use(self) -> Argument:
        """The outermost expression that serves this argument alone, if it has to go that far."""
        found = self._argument
        is_right = self._is_in_use(found.value)
        for outer in self._chain[1:]:
            if is_right and not self._is_shared_with_working_layer(found.call):
                break
            found = outer
        return found

    def _width_of_producer(self, site: Site, call: Call) -> str | None:
        """The argument that sets the width of the layer before, if it means the same here."""
        producer = dataflow.last_reshaping(self._data).call
        for name in _OUTPUT_WIDTHS if producer else ():
            own = layer_argument(producer.module if producer else None, name)
            if own and producer and producer.module and producer.module.get(name) is own.value:
                for other in passing(own):
                    is_here = other.call.scope is call.scope and is_stable(other.site)
                    if is_here and number(other.value) == self._new and other.site != site:
                        return other.site.text
        return None

    def _is_in_use(self, value: Value) -> bool:
        return any(map(self._is_relied_on, _sources(value)))

    def _is_relied_on(self, source: object) -> bool:
        """Whether the data got its size from it, or another layer needs it to stay."""
        if source in self._upstream:
            return True
        takers, givers = (
            {
                run.module
                for run in self._runs
                for name in names
                if source in _sources(run.module.get(name))
            }
            for names in (_INPUT_WIDTHS, _OUTPUT_WIDTHS)
        )
        takers -= {self._layer}
        is_inner_width = takers and givers and not all(map(self._follows_input, takers | givers))
        return bool(is_inner_width) or any(map(self._may_work, takers))

    def _follows_input(self, layer: Instance) -> bool:
        """It belongs to a block that is told its input's width by this number, and by no other."""
        block = self._chain[-1].call
        if not self._chain[1:] or self._new in map(number, dict(block.written).values()):
            return False
        return layer.made_by is not None and any(call is block for call in layer.made_by.stack())

    def _is_shared_with_working_layer(self, call: Call) -> bool:
        """Whether the same line builds another layer that a change could break."""
        return any(
            any(outer.site == call.site and outer is not call for outer in made.stack())
            and self._may_work(run.module)
            for run in self._runs
            if (made := run.module.made_by) and run.module is not self._layer
            if self._layer is None or run.module.cls is self._layer.cls
        )

    def _may_work(self, layer: Instance) -> bool:
        """It gets its own width, or is a twin of the failing layer whose input is unknown."""
        widths = {number(layer.get(name)) for name in _INPUT_WIDTHS} - {None}
        own = constructor_of(self._layer)
        is_twin = own is not None and layer.made_by is not None and layer.made_by.site == own.site
        for run in self._runs:
            facts = run.input_facts[0] if run.module is layer and run.input_facts else ()
            if isinstance(facts, Facts):
                given = {number(size) for size in known_tail(settled(facts.shape))}
                if not widths or (widths & given and isinstance(run.output_facts, Facts | tuple)):
                    return True
            elif facts is None and is_twin and self._is_in_same_model(run):
                return True
        return False

    def _is_in_same_model(self, run: ModuleCall) -> bool:
        outer = modules.calls_around(self._trace, run)[-1]
        inside = self._trace.during(ModuleCall, outer.began, outer.at.time)
        return any(other.module is self._layer for other in inside)

    @cached_property
    def _runs(self) -> list[ModuleCall]:
        return [run for run in self._trace.events(ModuleCall) if run.module.cls.site is None]

    @cached_property
    def _upstream(self) -> set[object]:
        """The sources of each number that was given to an op or a layer on the data's way."""
        found: set[object] = set()
        pending = [self._data]
        for node in pending:
            if node.call is None or len(pending) > _MOST_NODES:
                pending += node.inputs if len(pending) <= _MOST_NODES else ()
                continue
            given = [*node.call.args, *node.call.kwargs.values()]
            if node.call.module is not None and node.call.module.cls.site is None:
                given += map(node.call.module.get, _OUTPUT_WIDTHS)
            found.update(source for value in given for source in _sources(value))
            parents = node.inputs or (facts.node for facts in tensors.operands_of(node.call))
            pending += (parent for parent in parents if parent not in pending)
        return found
