"""Defines a layer by its constructor's signature, its weights and its functional op."""

from __future__ import annotations

from collections.abc import Callable

from torchpit.domain.calls import Call
from torchpit.domain.conditions import Test
from torchpit.domain.dtypes import DType
from torchpit.domain.escapes import IS_BUFFER
from torchpit.domain.heap import ABSENT, Value
from torchpit.domain.objects import Class, Instance
from torchpit.domain.shapes import OpenShape, Shape
from torchpit.domain.tensors import Tensor
from torchpit.domain.values import NONE, TRUE, Either, Unknown
from torchpit.library.arguments import Arguments, Invalid, Undecided, parse_signature
from torchpit.library.classes import MODULE
from torchpit.library.conversions import as_device, as_dtype, default_dtype
from torchpit.library.nn.module import this_module
from torchpit.library.ops.factories import default_device
from torchpit.library.registry import Handler, library_class, lookup, method
from torchpit.library.results import new_leaf
from torchpit.library.rows import attempt
from torchpit.library.unseen import opaque_result

Setup = Callable[[Arguments], None]
LAYERS: list[Class] = []


def layer(
    names: str,
    signature: str,
    forward: Handler,
    setup: Setup | None = None,
    base: Class = MODULE,
) -> Class:
    """Every constructor argument becomes an attribute; `setup` then adds the weights."""
    cls = library_class(" ".join(f"nn.{name}" for name in names.split()), base)
    full_signature = f"self, {signature}" if signature else "self"

    def initialise(call: Call) -> Value:
        try:
            a = Arguments(call, full_signature)
        except Undecided:
            a = Arguments(_with_unknown_arguments(call, full_signature), full_signature)
        module = a["self"]
        if isinstance(module, Instance):
            for name, value in {**a.values, "training": TRUE}.items():
                if name not in ("self", "device", "dtype"):
                    a.world.heap.write(module, name, value)
            try:
                if setup is not None:
                    setup(a)
            except (Undecided, Invalid):
                a.world.heap.write(module, Instance.IS_OPEN, TRUE)
        return NONE

    method(cls, "__init__")(initialise)
    method(cls, "forward")(forward)
    LAYERS.append(cls)
    return cls


def _with_unknown_arguments(call: Call, signature: str) -> Call:
    """Keeps what was plainly passed, as in `Conv2d(3, 8, **options)`."""
    names = [p.name for p in parse_signature(signature) if p.kind in ("positional", "keyword")]
    values: dict[str, Value] = {name: Unknown("an argument out of sight") for name in names}
    values.update(zip(names, call.args, strict=False))
    values.update({name: value for name, value in call.kwargs.items() if name in values})
    return call.with_args(values.pop("self"), **values)


def _new_weight(
    a: Arguments, shape: Callable[[], Shape], dtype: DType | None, grad: bool
) -> Tensor:
    device = a.values.get("device", NONE)
    if dtype is None:
        asked = a.values.get("dtype", NONE)
        dtype = default_dtype(a.world) if asked == NONE else as_dtype(a.world, asked)
    return new_leaf(
        a.call,
        attempt(shape, OpenShape()),
        dtype,
        default_device(a) if device == NONE else as_device(a.world, device),
        grad,
    )


def _store(a: Arguments, name: str, tensor: Tensor, when: str | None) -> None:
    truth = True if when is None else a.world.decide(a.call.machine.truth(a[when], a.call))
    value = Either(truth, tensor, NONE) if isinstance(truth, Test) else tensor if truth else NONE
    tensor.name = name
    a.world.heap.write(this_module(a), name, value)


def add_parameter(
    a: Arguments, name: str, shape: Callable[[], Shape], when: str | None = None
) -> None:
    """`when` names the constructor's flag without which the parameter is None."""
    parameter = _new_weight(a, shape, None, True)
    parameter.is_parameter = True
    _store(a, name, parameter, when)


def add_buffer(
    a: Arguments,
    name: str,
    shape: Callable[[], Shape],
    when: str | None = None,
    dtype: DType | None = None,
) -> None:
    buffer = _new_weight(a, shape, dtype, False)
    buffer.slots[IS_BUFFER] = TRUE
    _store(a, name, buffer, when)


def through(functional: str, attributes: str = "") -> Handler:
    """A `forward` that calls a functional op on its arguments and these attributes by keyword.

    `eps=epsilon` passes the attribute `epsilon` as `eps`.
    """

    def forward(call: Call) -> Value:
        module, *inputs = call.args
        kwargs = dict(call.kwargs)
        for keyword, _, attribute in (word.partition("=") for word in attributes.split()):
            value = module.get(attribute or keyword) if isinstance(module, Instance) else ABSENT
            if value is ABSENT or call.has_unknown_args:
                return opaque_result(call, "a layer that is not fully known")
            kwargs[keyword] = value
        return call.run(lookup(functional), *inputs, **kwargs)

    return forward
