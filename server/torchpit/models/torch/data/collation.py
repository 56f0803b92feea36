"""`default_collate`: samples become one batch of the same structure."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from torchpit.engine.joins import depends_on, generalise_facts
from torchpit.engine.live_calls import LiveCall
from torchpit.engine.world import World
from torchpit.facts.devices import CPU, Device
from torchpit.facts.dims import Dim
from torchpit.facts.dtypes import DType
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.layouts import CONTIGUOUS
from torchpit.facts.sequences import List, Many, Tuple, exact, length, samples
from torchpit.facts.shapes import OpenShape, Shape
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import Const, Dict, Either, Integer, Unknown, alternatives, is_number
from torchpit.models.kit.classes import STR, class_of
from torchpit.models.kit.results import (
    SAVES_NOTHING,
    change_facts,
    new_leaf,
    new_result,
    set_bounds,
)
from torchpit.models.torch.data.labels import bounds_of_labels
from torchpit.models.torch.data.screening import is_uncollatable
from torchpit.models.torch.ops.numpy_bridge import tensor_from

_DTYPE_OF_TYPE: dict[type, DType] = {bool: DType.bool, int: DType.int64, float: DType.float64}
_DEEPEST_SAMPLE = 5


def dtype_of_number(number: Value) -> DType | None:
    """What NumPy and collation make of it."""
    if isinstance(number, Const):
        return _DTYPE_OF_TYPE.get(type(number.value))
    if isinstance(number, Unknown) and number.python_type not in (int, bool):
        return number.dtype
    is_bool = isinstance(number, Unknown) and number.python_type is bool
    return (
        DType.bool if is_bool else DType.int64 if isinstance(number, (Integer, Unknown)) else None
    )


def possible_values(world: World, value: Value) -> list[Value]:
    value = world.resolve(value)
    if isinstance(value, Either):
        return [*possible_values(world, value.then), *possible_values(world, value.otherwise)]
    return [value]


class Collation:
    def __init__(self, call: LiveCall, size: Dim, device: Device | None = CPU) -> None:
        """`device` is where the parts of a sample that are out of sight lie."""
        self._call, self._size, self._device = call, size, device

    def of(self, candidates: Sequence[Value], depth: int = 0, *, in_tuple: bool = False) -> Value:
        """Each sample is like one of `candidates`."""
        leaves = [leaf for v in candidates for leaf in possible_values(self._call.world, v)]
        values = [value for value in leaves if not is_uncollatable(value)]
        if not values or depth > _DEEPEST_SAMPLE:
            return Unknown("a batch that cannot be made")
        if all(isinstance(value, (Tensor, Array)) for value in values):
            return self._stacked(values)
        if all(map(is_number, values)):
            dtypes = set(map(dtype_of_number, values))
            dtype = dtypes.pop() if len(dtypes) == 1 else None
            numbers = new_leaf(self._call, (self._size,), dtype, CPU)
            return set_bounds(self._call, numbers, bounds_of_labels(values))
        if all(class_of(value) is STR for value in values):
            texts = [Many((Unknown("text", str),), (Unknown("text", str),), self._size)]
            return Tuple(texts) if in_tuple else List(texts)
        return self._columns(values, depth) or self._entries(values, depth) or self._opaque(values)

    def _stacked(self, values: list[Value]) -> Tensor:
        call = self._call
        tensors = [tensor_from(call, v) if isinstance(v, Array) else v for v in values]
        parts = [tensor for tensor in tensors if isinstance(tensor, Tensor)]
        facts = reduce(lambda a, b: generalise_facts(None, a, b), (part.facts for part in parts))
        sample = Tensor(facts)
        # Samples of rank 4 and 5 may be channels-last, which `stack` keeps.
        is_plain = facts.layout is None or facts.layout.is_row_major
        layout = CONTIGUOUS if is_plain or 0 < len(sample.dims or ()) < 4 else None
        shape = self._with_batch(sample.shape)
        batch = new_result(
            call,
            "stack",
            shape,
            facts.dtype,
            facts.device,
            layout,
            inputs=parts,
            saves=SAVES_NOTHING,
        )
        return set_bounds(call, batch, facts.bounds and facts.bounds.of_part())

    def _with_batch(self, shape: Shape) -> Shape:
        if isinstance(shape, OpenShape):
            return OpenShape(shape.tail, first=self._size)
        return (self._size, *shape)

    def _columns(self, values: list[Value], depth: int) -> Value | None:
        rows = [value for value in values if isinstance(value, (List, Tuple))]
        if len(rows) < len(values):
            return None
        listed = [exact(row.items) for row in rows]
        if None in listed:
            elements = [element for row in rows for element in samples(row.items)]
            if len(rows) > 1 or len(rows[0].items) > 1:
                return None
            first, later = (self.of(elements, depth + 1, in_tuple=True) for _ in range(2))
            return List([Many((first,), (later,), length(rows[0].items))])
        if len({len(row or ()) for row in listed}) > 1:
            return None
        columns = zip(*(row or () for row in listed), strict=True)
        collated = [self.of(column, depth + 1, in_tuple=True) for column in columns]
        fields = rows[0].fields if isinstance(rows[0], Tuple) else ()
        return Tuple(collated, fields) if fields else List(collated)

    def _entries(self, values: list[Value], depth: int) -> Value | None:
        mappings = [value for value in values if isinstance(value, Dict)]
        if len(mappings) < len(values):
            return None
        tables = [mapping.entries() for mapping in mappings]
        entries: dict[object, Value] = {}
        for key in dict.fromkeys(key for table in tables for key in table):
            column = [leaf for table in tables for leaf in alternatives(table.get(key, ABSENT))]
            entries[key] = self.of([leaf for leaf in column if leaf is not ABSENT], depth + 1)
            if ABSENT in column:
                is_there = self._call.world.conditions.test(("has key", mappings[0], key))
                entries[key] = Either(is_there, entries[key], ABSENT)
        return Dict(entries, is_open=any(mapping.is_open for mapping in mappings))

    def _opaque(self, values: list[Value]) -> Unknown:
        """Whatever it is, the tensors in it are fresh from `stack`."""
        shadows = [v.shadow if isinstance(v, Unknown) else v for v in values]
        tensors = [shadow for shadow in shadows if isinstance(shadow, Tensor)]
        is_plain = all(t.facts.device in (CPU, None) and not t.facts.requires_grad for t in tensors)
        if not is_plain:
            return Unknown("a batch", depends=reduce(int.__or__, map(depends_on, values)))
        batch = self._unknown_part(True, None)
        if len(values) == len(tensors) == 1 and batch.shadow is not None:
            own, known = batch.shadow.facts, tensors[0]
            own = own._replace(shape=self._with_batch(known.shape), dtype=known.facts.dtype)
            change_facts(self._call, batch.shadow, own)
        return batch

    def _unknown_part(self, has_batch: bool, whole: Unknown | None) -> Unknown:
        part = Unknown("a batch of samples that are out of sight")
        shape = OpenShape(first=self._size if has_batch else None)
        part.shadow = new_leaf(self._call, shape, None, self._device)
        if whole is not None:  # it is as old as the batch, whichever branch first asks for it
            part.serial = part.shadow.serial = shape.serial = whole.serial
        self._call.world.closures.make_part[part] = partial(self._unknown_part, whole=part)
        return part
