"""Walks a module's children, parameters and buffers."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from torchpit.engine.world import World
from torchpit.facts.dims import Dim, product
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Instance
from torchpit.facts.sequences import Items, List, Many, Tuple, samples
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import ROLE, Const, Dict, Either, Integer, Unknown, alternatives
from torchpit.models.kit.classes import MODULE

CHILDREN = "<children>"  # the slot of a container: a List, or a Dict by name
IS_REPARAMETRISED = "<is reparametrised>"  # its weight stands for parameters of other names
IS_READY_MADE = "<is ready-made>"  # part of a library's model, whose weights may be pretrained
IS_UNFINISHED = "<is unfinished>"  # its constructor's arguments left open which weights it has
IS_RUN_BY_OTHERS = "<is run by others>"  # of a class: a trainer moves its objects and sets modes
MAY_DROP_OUT = "<may drop out>"  # its sizes are described, but not whether it has dropout
MAY_WRAP = "<may wrap>"  # the modules that were given to the unseen code that made this one
UNNAMED = "member "  # starts the slot of a member whose name is not known

_CONSTANTS: frozenset[type] = frozenset({Const, type(ABSENT)})
_SETTINGS = _CONSTANTS | {Integer, Tuple}  # which a walk passes by, and most attributes are


class Member(NamedTuple):
    name: str | None
    value: Value
    is_sure: bool = True  # it is there on every path, and stands for no others


_member = partial(tuple.__new__, Member)  # twice as quick as `Member()`


def is_module(value: Value) -> bool:
    return type(value) is Instance and MODULE in value.cls.mro


def may_be_module(value: Value) -> bool:
    if not isinstance(value, Unknown):
        return False
    return value.python_type is None and value.default is None and not value.operands


def _leaves(name: str | None, value: Value, is_sure: bool) -> list[Member]:
    if type(value) is Either:
        return [member for leaf in value.leaves for member in _leaves(name, leaf, False)]
    if type(value) is not Instance and isinstance(value, Unknown) and ROLE in value.slots:
        role = value.slots[ROLE]
        if isinstance(role, (Instance, Tensor)):
            return [Member(name, role, is_sure)]
        if isinstance(role, Either):
            return [Member(name, value, is_sure), *_leaves(name, role, False)]
    return [_member((name, value, is_sure))]


def _elements(items: Items) -> Iterator[Member]:
    is_counted = True
    for index, item in enumerate(items):
        if isinstance(item, Value):
            yield from _leaves(str(index) if is_counted else None, item, True)
            continue
        is_counted = False
        if isinstance(item, Many):
            yield from (member._replace(name=None) for member in _elements(item.first))
        for sample in samples(item.later if isinstance(item, Many) else (item,)):
            yield from _leaves(None, sample, False)


def own_attributes(
    module: Instance, left_out: frozenset[type] = _CONSTANTS
) -> list[tuple[str, Value]]:
    """The attributes that may be modules or tensors, in the order in which torch lists them."""
    is_users, slots = module.cls.site is not None, module.slots
    named = [
        (name, value)
        for name, value in slots.items()
        if type(value) not in left_out
        and name[:1] != "<"
        and name != "training"
        and (is_users or type(value) is Tensor or not _is_setting(name, value))
    ]
    # A layer's `bias` is its constructor's flag first, and a parameter only after the weight.
    if len(named) > 1 and "bias" in slots and named[0][0] != "weight":
        names = [name for name, _ in named]
        if "bias" in names and "weight" in names[names.index("bias") :]:
            if any(cls.site is None and MODULE in cls.mro[1:] for cls in module.cls.mro):
                named.insert(names.index("weight"), named.pop(names.index("bias")))
    return named


def _is_setting(name: str, value: Value) -> bool:
    """An unknown that a library's layer holds is its constructor's argument, as a rule."""
    if not isinstance(value, Unknown) or name in ("module", "_orig_mod"):
        return False
    return not (value.depends or value.aliases or ROLE in value.slots)


def held(module: Instance, left_out: frozenset[type] = _CONSTANTS) -> list[Member]:
    """What a module holds, including what it holds on only some paths."""
    found: list[Member] = []
    for name, value in own_attributes(module, left_out):
        if name.startswith(UNNAMED):
            found += _leaves(None, value, False)
        elif type(value) is Tensor or type(value) is Instance:
            found.append(_member((name, value, True)))
        else:
            found += _leaves(name, value, True)
    if CHILDREN not in module.slots:
        return found
    contained = module.slots[CHILDREN]
    if isinstance(contained, List):
        names = {id(member.value): member.name for member in found}
        listed = [
            _member((names.get(id(value), name), value, is_sure))
            for name, value, is_sure in _elements(contained.items)
        ]
        return listed + [member for member in found if isinstance(member.value, Tensor)]
    if isinstance(contained, Dict):
        for key, value in contained.entries().items():
            found += _leaves(str(key.value) if isinstance(key, Const) else None, value, True)
        for key, value in contained.slots.items() if contained.is_open else ():
            if isinstance(key, str):
                found += _leaves(None, Unknown("a member") if key == Dict.IS_OPEN else value, False)
    return found


def children_of(module: Instance) -> list[Instance]:
    members = held(module, _SETTINGS)
    return [one for _, one, _ in members if isinstance(one, Instance) and is_module(one)]


def wrapped_by(module: Instance) -> list[Instance]:
    given = module.get(MAY_WRAP)
    members = _elements(given.items) if isinstance(given, Tuple) else ()
    return [m.value for m in members if isinstance(m.value, Instance) and is_module(m.value)]


def walk(module: Instance, *, recurse: bool = True) -> list[Member]:
    """Each module, then its tensors, then its children. An unknown stands for what is hidden."""
    seen: set[Value] = {module}
    found: list[Member] = []
    pending: list[Member] = [Member("", module)]
    while pending:
        path, owner, is_sure = parent = pending.pop()
        if not isinstance(owner, Instance):
            found.append(parent)
            continue
        if found and owner in seen:
            continue
        seen.add(owner)
        found.append(parent)
        own = held(owner, _SETTINGS)
        is_described = not owner.cls.has_unknown_base and IS_REPARAMETRISED not in owner.slots
        if not is_described or (not own and _is_unfinished(owner) and not held(owner)):
            found.append(Member(None, Unknown("members out of sight"), False))
        children = []
        for name, value, is_there in own:
            if type(value) in _CONSTANTS:  # an alternative, as of a layer that is optional
                continue
            name = None if path is None or name is None else f"{path}.{name}".lstrip(".")
            if type(value) is Tensor:
                if (value.is_parameter or value.is_buffer) and value not in seen:
                    seen.add(value)
                    is_named = is_described or owner.cls.site
                    found.append(
                        _member((name, value, is_sure and is_there))
                        if is_named
                        else Member(None, value)
                    )
            elif recurse and is_module(value):
                children.append(_member((name, value, is_sure and is_there)))
            elif may_be_module(value):
                children.append(Member(name, value, False))
        pending += reversed(children)
    return found


def _is_unfinished(module: Instance) -> bool:
    return module.is_open and CHILDREN not in module.slots


def may_have_more(world: World, module: Instance) -> bool:
    """Code out of sight may have added members, or it stands for an instance of a subclass."""
    is_symbolic = module.made_by is not None and module.made_by.site == world.entry.function
    return module.is_open or is_symbolic


def _is_state(value: Value) -> bool:
    return isinstance(value, Tensor) and (value.is_parameter or value.is_buffer)


def modules_in(module: Instance) -> dict[Instance, str | None]:
    """The module and all below it, each with its dotted path."""
    return {m.value: m.name for m in walk(module) if isinstance(m.value, Instance)}


def tensors_in(module: Instance, *, buffers: bool = False) -> dict[Tensor, str | None]:
    """The parameters, or else the buffers, of the module and all below it, by dotted path."""
    return {
        member.value: member.name
        for member in walk(module)
        if isinstance(member.value, Tensor) and member.value.is_parameter != buffers
    }


def hidden_parts(members: list[Member]) -> list[Value]:
    """Known modules and parameters that an unknown member may be, and that `walk` has missed."""
    pending = [alias for _, one, _ in members if isinstance(one, Unknown) for alias in one.aliases]
    if not pending:
        return []
    seen, found = {id(member.value) for member in members}, []
    for value in pending:
        if id(value) in seen:
            continue
        seen.add(id(value))
        if is_module(value) or _is_state(value):
            found.append(value)
        elif isinstance(value, Unknown):
            pending += value.aliases
        elif isinstance(value, Either):
            pending += alternatives(value)
        elif isinstance(value, (List, Tuple)):
            pending += samples(value.items)
        elif isinstance(value, (Dict, Instance)):
            pending += [part for part in value.slots.values() if isinstance(part, Value)]
    return found


def is_fully_known(module: Instance) -> bool:
    """Whether `tensors_in` lists every parameter, or one that stands for it."""
    return not any(isinstance(member.value, Unknown) for member in walk(module))


def parameter_count(module: Instance) -> Dim | None:
    """The number of elements in all parameters, if each is known to be there."""
    total: Dim = 0
    for _, value, is_sure in walk(module):
        if isinstance(value, Unknown):
            return None
        if isinstance(value, Tensor) and value.is_parameter:
            if value.dims is None or not is_sure:
                return None
            total = total + product(value.dims)
    return total
