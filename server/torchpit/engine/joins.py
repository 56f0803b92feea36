"""Merges what two paths know into what holds on both."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from itertools import takewhile
from operator import is_
from typing import Any

from torchpit.facts.autograd_graph import Graph, Node, Storage
from torchpit.facts.conditions import Condition, Test
from torchpit.facts.devices import join_devices
from torchpit.facts.dims import (
    PRIME,
    Dim,
    Symbol,
    as_symbol,
    from_symbol,
    is_equal,
    is_greater,
    unknown_size,
)
from torchpit.facts.heap import ABSENT, HeapObject, Value
from torchpit.facts.layouts import Layout
from torchpit.facts.objects import Class, Function, Instance
from torchpit.facts.ranks import CountByRank, SizeByRank, parts_ranks, rank_tests
from torchpit.facts.sequences import (
    Items,
    List,
    Many,
    Optional,
    Tuple,
    exact,
    is_oversized,
    length,
    samples,
)
from torchpit.facts.shapes import OpenShape, Shape, known_tail, settled
from torchpit.facts.tensors import Array, Facts, Origins, Tensor
from torchpit.facts.values import (
    ROLE,
    Const,
    Either,
    Forgotten,
    Integer,
    Unknown,
    alternatives,
    integer,
    is_number,
)

_MOST_ALTERNATIVES = 8


def join_dims(test: Test | None, a: Dim, b: Dim) -> Dim:
    if is_equal(a, b):
        return a
    minimum = next((m for m in (1, 0) if is_greater(a, m - 1) and is_greater(b, m - 1)), None)
    if test is not None and parts_ranks(test, a, b):
        return from_symbol(CountByRank(test, minimum))
    first, second = as_symbol(a), as_symbol(b)
    names = {((symbol and symbol.name) or "").rstrip(PRIME) for symbol in (first, second)}
    name = first.name if first and len(names) == 1 else None
    is_by_rank = test is not None and bool(rank_tests([test]))
    symbol = (SizeByRank if is_by_rank else Symbol)(name, minimum=minimum)
    if test is not None and test.usually is not None and test.condition.assumptions:
        symbol.usual = a if test.usually else b
        symbol.assumptions = test.condition.assumptions
    return from_symbol(symbol)


def join_shapes(test: Test | None, a: Shape, b: Shape) -> Shape:
    a, b = settled(a), settled(b)
    if a == b:
        return a
    pairs = zip(reversed(known_tail(a)), reversed(known_tail(b)), strict=False)
    dims = tuple(reversed([join_dims(test, *pair) for pair in pairs]))
    has_rank = isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b)
    return dims if has_rank else OpenShape(dims)


def _join_layouts(a: Facts, b: Facts) -> Layout | None:
    if a.layout is None or b.layout is None or a.layout[:2] != b.layout[:2]:
        return None
    if a.layout.strides is not None and settled(a.shape) != settled(b.shape):
        return None
    return a.layout if a.layout.is_presumed else b.layout


def generalise_facts(test: Test | None, a: Facts, b: Facts) -> Facts:
    """What holds of both, with the graph and the storage of `b`."""
    origins = a.origins
    if None in origins:
        origins = Origins(*(x or y for x, y in zip(origins, b.origins, strict=True)))
    return Facts(
        join_shapes(test, a.shape, b.shape),
        b.storage,
        b.node,
        b.dtype if a.dtype == b.dtype else None,
        join_devices(test, a.device, b.device),
        _join_layouts(a, b),
        b.requires_grad if a.requires_grad == b.requires_grad else None,
        b.is_leaf if a.is_leaf == b.is_leaf else None,
        origins,
        b.stamped_bounds if a.stamped_bounds == b.stamped_bounds else None,
    )


def as_module_state(merged: Tensor, *sources: Tensor) -> Tensor:
    """A tensor that is a parameter or a buffer on some path still moves with its module."""
    merged.is_parameter = all(source.is_parameter for source in sources)
    if not merged.is_parameter and any(s.is_parameter or s.is_buffer for s in sources):
        merged.slots[Tensor.IS_BUFFER] = Const(True)
    return merged


def dim_of(value: Value) -> Dim | None:
    """The value of an int, symbolic or not."""
    if type(value) is Const and type(value.value) is int:
        return value.value
    return value.dim if type(value) is Integer else None


def depends_on(value: Value) -> int:
    """The graph nodes from which `value` may have been computed."""
    if type(value) is Tensor:
        return value.facts.node.may
    if isinstance(value, Unknown):
        return value.depends | (value.shadow.facts.node.may if value.shadow else 0)
    mask = 0
    if type(value) is Either:
        mask = depends_on(value.then) | depends_on(value.otherwise)
    elif type(value) is Tuple or type(value) is List:
        for item in value.items:
            if type(item) is Tensor or isinstance(item, Unknown):
                mask |= depends_on(item)
    return mask


def read_from(*values: Value) -> Node | None:
    """A tensor or an array whose elements went into one of these, outside autograd."""
    for value in values:
        if type(value) is Array:
            return value.tensor.facts.node
        if isinstance(value, Unknown) and value.read_from is not None:
            return value.read_from
    return None


def one_of(values: list[Value], reason: str) -> Unknown:
    """An unknown that is one of `values`, so that what is done to it reaches them."""
    types: set[type | None] = set()
    depends = 0
    aliases: list[Value] = []
    for value in values:
        if isinstance(value, Unknown):
            types.add(value.python_type)
            depends |= depends_on(value) if value.shadow else value.depends
            aliases += value.aliases
        elif type(value) is Const:
            types.add(type(value.value) if isinstance(value.value, (str, int, float)) else None)
        elif type(value) is Integer:
            types.add(int)
        else:
            types.add(None)
            depends |= depends_on(value)
            aliases.append(value)
    is_numeric = len(types) > 1 and all(map(is_number, values))
    result = Forgotten(reason, float if is_numeric else types.pop() if len(types) == 1 else None)
    result.depends, result.read_from = depends, read_from(*values)
    result.aliases = tuple(dict.fromkeys(aliases))
    return result


def shuffled(items: Items, *, keeps_length: bool = False) -> Items:
    """Some of the elements, in an order that is not known."""
    listed = list(dict.fromkeys(samples(items)))
    if not listed:
        return ()
    size = length(items) if keeps_length else unknown_size(minimum=0)
    first, later = (one_of(listed, "an element at an unknown place") for _ in range(2))
    return (Many((first,), (later,), size),)


def bounded(items: Items) -> Items:
    return shuffled(items, keeps_length=True) if is_oversized(items) else items


class Joiner:
    def __init__(self, graph: Graph, note_op: Callable[[Node], Node]) -> None:
        self.graph, self._note_op = graph, note_op

    def slots(self, test: Test, owner: HeapObject, key: Hashable, a: Any, b: Any) -> Any:
        if a is b:
            return a
        if isinstance(owner, OpenShape):
            return a if a == b else None
        if isinstance(owner, List):
            return self.items(test, a, b)
        if isinstance(a, Facts):
            return self.facts(test, a, b)
        return self.values(test, a, b)

    def values(self, test: Test, a: Value, b: Value) -> Value:
        if type(a) is Either or type(b) is Either:
            a, b = _under(test, a), _under(test.negated, b)
        if a is b or a == b:
            return a
        if type(a) is not Either and type(b) is not Either:
            return self._merge_alike(test, a, b) or Either(test, a, b)
        if test.rests_on_defaults:
            a, b = (a, _as_rare(b, a)) if test.usually else (_as_rare(a, b), b)
        leaves = [*alternatives(a), *alternatives(b)]
        if len(leaves) > _MOST_ALTERNATIVES:
            return one_of([leaf for leaf in leaves if leaf is not ABSENT], "many possible values")
        return Either(test, a, b)

    def _merge_alike(self, test: Test, a: Value, b: Value) -> Value | None:
        if a is ABSENT or b is ABSENT or type(a) is Const or type(b) is Const:
            return None
        a, b = _in_role(a), _in_role(b)
        if a is b:
            return a
        if isinstance(a, Tensor) and isinstance(b, Tensor):
            return as_module_state(Tensor(self.facts(test, a.facts, b.facts)), a, b)
        if isinstance(a, Array) and isinstance(b, Array):
            return Array(Tensor(self.facts(test, a.tensor.facts, b.tensor.facts)))
        if isinstance(a, Tuple) and isinstance(b, Tuple):
            left, right = exact(a.items), exact(b.items)
            if left is not None and right is not None and len(left) == len(right):
                merged = (self.values(test, *pair) for pair in zip(left, right, strict=True))
                return Tuple(merged, a.fields if a.fields == b.fields else (), kind=a.kind)
        return None

    def facts(self, test: Test, a: Facts, b: Facts) -> Facts:
        facts = generalise_facts(test, a, b)
        node = a.node
        if node is not b.node:
            node = self._note_op(self.graph.join(a.node, b.node, facts.requires_grad))
            if a.device and b.device and a.device.kind != b.device.kind:
                node.devices = test, a, b
        return facts._replace(storage=a.storage if a.storage is b.storage else Storage(), node=node)

    def items(self, test: Test, a: Items, b: Items) -> Items:
        left, right = exact(a), exact(b)
        if left is not None and right is not None and len(left) == len(right):
            if not any(map(_are_distinct_weights, left, right)):
                return tuple(map(partial(self.values, test), left, right))
        common = len(list(takewhile(bool, map(is_, a, b))))
        then, otherwise = a[common:], b[common:]
        if not then and not otherwise:
            return a
        size = join_dims(test, length(then), length(otherwise))
        return bounded((*a[:common], Optional(test, then, otherwise, size)))

    def merge(self, value: Value) -> Value:
        """`value` with no alternatives, for a use that cannot follow each."""
        if not isinstance(value, Either):
            return value
        if value.merged is None:
            value.merged = self._merge(
                value.test, self.merge(value.then), self.merge(value.otherwise)
            )
            # What the first branch that asks for it learns of it must not outlive that branch.
            for part in (value.merged, getattr(value.merged, "shape", None)):
                if isinstance(part, (Unknown, OpenShape)):
                    part.serial = min(part.serial, value.serial)
        return value.merged

    def merge_all(self, values: list[Value]) -> Value:
        """One value that stands for each of `values`."""
        merged = values[0]
        for value in values[1:]:
            merged = self._merge(Test(Condition()), self.merge(merged), self.merge(value))
        return merged

    def _merge(self, test: Test, a: Value, b: Value) -> Value:
        if a is ABSENT or b is ABSENT or a is b or a == b:
            return b if a is ABSENT else a
        left, right = dim_of(a), dim_of(b)
        if left is not None and right is not None:
            return integer(join_dims(test, left, right))
        if isinstance(a, Unknown) and isinstance(b, Unknown) and a.has_dim and b.has_dim:
            if parts_ranks(test, a.dim, b.dim):  # as a counter that was read from a checkpoint
                counter = one_of([a, b], "one of several values")
                counter.dim = from_symbol(CountByRank(test))
                return counter
        return self._merge_alike(test, a, b) or one_of([a, b], "one of several values")


def has_objects(value: Value) -> bool:
    return any(isinstance(leaf, (Instance, Class, Function)) for leaf in alternatives(value))


def _as_rare(rare: Value, usual: Value) -> Value:
    """What other settings give becomes one unknown, rather than drown what the defaults give."""
    leaves = alternatives(rare)
    is_too_many = len(leaves) + len(alternatives(usual)) > _MOST_ALTERNATIVES
    if len(leaves) > 1 and has_objects(usual) and ABSENT not in leaves:
        if is_too_many or any(isinstance(leaf, Unknown) for leaf in leaves):
            return one_of(list(leaves), "what other settings give")
    return rare


def _are_distinct_weights(a: Value, b: Value) -> bool:
    """Their join would be neither, and an optimizer is known by the very weights that it holds."""
    return a is not b and all(isinstance(one, Tensor) and one.is_parameter for one in (a, b))


def _in_role(value: Value) -> Value:
    role = value.slots.get(ROLE) if isinstance(value, Unknown) else None
    return role if isinstance(role, Tensor) else value


def _under(test: Test, value: Value) -> Value:
    if isinstance(value, Either) and value.test.condition is test.condition:
        return value.then if value.test == test else value.otherwise
    return value
