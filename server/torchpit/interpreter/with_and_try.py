"""`with` and `try`."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence

from torchpit.engine.escapes import escape
from torchpit.facts.conditions import Condition, Test
from torchpit.facts.devices import Device
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Instance
from torchpit.facts.values import NONE, Lazy, Unknown, alternatives
from torchpit.interpreter.frames import Frame
from torchpit.interpreter.names import assign, bind
from torchpit.interpreter.operators import special_method
from torchpit.models.python.functions import GENERATOR
from torchpit.models.torch.autograd.modes import mode_switch

_EXPECTING_ERRORS = ("raises", "assertRaises", "assertRaisesRegex", "suppress")
# The exceptions that torch raises for a misused op, and their bases.
_TORCH_ERRORS = {
    "BaseException",
    "Exception",
    "RuntimeError",
    "ValueError",
    "IndexError",
    "TypeError",
    "AttributeError",
}


def run_with(frame: Frame, node: ast.With | ast.AsyncWith, start: int = 0) -> Value:
    if start == len(node.items):
        return frame.execute(node.body)
    item = node.items[start]
    call = frame.call_at(item.context_expr)
    manager = frame.evaluate(item.context_expr)

    def body(entered: Value) -> None:
        if item.optional_vars is not None:
            assign(frame, item.optional_vars, entered)
        run_with(frame, node, start + 1)

    if call.site.callee in _EXPECTING_ERRORS:
        return _attempt(frame, lambda: body(Unknown("an error")), lambda: NONE, is_handled=True)
    generator = manager.get(GENERATOR) if isinstance(manager, Instance) else None
    if isinstance(generator, Lazy):
        # A jump out of the block skips what follows the `yield`, so forget what that might do.
        with frame.machine.cleaning_up(lambda: escape(frame.world, generator.holds)):
            frame.world.closures.for_each[generator](body)
        return NONE
    entered: Value | None = None
    if any(special_method(one, "__enter__") is ABSENT for one in alternatives(manager)):
        entered = Unknown("what a context manager gives", aliases=(manager,))
        if isinstance(manager, Unknown) and manager.made_by is not None:
            body(manager)
            return NONE
        if any(getattr(one, "python_type", None) is Device for one in alternatives(manager)):
            manager = mode_switch(call, default_device=manager)
        else:  # it may be `no_grad` or autocast under another name
            manager = mode_switch(call, grad=Unknown("a mode"), autocast=Unknown("a mode"))
    own = call.run_method(manager, "__enter__")

    def leave() -> Value:
        return call.run_method(manager, "__exit__", NONE, NONE, NONE)

    with frame.machine.cleaning_up(leave):
        body(entered or own)
    return leave()


def _handle(frame: Frame, handlers: Sequence[ast.ExceptHandler]) -> Value:
    def first() -> Value:
        if handlers[0].name:
            bind(frame, handlers[0].name, Unknown("an exception"))
        return frame.execute(handlers[0].body)

    if len(handlers) == 1:
        return first()
    return frame.world.branch(Test(Condition()), first, lambda: _handle(frame, handlers[1:]))


def run_try(frame: Frame, node: ast.Try) -> None:
    with frame.machine.cleaning_up(lambda: frame.execute(node.finalbody)):
        if node.handlers:
            _attempt(
                frame,
                lambda: frame.execute(node.body),
                lambda: _handle(frame, node.handlers),
                is_handled=any(map(_swallows_torch_errors, node.handlers)),
                after=node.orelse,
            )
        else:
            frame.execute(node.body)
    frame.execute(node.finalbody)


def _attempt(
    frame: Frame,
    body: Callable[[], object],
    recover: Callable[[], Value],
    *,
    is_handled: bool,
    after: Sequence[ast.stmt] = (),
) -> Value:
    """Recovery starts from the state before the body, as the body may fail at once."""
    world = frame.world

    def succeed() -> Value:
        before = world.is_handled
        world.is_handled |= is_handled
        try:
            body()
        finally:
            world.is_handled = before
        return frame.execute(after)

    return world.branch(Test(Condition(usually=True)), succeed, recover)


def _swallows_torch_errors(handler: ast.ExceptHandler) -> bool:
    if isinstance(handler.body[-1], ast.Raise):
        return False
    if handler.type is None:
        return True
    return any(isinstance(n, ast.Name) and n.id in _TORCH_ERRORS for n in ast.walk(handler.type))
