"""What a module holds when every setting has its default."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Instance
from torchpit.facts.sequences import Items, List, Many, exact, length, samples
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import ROLE, Const, Dict, Either, Unknown, alternatives
from torchpit.models.kit.classes import DICT, TENSOR
from torchpit.models.torch.nn.tree import (
    CHILDREN,
    UNNAMED,
    is_module,
    may_be_module,
    own_attributes,
)
from torchpit.query.syntax import block_of
from torchpit.query.wording import shown_size


class Member(NamedTuple):
    name: str | None
    value: Instance | Tensor | Unknown  # a layer, a parameter, or what may be a layer
    repeats: int | None = 1  # how many like it there are; None if not known, which may be none


def members_of(module: Instance) -> list[Member]:
    """In the order in which torch lists them, and each once."""
    attributes = [
        member
        for name, value in own_attributes(module)
        for member in _members(None if name.startswith(UNNAMED) else name, value, 1)
        if not isinstance(member.value, Unknown) or is_hidden_layer(module, name, member.value)
    ]
    contained = module.get(CHILDREN)
    found = attributes
    if isinstance(contained, List):
        names = {member.value: member.name for member in attributes}
        found = [m._replace(name=names.get(m.value, m.name)) for m in _listed(contained.items, 0)]
        found += attributes
    elif isinstance(contained, Dict):
        for key, value in contained.entries().items():
            found += _members(str(key.value) if isinstance(key, Const) else None, value, 1)
        if contained.is_open:
            found.append(Member(None, Unknown("members whose names are not known"), None))
    first: dict[Value, Member] = {}
    for member in found:
        first.setdefault(member.value, member)
    return list(first.values())


def is_hidden_layer(owner: Instance, name: str, value: Unknown) -> bool:
    """Most unknown attributes are sizes and settings: a layer is built by a call, or is run."""
    if not may_be_module(value):
        return False
    if name.startswith(UNNAMED) or any(map(is_module, value.aliases)):
        return True
    if owner.cls.site is None:
        return name in ("module", "_orig_mod", "norm")
    if any(isinstance(alias, Tensor) for alias in value.aliases):
        return False
    if value.depends and not (value.member_of or value.read_from or value.made_by):
        return True
    spelt = rf"\.{re.escape(name)}\b"
    use = re.compile(rf"{spelt}(?:\.(\w+)|\[[^\]\n]*\])*\(|\bin (?:\w+\()?\w+{spelt}(?!\.)")
    methods = (found for cls in owner.cls.mro if cls.site for found in use.findall(cls.site.text))
    return any(all(cls.find(name) is ABSENT for cls in (TENSOR, DICT)) for name in methods)


def _members(name: str | None, value: Value, repeats: int | None) -> Iterator[Member]:
    if isinstance(value, Either):
        usually = value.test.usually
        usual = value.then if usually else value.otherwise
        for arm in alternatives(value) if usually is None else [usual]:
            yield from _members(name, arm, None if usually is None else repeats)
    elif isinstance(value, Unknown):
        role = value.slots.get(ROLE, ABSENT)
        if isinstance(role, Instance | Tensor):
            yield from _members(name, role, repeats)
        elif may_be_module(value):
            yield Member(name, value, repeats)
    elif isinstance(value, (Instance, Tensor)):
        if value.is_parameter if isinstance(value, Tensor) else is_module(value):
            yield Member(name, value, repeats)


def _listed(items: Items, index: int | None) -> Iterator[Member]:
    for item in items:
        if isinstance(item, Value):
            yield from _members(None if index is None else str(index), item, 1)
            size: object = 1
        elif isinstance(item, Many):
            yield from _looped(item, index)
            size = shown_size(item.length)
        elif item.test.usually is None:
            yield from _perhaps((item,))
            size = shown_size(item.length)
        else:
            arm = item.then if item.test.usually else item.otherwise
            yield from _listed(arm, index)
            size = shown_size(length(arm))
        index = index + size if index is not None and isinstance(size, int) else None


def _perhaps(items: Items) -> Iterator[Member]:
    for value in samples(items):
        yield from _members(None, value, None)


def _looped(loop: Many, index: int | None) -> Iterator[Member]:
    """The layers of the first pass, then those that stand for all later passes."""
    first, later, size = exact(loop.first), exact(loop.later), shown_size(loop.length)
    if not first or not later or len(first) != len(later) or not isinstance(size, int):
        yield from _perhaps((loop,))
        return
    passes = size // len(first)
    if passes > 0:
        yield from _listed(first, index)
    for offset, (model, value) in enumerate(zip(first, later, strict=True), len(first)):
        is_typical = passes == 2 or _is_made_alike(model, value)
        name = None if index is None else str(index + offset)
        if passes > 1:
            yield from _members(name, value, passes - 1 if is_typical else None)


def _is_made_alike(first: Value, later: Value) -> bool:
    """Whether the loop does nothing but make it, so that no third pass can change its sizes."""
    made = [getattr(value, "made_by", None) for value in (first, later)]
    if made[0] is None or made[1] is None:
        return False
    shared = set(made[0].stack())
    own = [call.site for call in made[1].stack() if call not in shared]
    if not own:  # they are copies of one layer
        return True
    file, node = own[-1]
    is_comprehended = isinstance(file.parents.get(node), ast.ListComp | ast.GeneratorExp)
    block = block_of(own[-1])
    return is_comprehended or (len(block) == 1 and isinstance(file.parents[block[0].node], ast.For))
