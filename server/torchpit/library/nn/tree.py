"""Walks a module's children, parameters and buffers."""

from __future__ import annotations

from collections.abc import Iterator

from torchpit.domain.dims import Dim, product
from torchpit.domain.escapes import IS_BUFFER
from torchpit.domain.heap import Value
from torchpit.domain.objects import Instance, is_instance
from torchpit.domain.sequences import List, samples
from torchpit.domain.tensors import Tensor
from torchpit.domain.values import Dict, Either, Unknown, alternatives
from torchpit.library.classes import MODULE

CHILDREN = "<children>"  # the slot of a container: a List, or a Dict by name


def is_module(value: Value) -> bool:
    return is_instance(value, MODULE)


def members(module: Instance) -> Iterator[tuple[str, Value]]:
    """What a module holds, by name, including what it holds on only some paths."""
    contained = module.get(CHILDREN)
    named: list[tuple[str, Value]] = list(module.attributes())
    if isinstance(contained, List):
        named += [(str(index), item) for index, item in enumerate(samples(contained.items))]
    elif isinstance(contained, Dict):
        named += [(str(getattr(key, "value", key)), v) for key, v in contained.entries().items()]
    for name, value in named:
        yield from ((name, leaf) for leaf in alternatives(value))


def modules_in(module: Instance) -> dict[Instance, str]:
    """The module and all below it, each with its dotted path."""
    found = {module: ""}

    def visit(parent: Instance) -> None:
        for name, member in members(parent):
            if isinstance(member, Instance) and is_module(member) and member not in found:
                found[member] = f"{found[parent]}.{name}".lstrip(".")
                visit(member)

    visit(module)
    return found


def tensors_in(module: Instance, *, buffers: bool = False) -> dict[Tensor, str]:
    """The parameters, or else the buffers, of the module and all below it, by dotted path."""
    found: dict[Tensor, str] = {}
    for owner, path in modules_in(module).items():
        for name, member in members(owner):
            if isinstance(member, Tensor) and (
                IS_BUFFER in member.slots if buffers else member.is_parameter
            ):
                found.setdefault(member, f"{path}.{name}".lstrip("."))
    return found


def hidden_parts(module: Instance) -> list[Unknown]:
    """Unknown values that the module holds and that may be, or lead to, known modules."""
    return [
        member
        for owner in modules_in(module)
        for _, member in members(owner)
        if isinstance(member, Unknown) and member.aliases
    ]


def is_fully_known(module: Instance) -> bool:
    """Whether `tensors_in` lists every parameter."""
    for owner in modules_in(module):
        contained = owner.get(CHILDREN)
        if owner.cls.has_unknown_base or (isinstance(contained, Dict) and contained.is_open):
            return False
        if isinstance(contained, List) and len(contained.items) != len([*samples(contained.items)]):
            return False
        is_users = owner.cls.site is not None or isinstance(contained, List | Dict)
        if is_users and any(_may_be_module(member) for _, member in members(owner)):
            return False
    return True


def parameter_count(module: Instance) -> Dim | None:
    """The number of elements in all parameters, if each is known to be there."""
    held = [value for owner in modules_in(module) for _, value in owner.attributes()]
    if not is_fully_known(module) or any(
        isinstance(value, Either)
        and any(is_module(leaf) or isinstance(leaf, Tensor) for leaf in alternatives(value))
        for value in held
    ):
        return None
    total: Dim = 0
    for parameter in tensors_in(module):
        if parameter.dims is None:
            return None
        total = total + product(parameter.dims)
    return total


def _may_be_module(value: Value) -> bool:
    return isinstance(value, Unknown) and value.python_type is None and value.default is None
