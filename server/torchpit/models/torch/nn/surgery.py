"""Changes to a module through its private tables, as in `model._modules[name] = layer`."""

from __future__ import annotations

from torchpit.engine.escapes import or_another
from torchpit.engine.world import World
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Instance
from torchpit.facts.sequences import List, unknown_items
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import Dict, Unknown, alternatives
from torchpit.models.torch.nn.tree import CHILDREN, is_module

_TABLES = ("_modules", "_parameters", "_buffers", "__dict__")


def forget_replaced_members(world: World, table: Unknown, key: str | None) -> None:
    """If `table` is such a table. `_modules` of a layer that is not known counts as its model's."""
    owner, kind = table.member_of or (ABSENT, "")
    if kind not in _TABLES:
        return
    for module in table.aliases if kind == "_modules" else [owner]:
        if isinstance(module, Instance) and is_module(module):
            _forget(world, module, kind, key if module is owner else None)


def _forget(world: World, module: Instance, kind: str, only: str | None) -> None:
    for name, old in module.attributes():
        is_meant = name == only or (only is None and name != "training")
        if is_meant and kind in map(_table_of, alternatives(old)):
            world.heap.write(module, name, or_another(old))
    children = module.get(CHILDREN) if kind == "_modules" else ABSENT
    if isinstance(children, Dict):
        world.heap.write(module, CHILDREN, Dict(is_open=True))
    elif children is not ABSENT:
        items = unknown_items("a layer", like=or_another(children))
        world.heap.write(module, CHILDREN, List(items))


def _table_of(member: Value) -> str:
    if isinstance(member, Tensor) and (member.is_parameter or member.is_buffer):
        return "_parameters" if member.is_parameter else "_buffers"
    return "_modules" if is_module(member) else "__dict__"
