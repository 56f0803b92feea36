"""Executes statements."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from torchpit.engine.joins import depends_on
from torchpit.engine.observations import observe_read
from torchpit.engine.world import PathEnds
from torchpit.facts.conditions import Condition, Test, Truth
from torchpit.facts.events.modules import LoopLeft
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.launches import NO_GPU
from torchpit.facts.objects import Returned
from torchpit.facts.values import NONE, Unknown
from torchpit.interpreter import definitions, loops, names, operators, with_and_try
from torchpit.interpreter.annotations import apply_annotation, check_declared_shape
from torchpit.interpreter.call_sites import evaluate_statement
from torchpit.interpreter.expressions import OPERATOR_NAMES
from torchpit.interpreter.frames import Frame, Target
from torchpit.models.kit.kept_tensors import note_sum


def _assign(frame: Frame, node: ast.Assign) -> None:
    value = frame.evaluate(node.value)
    for target in node.targets:
        names.assign(frame, target, value)


def _annotated(frame: Frame, node: ast.AnnAssign) -> None:
    if isinstance(node.target, ast.Name):
        frame.annotated.append(node.target.id)
    if node.value is not None:
        value = apply_annotation(frame, frame.evaluate(node.value), node.annotation)
        names.assign(frame, node.target, value)


def _augmented(frame: Frame, node: ast.AugAssign) -> None:
    target, call = node.target, frame.call_at(node)

    def updated(old: Value, owner: Value) -> Value:
        if not frame.is_program:
            observe_read(frame.world, frame.site(target), owner, old)
        right = frame.evaluate(node.value)
        call.written = [(frame.site(target), old), (frame.site(node.value), right)]
        held = depends_on(old) if frame.world.passes and isinstance(node.op, ast.Add) else None
        new = operators.binary(f"i{OPERATOR_NAMES[type(node.op)]}", old, right, call)
        if held is not None and call.written:
            note_sum(call, held, call.written[1], new)
        return new

    if isinstance(target, ast.Subscript):
        owner, index = frame.evaluate(target.value), frame.evaluate(target.slice)
        old = operators.item(owner, index, frame.call_at(target))
        operators.set_item(owner, index, updated(old, owner), call)
    elif isinstance(target, ast.Attribute):
        owner = frame.evaluate(target.value)
        old = frame.machine.attribute(owner, target.attr, frame.call_at(node))
        frame.machine.set_attribute(owner, target.attr, updated(old, owner), call)
    else:
        names.assign(frame, target, updated(names.read(frame, target.id), frame.scope))


def _delete(frame: Frame, node: ast.Delete) -> None:
    for target in node.targets:
        call = frame.call_at(target)
        if isinstance(target, ast.Name):
            names.bind(frame, target.id, ABSENT)
        elif isinstance(target, ast.Attribute):
            frame.machine.set_attribute(frame.evaluate(target.value), target.attr, ABSENT, call)
        elif isinstance(target, ast.Subscript):
            call.run_method(
                frame.evaluate(target.value), "__delitem__", frame.evaluate(target.slice)
            )


def _if(frame: Frame, node: ast.If) -> None:
    outcome = loops.test(frame, node.test)
    if frame.function is not None:
        coverage, function = frame.machine.coverage, frame.function.node
        coverage.note_arm(function, node.body[0], outcome is not False)
        if node.orelse:
            coverage.note_arm(function, node.orelse[0], outcome is not True)
    if isinstance(outcome, bool):
        frame.execute(node.body if outcome else node.orelse)
    else:
        frame.world.branch(
            outcome, lambda: frame.execute(node.body), lambda: frame.execute(node.orelse)
        )


def _match(frame: Frame, node: ast.Match) -> None:
    subject = frame.evaluate(node.subject)

    def try_cases(cases: Sequence[ast.match_case]) -> Value:
        if not cases:
            return NONE
        matches = _matches(frame, cases[0].pattern, subject, node)
        if cases[0].guard is not None:
            matches = frame.world.conditions.all_of([matches, loops.test(frame, cases[0].guard)])
        return frame.world.branch(
            matches, lambda: frame.execute(cases[0].body), lambda: try_cases(cases[1:])
        )

    try_cases(node.cases)


def _matches(frame: Frame, pattern: ast.pattern, subject: Value, node: ast.Match) -> Truth:
    call = frame.call_at(node.subject)
    if isinstance(pattern, ast.MatchValue):
        equal = frame.machine.operate("eq", subject, frame.evaluate(pattern.value), call)
        return frame.machine.truth(equal, call)
    if isinstance(pattern, ast.MatchOr):
        options = [_matches(frame, option, subject, node) for option in pattern.patterns]
        return frame.world.conditions.any_of(options)
    for part in ast.walk(pattern):
        if name := getattr(part, "name", None) or getattr(part, "rest", None):
            captured = Unknown("a part of a pattern", aliases=(subject,))
            names.bind(frame, name, subject if part is pattern else captured)
    return (
        True if isinstance(pattern, ast.MatchAs) and pattern.pattern is None else Test(Condition())
    )


def _jump(frame: Frame, target: Target | None, value: Value = NONE) -> None:
    if target is not None:  # a repaired file can hold a `return` outside any function
        frame.jump(target, value)


def _break(frame: Frame, node: ast.Break) -> None:
    frame.world.emit(LoopLeft(frame.call_at(node).record))
    _jump(frame, frame.on_break)


def _return(frame: Frame, node: ast.Return) -> None:
    value = NONE if node.value is None else frame.evaluate(node.value)
    if frame.function is not None:
        check_declared_shape(frame, value, getattr(frame.function.node, "returns", None))
    if frame.world.returns is not None and frame.function is not None and not frame.is_program:
        frame.world.returns.append(Returned(frame.function, frame.site(node), value))
    _jump(frame, frame.on_return, value)


def _raise(_: Frame, __: ast.Raise) -> None:
    raise PathEnds


def _assert(frame: Frame, node: ast.Assert) -> None:
    outcome = loops.test(frame, node.test)
    if outcome is False and isinstance(node.test, ast.Constant):
        raise PathEnds
    if isinstance(outcome, bool):
        return
    # It ties an option to the data, or asks for a flag or a GPU, which rules out other branches.
    equality = outcome.condition.equality
    is_option = equality is not None and isinstance(equality[0], Unknown)
    is_fixed = outcome.usually or (outcome.usually is None and outcome.outcome and is_option)
    tested = node.test.operand if isinstance(node.test, ast.UnaryOp) else node.test
    is_flag = isinstance(tested, (ast.Name, ast.Attribute))
    if (is_fixed and equality) or is_flag or NO_GPU.outcome(outcome) is False:
        frame.world.require(outcome)


def _declare(frame: Frame, node: ast.Global | ast.Nonlocal) -> None:
    outer = frame.scope.parent or frame.scope
    for name in node.names:
        frame.outer_names[name] = outer.holder_of(name, is_global=isinstance(node, ast.Global))
        if frame.world.journal:
            frame.world.journal.variables.add((frame.outer_names[name], name))


# By name, as some of these classes are newer than the oldest supported Python.
_BY_NAME: dict[str, Callable[[Frame, Any], object]] = {
    "Expr": evaluate_statement,
    "Assign": _assign,
    "AnnAssign": _annotated,
    "AugAssign": _augmented,
    "Delete": _delete,
    "If": _if,
    "Match": _match,
    "For": loops.run_for,
    "AsyncFor": loops.run_for,
    "While": loops.run_while,
    "Break": _break,
    "Continue": lambda frame, _: _jump(frame, frame.on_continue),
    "Return": _return,
    "Raise": _raise,
    "Assert": _assert,
    "With": with_and_try.run_with,
    "AsyncWith": with_and_try.run_with,
    "Try": with_and_try.run_try,
    "TryStar": with_and_try.run_try,
    "Global": _declare,
    "Nonlocal": _declare,
    "FunctionDef": definitions.define_function,
    "AsyncFunctionDef": definitions.define_function,
    "ClassDef": definitions.define_class,
    "Import": lambda frame, node: frame.machine.importer.run_import(frame, node),
    "ImportFrom": lambda frame, node: frame.machine.importer.run_import_from(frame, node),
}
HANDLERS = {getattr(ast, name): run for name, run in _BY_NAME.items() if hasattr(ast, name)}
