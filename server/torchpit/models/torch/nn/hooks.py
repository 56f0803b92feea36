"""Hooks on modules and tensors."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.events.modules import HookRegistration, RetainGrad
from torchpit.facts.heap import ABSENT, HeapObject, Value
from torchpit.facts.objects import Bound, Class, Function, Instance, Native
from torchpit.facts.sequences import Tuple, exact
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import FALSE, NONE, TRUE, Unknown
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.classes import MODULE, TENSOR
from torchpit.models.kit.registry import method
from torchpit.models.kit.results import new_result
from torchpit.models.kit.rows import takes
from torchpit.models.kit.unseen import opaque_result
from torchpit.models.torch.nn.module import perhaps, this_module

RETAINS_GRAD = "<retains grad>"
_HANDLE = Class("RemovableHandle")
_BEFORE, _AFTER, _HOOK, _IS_ACTIVE = "<pre-hooks>", "<hooks>", "<hook>", "<is active>"


def _new_handle(a: Arguments, name: str, hook: Value) -> Instance:
    a.world.emit(HookRegistration(a.record, a["self"], name, a["hook"]))
    handle = Instance(_HANDLE, a.record)
    handle.slots.update({_HOOK: hook, _IS_ACTIVE: TRUE})
    return handle


@method(_HANDLE, "remove __exit__")
def _remove(call: LiveCall) -> Value:
    if call.args and isinstance(call.args[0], Instance):
        call.world.heap.write(call.args[0], _IS_ACTIVE, FALSE)
    return NONE


method(_HANDLE, "__enter__")(lambda call: call.argument(0))


def _forward_hook(name: str, slot: str) -> None:
    @method(MODULE, name)
    @takes("self, hook, *, prepend=False, with_kwargs=False, always_call=False")
    def register(a: Arguments) -> Value:
        module = this_module(a)
        is_plain = a["prepend"] == a["with_kwargs"] == FALSE
        handle = _new_handle(a, name, a["hook"] if is_plain else Unknown("a hook"))

        def add(old: Value) -> Value:
            earlier = () if old is ABSENT else a.call.machine.items(old, a.call)
            a.world.heap.write(module, slot, Tuple((*earlier, handle)))
            return NONE

        a.world.each_alternative(module.get(slot), add)
        return handle


_forward_hook("register_forward_pre_hook", _BEFORE)
_forward_hook("register_forward_hook", _AFTER)


def _chain(
    call: LiveCall, handles: Value, start: Value, run: Callable[[Value, Value], Value]
) -> Value:
    """Each hook gets the value, and replaces it unless it returns None."""
    world, flowing = call.world, HeapObject({"value": start})

    def keep(returned: Value) -> Value:
        if returned != NONE:
            world.heap.write(flowing, "value", returned)
        return NONE

    def apply(handle: Value) -> Value:
        if not isinstance(handle, Instance):
            return keep(opaque_result(call, "what a hook returns", flowing.slots["value"]))
        # Code out of sight may have removed it.
        is_active = Unknown("a flag", bool) if handle.is_open else handle.get(_IS_ACTIVE)
        return world.branch(
            call.machine.truth(is_active, call),
            lambda: world.each_alternative(run(handle.get(_HOOK), flowing.slots["value"]), keep),
            lambda: NONE,
        )

    def apply_all(listed: Value) -> Value:
        def each(handle: Value) -> None:
            world.each_alternative(handle, apply)

        if listed is not ABSENT:
            call.machine.for_each(listed, each, call)
        return NONE

    world.each_alternative(handles, apply_all)
    result: Value = flowing.slots["value"]
    return result


def before_hooks(call: LiveCall, module: Instance) -> LiveCall:
    """The call with the arguments that the pre-hooks leave."""
    if _BEFORE not in module.slots:
        return call

    def packed(value: Value) -> Value:
        return value if isinstance(value, (Tuple, Unknown)) or value == NONE else Tuple((value,))

    def run(hook: Value, args: Value) -> Value:
        return call.world.each_alternative(call.run(hook, module, args), packed)

    args = call.world.single(_chain(call, module.get(_BEFORE), Tuple(call.args), run))
    listed = exact(args.items) if isinstance(args, Tuple) else None
    if listed is None:
        listed = tuple(opaque_result(call, "what a hook returns", args) for _ in call.args)
    return call.forwarded(*listed)


def after_hooks(call: LiveCall, module: Instance, output: Value) -> Value:
    if _AFTER not in module.slots:
        return output
    args = Tuple(call.args)
    return _chain(
        call, module.get(_AFTER), output, lambda hook, value: call.run(hook, module, args, value)
    )


def _runs_later(a: Arguments, *args: Value) -> None:
    """What a backward hook stores is neither there nor missing from now on."""
    if isinstance(a["hook"], (Function, Bound, Native)):
        with a.world.hypothetically():
            perhaps(a.call, lambda: a.call.run(a["hook"], *args))


def _backward_hook(name: str, gradients: int) -> None:
    @method(MODULE, name)
    @takes("self, hook, prepend=False")
    def register(a: Arguments) -> Value:
        handle = _new_handle(a, name, NONE)
        _runs_later(a, a["self"], *(Unknown("gradients") for _ in range(gradients)))
        return handle


_backward_hook("register_backward_hook", 2)
_backward_hook("register_full_backward_hook", 2)
_backward_hook("register_full_backward_pre_hook", 1)


@method(TENSOR, "register_hook")
@takes("self:T, hook")
def _tensor_hook(a: Arguments) -> Value:
    facts, handle = a.input.facts, _new_handle(a, "register_hook", NONE)
    gradient = new_result(a.call, "grad", facts.shape, facts.dtype, facts.device, None)
    _runs_later(a, Tensor(gradient.facts._replace(requires_grad=None, is_leaf=None)))
    return handle


@method(TENSOR, "register_post_accumulate_grad_hook")
@takes("self:T, hook")
def _accumulation_hook(a: Arguments) -> Value:
    handle = _new_handle(a, "register_post_accumulate_grad_hook", NONE)
    _runs_later(a, Unknown("a leaf"))
    return handle


@method(TENSOR, "retain_grad")
@takes("self:T")
def _retain_grad(a: Arguments) -> Value:
    a.world.heap.write(a.input, RETAINS_GRAD, TRUE)
    a.world.emit(RetainGrad(a.record, a.input))
    return NONE
