"""Truth values and comparisons. What cannot be decided becomes a condition, keyed by value."""

from __future__ import annotations

import operator
from collections.abc import Callable

from torchpit.engine.joins import dim_of
from torchpit.engine.live_calls import LiveCall
from torchpit.engine.world import World
from torchpit.facts.assumptions import Assumptions
from torchpit.facts.conditions import Truth, negate
from torchpit.facts.dims import Dim, is_different, is_equal, is_greater, settings_behind, usually
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Function, Instance, Native
from torchpit.facts.sequences import List, Tuple, exact, length
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import (
    FALSE,
    NONE,
    TRUE,
    Const,
    Dict,
    Either,
    External,
    Integer,
    Unknown,
    boolean,
    is_number,
)
from torchpit.interpreter.operators import special_method
from torchpit.models.kit import roles
from torchpit.models.kit.classes import DICT, LIST, SIZE, STR, TUPLE, class_of
from torchpit.models.kit.random_draws import BELOW_ONE
from torchpit.models.torch.ops.attributes import last_sizes

_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
OPERATORS = frozenset({*_MIRRORED, "is", "is not", "in", "not in"})


def truth(value: Value, call: LiveCall) -> Truth:
    world = call.world
    if type(value) is Const or type(value := world.resolve(value)) is Const:
        return bool(value.value)
    if isinstance(value, Either):
        then = _without(truth(value.then, call), value.test)
        otherwise = _without(truth(value.otherwise, call), value.test.negated)
        return world.conditions.choose(value.test, then, otherwise)
    if isinstance(value, Integer):
        return negate(_sizes_equal(world, value.dim, 0))
    if isinstance(value, (List, Tuple)):
        return negate(_sizes_equal(world, length(value.items), 0))
    if isinstance(value, Unknown):
        if value.truth is not None:
            return value.truth
        return _about(call, ("truth", value), value, lambda default: truth(default, call))
    if isinstance(value, Dict):
        if not value.is_open and not any(isinstance(v, Either) for v in value.entries().values()):
            return bool(value.entries())
        return truth(Unknown("whether a dict is empty"), call)
    for name in ("__bool__", "__len__") if isinstance(value, Instance) else ("__bool__",):
        if (found := special_method(value, name)) is not ABSENT:
            return truth(call.run(found, value), call)
    if isinstance(value, (Tensor, Array, External)) or (
        isinstance(value, Instance) and value.cls.has_unknown_base
    ):
        return world.conditions.test(("truth", value))
    return True


def _without(outcome: Truth, known: Truth) -> Truth:
    return True if outcome == known else False if outcome == negate(known) else outcome


def _about(
    call: LiveCall,
    key: tuple[object, ...],
    subject: Value,
    with_default: Callable[[Value], Truth],
    constant: Const | None = None,
) -> Truth:
    """A condition on one unknown value, whose default may tell how it usually turns out."""
    usual = None
    assumptions: Assumptions = ()
    equality = None if constant is None else (subject, constant)
    if isinstance(subject, Unknown) and subject.default is not None:
        outcome = with_default(subject.default)
        usual = outcome if isinstance(outcome, bool) else outcome.usually
        assumptions = subject.assumptions
    return call.world.conditions.test(key, usual, assumptions, equality)


def _sizes_equal(world: World, a: Dim, b: Dim) -> Truth:
    if (are_equal := is_equal(a, b)) or is_different(a, b):
        return are_equal
    difference = usually(a - b)
    usual = difference == 0 if isinstance(difference, int) else None
    equality = (a, b) if isinstance(b, int) else (b, a) if isinstance(a, int) else None
    return world.conditions.test(("==", frozenset((a, b))), usual, settings_behind(a, b), equality)


def _size_exceeds(world: World, a: Dim, b: Dim) -> Truth:
    if (exceeds := is_greater(a, b)) or is_greater(b + 1, a):
        return exceeds
    difference = usually(a - b)
    usual = difference > 0 if isinstance(difference, int) else None
    return world.conditions.test((">", a - b), usual, settings_behind(a, b))


def compare(name: str, left: Value, right: Value, call: LiveCall) -> Value:
    world = call.world
    left, right = world.resolve(left), world.resolve(right)
    if name in ("in", "not in"):
        found = _distribute(call, left, right, _contains)
        return boolean(found if name == "in" else negate(found))
    if name in ("is", "is not"):
        same = _distribute(call, left, right, _is_same)
        return boolean(same if name == "is" else negate(same))
    sides = world.single(left), world.single(right)
    if name in ("eq", "ne") and (_is_never_equal(*sides) or _is_never_equal(*reversed(sides))):
        return boolean(name == "ne")
    if NONE not in sides:
        for receiver, method, other in (
            (*sides[:1], name, sides[1]),
            (sides[1], _MIRRORED[name], sides[0]),
        ):
            if (found_method := special_method(receiver, f"__{method}__")) is not ABSENT:
                return call.machine.invoke(found_method, call.forwarded(receiver, other))
    outcome = _distribute(call, left, right, lambda call, a, b: _ordered(call, name, a, b))
    if not any(_may_be_array(side) for side in sides) or not all(map(_may_be_numeric, sides)):
        return boolean(outcome)
    result = roles.operate_on_unknowns(call, f"__{name}__", *sides, None)
    result.truth, result.operands = outcome, ()
    return result


def _is_never_equal(tensor: Value, other: Value) -> bool:
    """Unlike an array, a tensor compares its elements only with a number or another tensor."""
    return isinstance(tensor, Tensor) and class_of(other) in (TUPLE, SIZE, LIST, DICT, STR)


def _may_be_array(value: Value) -> bool:
    return isinstance(value, Unknown) and value.python_type is None and value.default is None


def _may_be_numeric(value: Value) -> bool:
    return _may_be_array(value) or is_number(value)


def _distribute(
    call: LiveCall, left: Value, right: Value, test: Callable[[LiveCall, Value, Value], Truth]
) -> Truth:
    left, right = call.world.resolve(left), call.world.resolve(right)
    choose = call.world.conditions.choose
    if isinstance(left, Either):
        arms = (_distribute(call, arm, right, test) for arm in (left.then, left.otherwise))
        return choose(left.test, *arms)
    if isinstance(right, Either):
        arms = (_distribute(call, left, arm, test) for arm in (right.then, right.otherwise))
        return choose(right.test, *arms)
    return test(call, left, right)


def _ordered(call: LiveCall, name: str, left: Value, right: Value) -> Truth:
    if name in ("eq", "ne"):
        same = _equals(call, left, right)
        return same if name == "eq" else negate(same)
    if name != "gt":  # every order is `>` or its negation
        a, b = (left, right) if name == "le" else (right, left)
        return _ordered(call, "gt", a, b) if name == "lt" else negate(_ordered(call, "gt", a, b))
    if isinstance(left, Const) and isinstance(right, Const):
        try:
            return bool(operator.gt(left.value, right.value))
        except TypeError:
            pass
    for draw, chance in ((left, right), (right, left)):
        if isinstance(draw, Unknown) and draw.reason == BELOW_ONE and isinstance(chance, Const):
            if isinstance(chance.value, (int, float)) and not 0 < chance.value < 1:
                return (chance.value <= 0) is (draw is left)
    a_size, b_size = dim_of(left), dim_of(right)
    if a_size is not None and b_size is not None:
        return _size_exceeds(call.world, a_size, b_size)
    if isinstance(left, Unknown):
        return _about(call, (">", left, right), left, lambda d: _ordered(call, "gt", d, right))
    return _about(call, (">", left, right), right, lambda d: _ordered(call, "gt", left, d))


def _equals(call: LiveCall, left: Value, right: Value) -> Truth:
    if left is right:
        return True
    if isinstance(left, Const) and isinstance(right, Const):
        return bool(left.value == right.value)
    if NONE in (left, right):
        return _is_same(call, left, right)
    for one, other in ((left, right), (right, left)):
        if isinstance(one, (List, Tuple, Dict)) and isinstance(other, Const):
            return False
    if (as_flag := _compared_with_bool(call, left, right)) is not None:
        return as_flag
    a, b = dim_of(left), dim_of(right)
    if a is not None and b is not None:
        return _sizes_equal(call.world, a, b)
    if isinstance(left, (List, Tuple)) and isinstance(right, (List, Tuple)):
        first, second = exact(left.items), exact(right.items)
        if first is not None and second is not None:
            if len(first) != len(second) or type(left) is not type(right):
                return False
            pairs = zip(first, second, strict=True)
            return call.world.conditions.all_of(_distribute(call, *pair, _equals) for pair in pairs)
    if all(isinstance(side, (Class, Function, Native)) for side in (left, right)) or left == right:
        return left == right
    subject, other = (left, right) if isinstance(left, Unknown) else (right, left)
    constant = other if isinstance(other, Const) else None
    key = ("==", frozenset((left, right)))
    whole = _about(call, key, subject, lambda d: _distribute(call, d, other, _equals), constant)
    ends = zip(reversed(last_sizes(left) or ()), reversed(last_sizes(right) or ()), strict=False)
    sizes = [_distribute(call, *pair, _equals) for pair in ends]
    return call.world.conditions.all_of([whole, *sizes]) if sizes else whole


def _compared_with_bool(call: LiveCall, left: Value, right: Value) -> Truth | None:
    """`flag is False` is the same test as `not flag`."""
    flag, other = (left, right) if isinstance(left, Unknown) else (right, left)
    if not (isinstance(flag, Unknown) and flag.python_type is bool and other in (TRUE, FALSE)):
        return None
    return truth(flag, call) if other == TRUE else negate(truth(flag, call))


def _is_same(call: LiveCall, left: Value, right: Value) -> Truth:
    if left == right:
        return True
    if (as_flag := _compared_with_bool(call, left, right)) is not None:
        return as_flag
    subject, other = (left, right) if isinstance(left, (Unknown, External)) else (right, left)
    if isinstance(subject, Unknown) and other == NONE:
        if (subject.python_type is not None and not subject.is_optional) or subject.operands:
            return False
    elif not isinstance(subject, (Unknown, External)):
        # An op such as `to` may hand back the tensor that it was given.
        if not all(isinstance(side, (Tensor, Integer)) for side in (left, right)):
            return False
    key = ("is", frozenset((left, right)))
    return _about(call, key, subject, lambda d: _distribute(call, d, other, _is_same))


def _contains(call: LiveCall, member: Value, container: Value) -> Truth:
    elements = exact(container.items) if isinstance(container, (List, Tuple)) else None
    if elements is not None:
        return call.world.conditions.any_of(_distribute(call, member, e, _equals) for e in elements)
    if (found := special_method(container, "__contains__")) is not ABSENT:
        return truth(call.run(found, container, member), call)
    if isinstance(container, (Unknown, Tuple)):
        return call.world.conditions.test(("in", member, container))
    return truth(Unknown("whether it is a member"), call)
