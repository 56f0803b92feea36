"""Evaluates expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from torchpit.domain.calls import Call
from torchpit.domain.conditions import negate
from torchpit.domain.escapes import escape
from torchpit.domain.events import Unseen
from torchpit.domain.heap import ABSENT, Value
from torchpit.domain.joins import bounded, depends_on, shuffled
from torchpit.domain.objects import Class, Native
from torchpit.domain.op_events import Discarded
from torchpit.domain.sequences import MOST_ITEMS, Items, List, Tuple, exact
from torchpit.domain.tensors import Tensor
from torchpit.domain.values import FALSE, NONE, Const, Dict, Either, Slice, Unknown, boolean
from torchpit.interpreter import comparisons, loops, names, operators
from torchpit.interpreter.definitions import make_function
from torchpit.interpreter.frames import Frame
from torchpit.library.keeping import note_sum
from torchpit.library.python.classes import Super
from torchpit.library.python.lists import as_set
from torchpit.library.waiting import note_read
from torchpit.source.repair import HOLE
from torchpit.source.syntax import assigned_to

OPERATOR_NAMES: dict[type, str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.USub: "neg",
    ast.UAdd: "pos",
    ast.Invert: "invert",
    ast.Eq: "eq",
    ast.NotEq: "ne",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Gt: "gt",
    ast.GtE: "ge",
    ast.Is: "is",
    ast.IsNot: "is not",
    ast.In: "in",
    ast.NotIn: "not in",
}


def evaluate(frame: Frame, node: ast.expr) -> Value:
    handler = _HANDLERS.get(type(node))
    return Unknown("syntax that is not followed") if handler is None else handler(frame, node)


def _name(frame: Frame, node: ast.Name, is_called: bool = False) -> Value:
    value = names.read(frame, node.id)
    if not is_called:
        frame.machine.uses.add_variable(frame, node, value)
    frame.machine.observations.add_read(frame.site(node), frame.world, frame.scope, value)
    frame.machine.observations.add(frame.site(node), frame.world, value)
    return value


def _attribute(frame: Frame, node: ast.Attribute) -> Value:
    owner = frame.evaluate(node.value)
    value = frame.world.resolve(frame.machine.attribute(owner, node.attr, frame.call_at(node)))
    frame.machine.uses.add_attribute(frame, node, owner, value)
    frame.machine.observations.add_read(frame.site(node), frame.world, owner, value)
    frame.machine.observations.add(frame.site(node), frame.world, value)
    return value


def _subscript(frame: Frame, node: ast.Subscript) -> Value:
    owner, index = frame.evaluate(node.value), frame.evaluate(node.slice)
    call = frame.call_at(node)
    call.written = [(frame.site(node.value), owner), (frame.site(node.slice), index)]
    return operators.item(owner, index, call)


def _slice(frame: Frame, node: ast.Slice) -> Value:
    parts = (node.lower, node.upper, node.step)
    return Slice(*(NONE if part is None else frame.evaluate(part) for part in parts))


def _binary(frame: Frame, node: ast.BinOp) -> Value:
    chain = [node]  # a long sum leans left, and would overflow the stack
    while isinstance(chain[-1].left, ast.BinOp):
        chain.append(chain[-1].left)
    value = frame.evaluate(chain[-1].left)
    for link in reversed(chain):
        right, call = frame.evaluate(link.right), frame.call_at(link)
        call.written = [(frame.site(link.left), value), (frame.site(link.right), right)]
        value = operators.binary(OPERATOR_NAMES[type(link.op)], value, right, call)
    if frame.world.passes and len(chain) == 1 and isinstance(node.op, ast.Add):
        (left, old), term = call.written
        target = assigned_to(call.site) if depends_on(value) else None
        if target is not None and target.text == left.text:
            note_sum(call, depends_on(old), term, value)
    return value


def _unary(frame: Frame, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        return boolean(negate(loops.test(frame, node.operand)))
    operand, call = frame.evaluate(node.operand), frame.call_at(node)
    call.written = [(frame.site(node.operand), operand)]
    return operators.unary(OPERATOR_NAMES[type(node.op)], operand, call)


def _boolean(frame: Frame, node: ast.BoolOp, start: int = 0) -> Value:
    value = frame.evaluate(node.values[start])
    if start == len(node.values) - 1:
        return value
    truth = frame.machine.truth(value, frame.call_at(node.values[start]))
    goes_on = truth if isinstance(node.op, ast.And) else negate(truth)
    return frame.world.branch(
        goes_on, lambda: _boolean(frame, node, start + 1), lambda: frame.world.resolve(value)
    )


def _compare(frame: Frame, node: ast.Compare) -> Value:
    left, call = frame.evaluate(node.left), frame.call_at(node)
    results = []
    for op, comparator in zip(node.ops, node.comparators, strict=True):
        right = frame.evaluate(comparator)
        call.written = [(frame.site(node.left), left), (frame.site(comparator), right)]
        results.append(comparisons.compare(OPERATOR_NAMES[type(op)], left, right, call))
        left = right
    if len(results) == 1:
        return results[0]
    return boolean(frame.world.conditions.all_of(comparisons.truth(r, call) for r in results))


def _conditional(frame: Frame, node: ast.IfExp) -> Value:
    return frame.world.branch(
        loops.test(frame, node.test),
        lambda: frame.evaluate(node.body),
        lambda: frame.evaluate(node.orelse),
    )


def _elements(frame: Frame, nodes: Sequence[ast.expr]) -> Items:
    found: Items = ()
    for node in nodes:
        if isinstance(node, ast.Starred):
            found += frame.machine.items(frame.evaluate(node.value), frame.call_at(node))
        else:
            found += (frame.evaluate(node),)
    return bounded(found)


def _tuple(frame: Frame, node: ast.Tuple) -> Value:
    result = Tuple(_elements(frame, node.elts))
    if result.weight > MOST_ITEMS:
        return Tuple(shuffled(result.items, keeps_length=True))
    return result


def _dict(frame: Frame, node: ast.Dict) -> Value:
    result, call = Dict(), frame.call_at(node)
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            call.run_method(result, "update", frame.evaluate(value))
        else:
            operators.set_item(result, frame.evaluate(key), frame.evaluate(value), call)
    return result


def _formatted(frame: Frame, node: ast.JoinedStr) -> Value:
    pieces: list[str | None] = []
    fields: list[Value] = []
    for part in node.values:
        is_field = isinstance(part, ast.FormattedValue)
        value = frame.evaluate(part.value if isinstance(part, ast.FormattedValue) else part)
        if is_field and frame.world.is_timed:
            note_read(frame.call_at(node), [value])
        is_plain = not is_field or (
            getattr(part, "format_spec", 0),
            getattr(part, "conversion", 0),
        ) == (None, -1)
        fields.append(value if is_plain else Unknown("a formatted value"))
        is_known = isinstance(value, Const) and isinstance(value.value, str | int)
        pieces.append(
            str(value.value) if isinstance(value, Const) and is_known and is_plain else None
        )
    if None not in pieces:
        return Const("".join(filter(None, pieces)))
    text = Unknown("formatted text", str)
    text.parts = tuple(fields)
    if (pieces[0] or "").startswith("cuda"):  # f"cuda:{rank}"
        text.default = Const("cuda")
    return text


def _named(frame: Frame, node: ast.NamedExpr) -> Value:
    value = frame.evaluate(node.value)
    names.assign(frame, node.target, value)
    return value


def _yield(frame: Frame, node: ast.Yield | ast.YieldFrom) -> Value:
    value = NONE if node.value is None else frame.evaluate(node.value)
    if frame.on_yield is not None and isinstance(node, ast.Yield):
        frame.on_yield(value)
    elif frame.on_yield is not None:
        frame.machine.for_each(value, frame.on_yield, frame.call_at(node))
    return Unknown("what a generator is sent")


def evaluate_statement(frame: Frame, node: ast.Expr) -> None:
    if isinstance(node.value, ast.Call):
        _call(frame, node.value, is_discarded=True)
    else:
        frame.evaluate(node.value)


def _call(frame: Frame, node: ast.Call, is_discarded: bool = False) -> Value:
    if isinstance(node.func, ast.Name) and node.func.id == HOLE:
        return _hole(frame, node)
    if isinstance(node.func, ast.Name) and node.func.id == "super":
        return _super(frame, node)
    written = []
    if isinstance(node.func, ast.Attribute):
        receiver = frame.evaluate(node.func.value)
        written.append((frame.site(node.func.value), receiver))
        callee = frame.machine.attribute(receiver, node.func.attr, frame.call_at(node.func))
        frame.machine.observations.add(frame.site(node.func), frame.world, callee)
    elif isinstance(node.func, ast.Name):
        callee = _name(frame, node.func, is_called=True)
    else:
        callee = frame.evaluate(node.func)
    positional: Items = ()
    for argument in node.args:
        passed = _elements(frame, [argument])
        positional += passed
        if not isinstance(argument, ast.Starred) and isinstance(passed[0], Value):
            written.append((frame.site(argument), passed[0]))
    listed = next(
        (i for i, v in enumerate(positional) if not isinstance(v, Value)), len(positional)
    )
    call = frame.call_at(node, *(exact(positional[:listed]) or ()))
    call.rest, call.written = positional[listed:], written
    call.has_unknown_args = bool(call.rest)
    for keyword in node.keywords:
        value = frame.evaluate(keyword.value)
        if keyword.arg is None:
            _spread(call, _as_one_mapping(call, value))
        else:
            call.kwargs[keyword.arg] = value
            written.append((frame.site(keyword.value), value))
    if isinstance(node.func, ast.Attribute):
        frame.machine.uses.add_attribute(frame, node.func, receiver, callee, call)
    else:
        frame.machine.uses.add_variable(frame, node.func, callee, call)
    result = frame.machine.invoke(callee, call)
    if is_discarded and written:
        _note_discarded(call, callee, result)
    return result


def _note_discarded(call: Call, callee: Value, result: Value) -> None:
    is_method = not isinstance(callee, Native)
    operands = [call.written[0][1]] if is_method else call.args
    if not operands or (is_method and call.site.receiver is None):
        return
    operand = call.world.resolve(operands[0])
    tensor, made = (v.shadow if isinstance(v, Unknown) else v for v in (operand, result))
    if isinstance(tensor, Tensor) and isinstance(made, Tensor):
        call.world.emit(Discarded(call, operand, tensor.facts, is_method))


def _as_one_mapping(call: Call, value: Value) -> Value:
    """`{"pin_memory": True} if cuda else {}` becomes a dict with that key on some paths."""
    value = call.world.resolve(value)
    if isinstance(value, Either):
        a, b = _as_one_mapping(call, value.then), _as_one_mapping(call, value.otherwise)
        if isinstance(a, Dict) and isinstance(b, Dict):
            join, left, right = call.world.join.values, a.entries(), b.entries()
            entries = {
                key: join(value.test, left.get(key, ABSENT), right.get(key, ABSENT))
                for key in left | right
            }
            return Dict(entries, is_open=a.is_open or b.is_open)
    return call.world.single(value)


def _spread(call: Call, mapping: Value) -> None:
    if not isinstance(mapping, Dict) or mapping.is_open:
        call.has_unknown_args = True
    if isinstance(mapping, Dict):
        for key, value in mapping.entries().items():
            value = call.world.resolve(value)
            if isinstance(value, Either) and names.present(call.world, value) is not value:
                value = Unknown("an argument that is passed on some paths", aliases=(value,))
            if isinstance(key, Const) and isinstance(key.value, str):
                call.kwargs[key.value] = value


def _hole(frame: Frame, node: ast.Call) -> Value:
    mentioned = tuple(map(frame.evaluate, node.args))
    frame.world.emit(Unseen(frame.call_at(node), None, mentioned, is_hole=True))
    escape(frame.world, mentioned)
    return Unknown("a statement that does not parse")


def _super(frame: Frame, node: ast.Call) -> Value:
    function = frame.function
    after: Value | None = function.owner if function else None
    receiver = next((own for f, own in reversed(frame.machine.running) if f is function), None)
    if len(node.args) == 1:
        return Unknown("`super` without an object, which reaches no base class")
    if len(node.args) == 2:
        after, receiver = map(frame.evaluate, node.args)
    cls = receiver if isinstance(receiver, Class) else getattr(receiver, "cls", None)
    if not isinstance(after, Class) or not isinstance(cls, Class) or receiver is None:
        return Unknown("`super()` out of place", aliases=(receiver or FALSE,))
    return Super(cls, after, receiver)


_HANDLERS: dict[type, Callable[[Frame, Any], Value]] = {
    ast.Constant: lambda _, node: Const(node.value),
    ast.Name: _name,
    ast.Attribute: _attribute,
    ast.Subscript: _subscript,
    ast.Slice: _slice,
    ast.Call: _call,
    ast.BinOp: _binary,
    ast.UnaryOp: _unary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.IfExp: _conditional,
    ast.Tuple: _tuple,
    ast.List: lambda frame, node: List(_elements(frame, node.elts)),
    ast.Set: lambda frame, node: as_set(_elements(frame, node.elts)),
    ast.Dict: _dict,
    ast.ListComp: loops.list_comprehension,
    ast.SetComp: loops.list_comprehension,
    ast.GeneratorExp: loops.list_comprehension,
    ast.DictComp: loops.dict_comprehension,
    ast.JoinedStr: _formatted,
    ast.Lambda: make_function,
    ast.NamedExpr: _named,
    ast.Await: lambda frame, node: frame.evaluate(node.value),
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
}
