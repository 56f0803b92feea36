"""jaxtyping: `Float[Tensor, "batch 3 h w"]`. A name means one size throughout a call."""

from __future__ import annotations

import re

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import Dim, as_symbol, conflict
from torchpit.facts.dtypes import Category, DType
from torchpit.facts.faults.modules import AnnotationContradicted
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.sequences import Tuple
from torchpit.facts.shapes import Dims, OpenShape, Shape
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, TRUE, Const, Unknown, integer
from torchpit.models.kit.arguments import Invalid
from torchpit.models.kit.classes import TENSOR
from torchpit.models.kit.conversions import as_dims, as_elements, as_tensor, as_text, size_tuple
from torchpit.models.kit.registry import define, function, method
from torchpit.models.kit.results import change_facts

_FAMILY, _ANNOTATION = Class("AbstractDtype"), Class("AbstractArray")
_NAME, _AXES = "<name>", "<axes>"
_OFFSET = re.compile(r"(\d+\*)?([^\W\d]\w*)(\*\d+|//\d+)?([+-]\d+)?")


def _of(*categories: Category) -> frozenset[DType]:
    return frozenset(dtype for dtype in DType if dtype.category in categories)


_DTYPES = {
    **{dtype.name.title(): frozenset({dtype}) for dtype in DType if dtype.name[0] not in "bu"},
    "Bool": frozenset({DType.bool}),
    "BFloat16": frozenset({DType.bfloat16}),
    "UInt8": frozenset({DType.uint8}),
    "Float": _of(Category.FLOAT),
    "Int": _of(Category.INTEGER) - {DType.uint8},
    "Integer": _of(Category.INTEGER),
    "Complex": _of(Category.COMPLEX),
    "Inexact": _of(Category.FLOAT, Category.COMPLEX),
    "Real": _of(Category.FLOAT, Category.INTEGER),
    "Num": _of(Category.FLOAT, Category.INTEGER, Category.COMPLEX),
    "Shaped": frozenset(DType),
}
for _name in _DTYPES:
    _family = Instance(_FAMILY)
    # Open from the start, so that no analysis writes to what all of them share.
    _family.slots.update({_NAME: Const(_name), Instance.IS_OPEN: TRUE})
    define(f"jaxtyping.{_name}", _family)


@method(_FAMILY, "__getitem__")
def _annotation(call: LiveCall) -> Value:
    parts = as_elements(call.world, call.args[-1]) if call.args else None
    if parts and len(parts) == 2 and parts[0] is TENSOR and isinstance(call.args[0], Instance):
        if as_text(parts[1]) is not None:
            annotation = Instance(_ANNOTATION, call.record)
            annotation.slots.update({_NAME: call.args[0].get(_NAME), _AXES: parts[1]})
            return annotation
    return Unknown("an annotation")


@function("jaxtyping.jaxtyped")
def _checked(call: LiveCall) -> Value:
    return call.args[0] if call.args else call.world.closures.native("jaxtyped", _checked)


class _Declaration:
    def __init__(self, call: LiveCall, axes: str, tensor: Tensor) -> None:
        self._call, self._axes, self._tensor = call, axes, tensor
        self._bound_here: dict[str, Dims] = {}

    def _bound(self, name: str) -> Dims | None:
        """An annotation in a loop binds its names anew in each pass."""
        slots, world = self._call.scope.slots, self._call.world
        if name in self._bound_here:
            return self._bound_here[name]
        sizes = world.resolve(slots.get(f"<size {name}>", ABSENT))
        is_own = slots.get(f"<binder of {name}>") == self._place()
        return as_dims(world, sizes) if isinstance(sizes, Tuple) and not is_own else None

    def _place(self) -> Value:
        node = self._call.site.node
        return Const((node.lineno, node.col_offset))

    def _bind(self, name: str, sizes: Dims) -> None:
        self._bound_here[name] = sizes
        scope, heap = self._call.scope, self._call.world.heap
        if scope.parent is not None:  # a script reuses names freely
            heap.write(scope, f"<size {name}>", size_tuple(sizes))
            heap.write(scope, f"<binder of {name}>", self._place())

    def _expected(self, token: str) -> Dim | None:
        if token.isdecimal():
            return int(token[:18])
        match = _OFFSET.fullmatch(token)
        sizes = self._bound(match[2]) if match and len(token) < 64 else None
        if match is None or sizes is None:
            return None
        before, _, after, offset = match.groups("")
        size = sizes[0] * int(before[:-1] or 1)
        if after.startswith("//"):
            size = size // max(int(after[2:]), 1)
        elif after:
            size = size * int(after[1:])
        return size + int(offset or 0)

    def _size(self, token: str, actual: Dim, axis: int) -> Dim:
        token = token.rpartition("=")[2]
        if token.startswith(("#", "_", "?")):
            return actual
        expected, symbol = self._expected(token), as_symbol(actual)
        if expected is None:
            if token.isidentifier():
                self._bind(token, (actual,))
                if symbol is not None:
                    symbol.name = symbol.name or token
            return actual
        self._compare(token, expected, actual, axis)
        is_free = symbol is not None and symbol.usual is None and symbol.name is None
        return expected if is_free else actual

    def _compare(self, token: str, expected: Dim, actual: Dim, axis: int) -> None:
        defaults = conflict(expected, actual)
        if defaults is not None:
            facts, size = self._tensor.facts, integer(expected)
            raise Invalid(
                AnnotationContradicted(
                    self._call.record, facts, "size", token, axis, size, assumptions=defaults
                )
            )

    def shape(self) -> Shape:
        """What is known once the annotation is believed. Raises `Invalid`."""
        tokens = self._axes.split()
        stars = [
            i
            for i, t in enumerate(tokens)
            if t == "..." or "*" in t[: len(t) - len(t.lstrip("#*_?"))]
        ]
        shape = self._tensor.shape
        if len(stars) > 1:
            return shape
        head, tail = (tokens[: stars[0]], tokens[stars[0] + 1 :]) if stars else (tokens, [])
        star = tokens[stars[0]] if stars else ""
        middle = (
            (self._bound(star) if star[1:].isidentifier() and star[1] != "_" else None)
            if stars
            else ()
        )
        fixed = len(head) + len(tail)
        if isinstance(shape, OpenShape):
            if middle is None:
                last = shape.last(max(len(tail), len(shape.tail)))
                kept = last[: len(last) - len(tail)]
                sizes = self._sizes(tail, last[len(kept) :], -len(tail))
                return shape if (*kept, *sizes) == shape.tail else OpenShape((*kept, *sizes))
            if len(shape.tail) > fixed + len(middle):
                return shape
            shape = shape.with_rank(fixed + len(middle))
        if len(shape) < fixed or (middle is not None and len(shape) != fixed + len(middle)):
            raise Invalid(
                AnnotationContradicted(self._call.record, self._tensor.facts, "rank", self._axes)
            )
        end = len(shape) - len(tail)
        between = shape[len(head) : end]
        for axis, pair in enumerate(zip(middle or (), between, strict=False), len(head)):
            self._compare(star, *pair, axis)
        if middle is None and star[1:].isidentifier():
            self._bind(star, between)
        first = self._sizes(head, shape[: len(head)], 0)
        return (*first, *(middle or between), *self._sizes(tail, shape[end:], end))

    def _sizes(self, tokens: list[str], actual: Dims, start: int) -> Dims:
        pairs = enumerate(zip(tokens, actual, strict=True), start)
        return tuple(self._size(token, size, axis) for axis, (token, size) in pairs)


@method(_ANNOTATION, "<declare>")
def _declare(call: LiveCall) -> Value:
    annotation, value = call.args
    assert isinstance(annotation, Instance)
    name, axes = annotation.get(_NAME), annotation.get(_AXES)
    assert isinstance(name, Const) and isinstance(axes, Const)
    tensor, allowed = as_tensor(call, value), _DTYPES[name.value]
    facts = tensor.facts
    try:
        if facts.dtype is not None and facts.dtype not in allowed:
            raise Invalid(AnnotationContradicted(call.record, facts, "dtype", name.value))
        shape = _Declaration(call, axes.value, tensor).shape()
    except Invalid as invalid:
        if invalid.fault is not None:
            call.world.emit(invalid.fault)
        return NONE
    if shape != tensor.shape:
        layout = facts.layout if facts.layout and facts.layout.is_row_major else None
        origins = facts.origins._replace(shape=call.record)
        facts = facts._replace(shape=shape, layout=layout, origins=origins)
    if facts.dtype is None and len(allowed) == 1:
        facts = facts._replace(
            dtype=next(iter(allowed)), origins=facts.origins._replace(dtype=call.record)
        )
    if facts is not tensor.facts:
        change_facts(call, tensor, facts)
    return NONE
