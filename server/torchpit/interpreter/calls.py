"""Calls a value: the user's functions and classes are followed, the library's are looked up."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING

from torchpit.engine.live_calls import LiveCall
from torchpit.engine.world import Region
from torchpit.facts.configs import Config, holds_settings
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Bound, Class, Function, Instance, Native, Scope
from torchpit.facts.sequences import List, Tuple
from torchpit.facts.values import NONE, Const, Dict, Either, External, Unknown
from torchpit.interpreter.annotations import apply_annotation
from torchpit.interpreter.budget import DEEPEST_CALL, OutOfSteps
from torchpit.interpreter.frames import Frame
from torchpit.interpreter.names import bind, give_name
from torchpit.interpreter.operators import special_method
from torchpit.interpreter.programs import ProgramFrame
from torchpit.interpreter.recorded import fill_in
from torchpit.models.kit import roles
from torchpit.models.kit.classes import ATTRIBUTE_DICT
from torchpit.models.kit.programs import Program
from torchpit.models.kit.registry import handler_of
from torchpit.models.kit.unseen import call_unseen
from torchpit.models.torch.nn.building import note_built
from torchpit.models.torch.nn.calling import call_forward_directly
from torchpit.models.torch.nn.tree import is_module
from torchpit.models.torch.nn.wrappers import without_optional_compile
from torchpit.source.files import SourceFile, per_file
from torchpit.source.reach import note_reading

if TYPE_CHECKING:
    from torchpit.interpreter.machine import Interpreter


def invoke(machine: Interpreter, callee: Value, call: LiveCall) -> Value:
    while type(callee) is Bound:
        receiver = callee.receiver
        if type(receiver) is Instance and _is_direct_forward(callee, call):
            return call_forward_directly(call, receiver, callee)
        callee, call = callee.function, call.forwarded(receiver, *call.args)
    if type(callee) is Native:
        if len(call.args) < callee.needs:
            return call_unseen(call, callee.name)
        return handler_of(callee, call)(call)
    if type(callee) is Function:
        return _call_function(machine, callee, call)
    if type(callee) is Instance and (found := callee.cls.find("__call__")) is not ABSENT:
        return invoke(machine, found, call.forwarded(callee, *call.args))
    if type(callee) is Class:
        return _instantiate(machine, callee, call)
    if (resolved := machine.world.resolve(callee)) is not callee:
        return invoke(machine, resolved, call)
    if isinstance(callee, Either):
        if NONE in (callee.then, callee.otherwise):  # calling None would raise
            return invoke(
                machine, callee.then if callee.otherwise == NONE else callee.otherwise, call
            )
        world = machine.world
        callee = without_optional_compile(world, callee)
        if machine.shortcuts.follows_defaults_only(callee):
            return world.picks.follow(callee, lambda one: invoke(machine, one, call))
        return world.each_alternative(callee, lambda one: invoke(machine, one, call), "callee")
    if isinstance(callee, External):
        return roles.call_external(callee, call)
    if isinstance(callee, Unknown):
        return roles.call_unknown(callee, call)
    if (found := special_method(callee, "__call__")) is not ABSENT:
        return invoke(machine, found, call.forwarded(callee, *call.args))
    return call_unseen(call, call.site.callee, callee)


def values_at_work(callee: Value, call: LiveCall) -> tuple[Value, ...]:
    """What a call as a whole depends on. The user's code is followed to where it uses the rest."""
    code = callee.function if isinstance(callee, Bound) else callee
    if isinstance(callee, Function) and callee.owner is not None:  # a method that is not bound
        return (callee, *call.args[:1])
    is_users = isinstance(code, Function) or (isinstance(code, Class) and code.site is not None)
    is_wrapper = isinstance(code, Native) and bool(code.holds)
    return (callee,) if is_users or is_wrapper else (callee, *call.args, *call.kwargs.values())


def _is_direct_forward(method: Bound, call: LiveCall) -> bool:
    if call.module is method.receiver or getattr(method.function, "name", None) != "forward":
        return False
    receiver = call.site.receiver
    is_written_so = call.site.callee == "forward" and not (receiver and receiver.callee == "super")
    return is_written_so and is_module(method.receiver)


def _instantiate(machine: Interpreter, cls: Class, call: LiveCall) -> Value:
    if ATTRIBUTE_DICT in cls.mro:
        config, machine.world.has_configs = Config(cls), True
        machine.invoke(cls.find("__init__"), call.forwarded(config, *call.args))
        return config
    constructor = cls.find("__new__")
    if isinstance(constructor, Native):
        return handler_of(constructor, call)(call)
    if constructor is not ABSENT:
        return call_unseen(call, cls.name)
    instance = Instance(cls, call.record)
    machine.world.model_events += is_module(instance)
    initialiser = cls.find("__init__")
    if initialiser is not ABSENT:
        machine.invoke(initialiser, call.forwarded(instance, *call.args))
    elif cls.has_unknown_base or cls.site is None:
        call_unseen(call, cls.name)
    machine.instances[cls] = instance
    note_built(call, instance)
    return instance


def _call_function(machine: Interpreter, function: Function, call: LiveCall) -> Value:
    receiver = call.args[0] if call.args else None
    # A method may run inside itself on another object, as nested blocks do.
    is_recursive = False
    # So may a function on a part of a config, which is finite.
    may_nest = function.owner is not None or (
        machine.world.has_configs and holds_settings(receiver)
    )
    for running, own in machine.running:
        if running is function and (not may_nest or own is receiver):
            is_recursive = True
    is_wrapper = function.closure.parent is not None and function.node.args.vararg is not None
    if (is_recursive and not is_wrapper) or len(machine.running) >= DEEPEST_CALL:
        machine.world.rule_out_replay()  # another caller may leave room for it
        return call_unseen(call, function.name)
    if _lacks_an_argument(function, call):  # Python raises, so the body never gets such values
        return call_unseen(call, function.name)
    if not _is_generator(function):
        return machine.shortcuts.call(function, call, lambda: _follow(machine, function, call))

    def generate(body: Callable[[Value], None]) -> None:
        if len(machine.running) < DEEPEST_CALL:
            _run(machine, function, call, body)

    return machine.world.closures.lazy(generate, *call.args, *call.kwargs.values())


def _lacks_an_argument(function: Function, call: LiveCall) -> bool:
    """Only a written call can: the description of a library leaves out what it does not know."""
    if call.has_unknown_args or not call.written:
        return False
    signature = function.node.args
    rest = [*signature.posonlyargs, *signature.args][len(call.args) :] + signature.kwonlyargs
    return any(one.arg not in call.kwargs and one.arg not in function.defaults for one in rest)


def _follow(machine: Interpreter, function: Function, call: LiveCall) -> Value:
    if not machine.world.passes:
        return _run(machine, function, call, None)
    return machine.summaries.call(function, call, lambda: _run(machine, function, call, None))


def _run(
    machine: Interpreter,
    function: Function,
    call: LiveCall,
    on_yield: Callable[[Value], None] | None,
) -> Value:
    file, node = function.site.file, function.node
    kind = ProgramFrame if isinstance(file, Program) else Frame
    frame = kind(machine, file, Scope(function.closure), call.record, function)
    frame.on_yield = on_yield
    _bind_parameters(frame, function, call)
    coverage = machine.coverage
    was_reached = node in coverage.reached
    coverage.reached.add(node)
    if not was_reached and not frame.is_program:
        coverage.called.add((file.path, node.lineno))

    def body(region: Region) -> Value:
        frame.on_return = frame.target(region)
        return (
            frame.evaluate(node.body) if isinstance(node, ast.Lambda) else frame.execute(node.body)
        )

    machine.running.append((function, call.args[0] if call.args else None))
    try:
        result = machine.world.region(body)
        is_left_open = machine.world.entry.function and _is_stub(function, result)
        return Unknown("what a subclass returns") if is_left_open else result
    except OutOfSteps:
        if not was_reached:  # so that it gets a run of its own
            coverage.reached.discard(node)
        raise
    finally:
        machine.running.pop()


def _bind_parameters(frame: Frame, function: Function, call: LiveCall) -> None:
    signature, kwargs = function.node.args, dict(call.kwargs)
    positional = [*signature.posonlyargs, *signature.args]
    given = min(len(positional), len(call.args))
    for index, parameter in enumerate([*positional, *signature.kwonlyargs]):
        name = parameter.arg
        if index < given:
            value = call.args[index]
        elif name in kwargs or (name in function.defaults and not call.has_unknown_args):
            value = kwargs.pop(name) if name in kwargs else function.defaults[name]
        else:
            value = Unknown("an argument out of sight")
        # `mask: Tensor = None` does not say that an unknown argument is a tensor.
        if not parameter.annotation or (
            type(value) is Unknown and function.defaults.get(name) == NONE
        ):
            value = frame.world.resolve(value)
        else:
            value = apply_annotation(frame, value, parameter.annotation)
        if not frame.is_program:
            give_name(value, name)
        if frame.machine.recorded:
            fill_in(frame, parameter, name, value)
        bind(frame, name, value)
        frame.observe(parameter, value)
    if signature.vararg:
        bind(frame, signature.vararg.arg, Tuple([*call.args[len(positional) :], *call.rest]))
    if signature.kwarg:
        entries = {Const(name): value for name, value in kwargs.items()}
        bind(frame, signature.kwarg.arg, Dict(entries, is_open=call.has_unknown_args))


def _is_stub(function: Function, result: Value) -> bool:
    """A method that does nothing, or only returns an empty list or tuple."""
    is_empty = result is NONE or (isinstance(result, (List, Tuple)) and not result.items)
    if not is_empty or function.owner is None or not isinstance(body := function.node.body, list):
        return False
    if result is not NONE and isinstance(last := body[-1], ast.Return):
        body = body[:-1] if isinstance(last.value, (ast.List, ast.Tuple)) else body
    parts = (
        statement.value if isinstance(statement, ast.Expr) else statement for statement in body
    )
    return all(isinstance(part, (ast.Pass, ast.Constant)) for part in parts)


def _is_generator(function: Function) -> bool:
    file, node = function.site.file, function.node
    note_reading(file.path, node)
    return _yields(file, node)


@per_file
def _yields(file: SourceFile, function: ast.stmt | ast.expr) -> bool:
    # The text only spares most functions the walk.
    if "yield" not in "".join(file.lines.lines[function.lineno - 1 : function.end_lineno]):
        return False
    pending: list[ast.AST] = list(ast.iter_child_nodes(function))
    for node in pending:
        if isinstance(node, (ast.Yield, ast.YieldFrom)):
            return True
        if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)):
            pending.extend(ast.iter_child_nodes(node))
    return False
