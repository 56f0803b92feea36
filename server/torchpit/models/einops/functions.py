"""The functions of einops, and its layers for torch."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance
from torchpit.facts.sequences import List, Tuple, samples
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, TRUE, Const, Dict, Unknown
from torchpit.models.einops.plans import Plan
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.classes import MODULE
from torchpit.models.kit.conversions import as_dim, as_elements, as_tensor
from torchpit.models.kit.registry import function, library_class, lookup, method
from torchpit.models.kit.rows import takes
from torchpit.models.kit.unseen import opaque_result
from torchpit.models.torch.ops.einsum import Contraction, take_operands

_ARGUMENTS = "<arguments>"
_KEYWORDS = "<keywords>"


def _text(a: Arguments, name: str) -> str:
    text = a.constant(name)
    if not isinstance(text, str):
        raise Undecided
    return text


def _apply(a: Arguments, operation: str) -> Value:
    given = {
        name: as_dim(a.world, value)
        for name, value in a.call.kwargs.items()
        if name not in a.values
    }
    value, text = a.world.single(a["tensor"]), _text(a, "pattern")
    if isinstance(value, List) and any(isinstance(v, Tensor) for v in samples(value.items)):
        value = a.call.run(lookup("torch.stack"), value)
    if isinstance(value, Tensor):
        return Plan(a, value, text, operation, given).run()
    if not isinstance(value, Unknown):
        raise Undecided
    # It may be an array or a list, so the result is a tensor only once it is used as one.
    with a.world.hypothetically():
        seen = Plan(a, as_tensor(a.call, value), text, operation, given).run()
    result = opaque_result(a.call, "what einops makes of an unknown value")
    result.shadow = seen if isinstance(seen, Tensor) else None
    return result


@function("einops.rearrange einops.einops.rearrange")
@takes("tensor, pattern, **axes_lengths")
def _rearrange(a: Arguments) -> Value:
    return _apply(a, "rearrange")


@function("einops.repeat einops.einops.repeat")
@takes("tensor, pattern, **axes_lengths")
def _repeat(a: Arguments) -> Value:
    return _apply(a, "repeat")


@function("einops.reduce einops.einops.reduce")
@takes("tensor, pattern, reduction, **axes_lengths")
def _reduce(a: Arguments) -> Value:
    return _apply(a, _text(a, "reduction"))


@function("einops.einsum")
@takes("*operands:L")
def _einsum(a: Arguments) -> Value:
    *values, last = as_elements(a.world, a["operands"]) or (NONE,)
    text = last.value if isinstance(last, Const) else None
    if not isinstance(text, str) or text.count("->") != 1 or "(" in text:
        raise Undecided
    if not any(isinstance(a.world.single(value), Tensor) for value in values):
        raise Undecided
    take_operands(a, values)
    inputs, output = text.replace("...", " ... ").split("->")
    return Contraction(
        a, text, [term.split() for term in inputs.split(",")], output.split()
    ).result()


def _layer(name: str) -> None:
    cls = library_class(f"einops.layers.torch.{name}", MODULE)

    @method(cls, "__init__")
    def initialise(call: LiveCall) -> Value:
        module, *args = call.args
        if isinstance(module, Instance):
            call.world.heap.write(module, "training", TRUE)
            if not call.has_unknown_args:
                keywords = {Const(key): value for key, value in call.kwargs.items()}
                call.world.heap.write(module, _ARGUMENTS, Tuple(args))
                call.world.heap.write(module, _KEYWORDS, Dict(keywords))
        return NONE

    @method(cls, "forward")
    def forward(call: LiveCall) -> Value:
        module, *inputs = call.args
        slots = module.slots if isinstance(module, Instance) else {}
        args, keywords = as_elements(call.world, slots.get(_ARGUMENTS, NONE)), slots.get(_KEYWORDS)
        if args is None or not isinstance(keywords, Dict) or len(inputs) != 1:
            return opaque_result(call, "a layer that is not fully known")
        tensor = as_tensor(call, inputs[0])
        kwargs = {key.value: value for key, value in keywords.entries().items()}
        return call.run(lookup(f"einops.{name.lower()}"), tensor, *args, **kwargs)


_layer("Rearrange")
_layer("Reduce")
