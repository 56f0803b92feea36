"""Arithmetic and subscripts."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any

from torchpit.engine.joins import depends_on, dim_of, read_from
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import Dim, product
from torchpit.facts.events.core import PossibleWrite
from torchpit.facts.events.timing import Elapsed, Reading
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Instance, Native
from torchpit.facts.sequences import List, Tuple
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import (
    NONE,
    Const,
    Either,
    External,
    Integer,
    Unknown,
    alternatives,
    integer,
    is_number,
    is_numpy_scalar,
)
from torchpit.models.kit import roles
from torchpit.models.kit.classes import BOOL, FLOAT, INT, class_of
from torchpit.models.kit.lookalikes import note_missing_loss, note_subscript, output_as_tensor
from torchpit.models.kit.registry import handler_of, lookup
from torchpit.models.kit.unseen import call_unseen, opaque_result

_FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    name: getattr(operator, f"__{name}__")
    for name in [
        "add",
        "sub",
        "mul",
        "truediv",
        "floordiv",
        "mod",
        "pow",
        "matmul",
        "lshift",
        "rshift",
        "and",
        "or",
        "xor",
    ]
}
_ON_SIZES = ("add", "sub", "mul", "floordiv", "mod")
_LARGEST_NUMBER = 2**128
_LONGEST_TEXT = 1000


def special_method(value: Value, name: str) -> Value:
    cls = class_of(value)
    return ABSENT if cls is None else cls.find(name)


def binary(name: str, left: Value, right: Value, call: LiveCall) -> Value:
    """`name` is as in the special method: "add", or "iadd" for the augmented form."""
    world = call.world
    left, right = world.resolve(left), world.resolve(right)
    if type(left) is Either or type(right) is Either:
        if _must_follow_each(left):
            return world.each_alternative(left, partial(binary, name, right=right, call=call))
        if _must_follow_each(right):
            return world.each_alternative(right, partial(binary, name, left, call=call))
        left, right = world.single(left), world.single(right)
    plain = name if name in _FUNCTIONS else name[1:]
    for side in (left, right):
        if type(side) is Const and side.value is None and plain != "mod":
            note_missing_loss(call, side)
    if isinstance(left, Const) and isinstance(right, Const):
        return _on_constants(plain, left.value, right.value)
    if plain == "sub" and isinstance(left, Reading) and isinstance(right, Reading):
        world.emit(Elapsed(call.record, right.event, left.event))
    if is_number(left) and is_number(right):
        return _on_numbers(plain, left, right)
    if name != plain and isinstance(left, Unknown) and not is_number(left):
        for node in islice(world.graph.members(depends_on(left)), 1):
            world.emit(PossibleWrite(call.record, plain, node))
    for side in (left, right) if plain not in ("or", "mod") else ():  # which dicts and text have
        if type(side) is Instance and (fault := output_as_tensor(call, side, as_loss=True)):
            world.emit(fault)
            return opaque_result(call, "an operator that fails")
    if not isinstance(right, Tensor) or isinstance(left, (Tensor, Instance)):
        for method in (name, plain):
            if (found := special_method(left, f"__{method}__")) is not ABSENT:
                return call.machine.invoke(found, call.forwarded(left, right))
    if (found := special_method(right, f"__r{plain}__")) is not ABSENT:
        return call.machine.invoke(found, call.forwarded(right, left))
    if isinstance(left, (Unknown, Const, Integer)) and isinstance(right, (Unknown, Const, Integer)):
        return roles.operate_on_unknowns(
            call, f"__{plain}__", left, right, _as_size(plain, left, right)
        )
    if name != plain and isinstance(left, (Tensor, Array, List)):
        return call_unseen(call.forwarded(left, right), None)
    return opaque_result(call.forwarded(left, right), "an operator that is not described")


def _must_follow_each(value: Value) -> bool:
    return isinstance(value, Either) and any(
        isinstance(leaf, (Tensor, List, Tuple)) for leaf in alternatives(value)
    )


def _on_constants(name: str, left: Any, right: Any) -> Value:
    is_text = isinstance(left, str) or isinstance(right, str)
    is_explosive = name in ("pow", "lshift") and isinstance(right, int) and abs(right) > 256
    if not is_explosive and not (is_text and name != "add"):
        try:
            result = _FUNCTIONS[name](left, right)
            if len(result) < _LONGEST_TEXT if is_text else abs(result) < _LARGEST_NUMBER:
                return Const(result)
        except (ArithmeticError, TypeError, ValueError):
            pass
    return Unknown("a constant that is not worked out", str if is_text else float)


def _size_of(value: Value) -> Dim | None:
    if isinstance(value, Unknown):
        return value.dim if value.python_type in (None, int) else None
    return dim_of(value)


def _as_size(name: str, left: Value, right: Value) -> Dim | None:
    """The result, if both sides are ints."""
    a, b = _size_of(left), _size_of(right)
    if a is None or b is None:
        return None
    if name == "pow" and isinstance(b, int) and 0 <= b <= 4:
        return product([a] * b)
    if name not in _ON_SIZES or (b == 0 and name in ("floordiv", "mod")):
        return None
    result: Dim = _FUNCTIONS[name](a, b)
    return result


def _on_numbers(name: str, left: Value, right: Value) -> Value:
    size = _as_size(name, left, right)
    are_ints = all(not isinstance(v, Unknown) or v.python_type is int for v in (left, right))
    if size is not None and are_ints:
        return integer(size)
    result = Unknown("a number", float)
    result.is_numpys = is_numpy_scalar(left) or is_numpy_scalar(right)
    result.read_from = read_from(left, right)
    result.formula = ("__truediv__", (left, right)) if name == "truediv" else None
    # `int(n / 2)` and `int(width * 4.0)` are common ways to write a size.
    whole = map(_as_whole, (left, right))
    if name in ("truediv", "mul") and are_ints:
        result.truncated = _as_size("floordiv" if name == "truediv" else name, *whole)
    return result


def _as_whole(value: Value) -> Value:
    if isinstance(value, Const) and isinstance(value.value, float) and value.value.is_integer():
        return Const(int(value.value))
    return value


def unary(name: str, operand: Value, call: LiveCall) -> Value:
    operand = call.world.single(operand)
    if is_number(operand) or isinstance(operand, Unknown):
        if name == "invert":
            return Unknown("a bitwise complement", depends=depends_on(operand))
        return _negative(operand, call) if name == "neg" else operand
    found = special_method(operand, f"__{name}__")
    if found is ABSENT:
        return opaque_result(call.forwarded(operand), "an operator that is not described")
    return call.machine.invoke(found, call.forwarded(operand))


def _negative(operand: Value, call: LiveCall) -> Value:
    """Minus a float that a user can set is a setting too."""
    result = binary("mul", Const(-1), operand, call)
    if isinstance(operand, Unknown) and isinstance(result, Unknown):
        if isinstance(default := operand.default, Const) and type(default.value) is float:
            result.default, result.assumptions = Const(-default.value), operand.assumptions
    return result


def item(owner: Value, index: Value, call: LiveCall) -> Value:
    def read(one: Value) -> Value:
        note_subscript(call, one, index)
        found = special_method(one, "__getitem__")
        if found is not ABSENT:
            return call.machine.invoke(found, call.forwarded(one, index))
        if isinstance(one, Unknown):
            return roles.item_of_unknown(call, one, call.world.single(index))
        if isinstance(one, External) and isinstance(
            row := lookup(f"{one.name}.__getitem__"), Native
        ):
            return handler_of(row, call)(call.forwarded(index))
        # `Generic[T]` is its class. No number is generic: `int["b n"]` describes a tensor.
        if isinstance(one, Class) and one not in (INT, FLOAT, BOOL):
            return one
        return Unknown("an element that is not known", aliases=(one,))

    return call.world.each_alternative(owner, read)


def set_item(owner: Value, index: Value, value: Value, call: LiveCall) -> None:
    def write(one: Value) -> Value:
        found = special_method(one, "__setitem__")
        if found is not ABSENT:
            call.machine.invoke(found, call.forwarded(one, index, value))
        elif isinstance(one, Unknown):
            roles.note_replaced(call, one, call.world.single(index))
            roles.store_in_unknown(call, one, None, value)
        elif isinstance(one, Array):
            one.forget_elements()
        else:
            call_unseen(call.forwarded(one, value), None)
        return NONE

    call.world.each_alternative(owner, write)
