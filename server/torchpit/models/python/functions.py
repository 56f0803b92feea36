"""Helpers that wrap functions: decorators, partial application and context managers."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Function, Instance, Native, Scope
from torchpit.facts.sequences import exact
from torchpit.facts.values import NONE, Lazy, Unknown
from torchpit.models.kit.registry import define, function, library_class, method, native
from torchpit.models.kit.unseen import call_unseen
from torchpit.source import symbols

GENERATOR = "<generator>"  # the slot of a context manager whose `yield` runs the `with` block
_GENERATOR_MANAGER = Class("contextmanager", has_unknown_base=True)
_IDENTITY = native("decorator", lambda call: call.args[0] if call.args else Unknown("nothing"))


@function(
    "abc.abstractmethod typing.overload typing.final typing.no_type_check typing.override "
    "typing_extensions.override torch.jit.export torch.jit.ignore "
    "torch.jit.unused torch.compiler.disable "
    "torch.distributed.elastic.multiprocessing.errors.record"
)
def _transparent_decorator(call: LiveCall) -> Value:
    return call.args[0] if call.args else _IDENTITY


@function("torch.jit.script")
def _script(call: LiveCall) -> Value:
    """It compiles the functions that its own calls as they are now, whatever is defined later."""
    scripted = call.argument(0, default=_IDENTITY)
    if isinstance(scripted, Function):
        site, outer = scripted.site, scripted.closure
        names = set(map(symbols.name_of, symbols.variables(site))) & outer.slots.keys()
        if replaced := [name for name in names if symbols.definitions(site.file, name)[1:]]:
            call.world.rule_out_snapshot()
            scripted.closure = Scope(outer, {name: outer.slots[name] for name in sorted(replaced)})
    return scripted


function("functools.wraps")(lambda _: _IDENTITY)
function("typing.cast")(lambda call: call.args[-1] if call.args else Unknown("nothing"))


@function("functools.partial")
def _partial(call: LiveCall) -> Value:
    if not call.args:
        return Unknown("a partial function")

    def run(inner: LiveCall) -> Value:
        whole = inner.forwarded(*call.args[1:], *inner.args)
        whole.kwargs = {**call.kwargs, **inner.kwargs}
        whole.has_unknown_args |= call.has_unknown_args
        return inner.machine.invoke(call.args[0], whole)

    return call.world.closures.native("partial", run, holds=(*call.args, *call.kwargs.values()))


@function("functools.reduce")
def _reduce(call: LiveCall) -> Value:
    elements = exact(call.machine.items(call.args[1], call)) if len(call.args) > 1 else None
    if not elements:
        return call_unseen(call, "reduce")
    result, *rest = (*call.args[2:], *elements)
    for element in rest:
        result = call.run(call.args[0], result, element)
    return result


def _operator(name: str) -> Native:
    return native(
        name, lambda call: call.machine.operate(name, call.args[0], call.args[1], call), needs=2
    )


for _name in ("add", "mul"):
    define(f"operator.{_name}", _operator(_name))


@function("contextlib.contextmanager")
def _context_manager(call: LiveCall) -> Value:
    def make(inner: LiveCall) -> Value:
        generator = inner.machine.invoke(call.args[0], inner)
        manager = Instance(_GENERATOR_MANAGER, inner.record)
        manager.slots[GENERATOR] = generator
        return manager if isinstance(generator, Lazy) else generator

    return call.world.closures.native("contextmanager", make, binds=True, holds=call.args)


_NULL_CONTEXT = library_class("contextlib.nullcontext")
method(_NULL_CONTEXT, "__init__ __exit__")(lambda _: NONE)
method(_NULL_CONTEXT, "__enter__")(lambda _: Unknown("what a null context was given"))
