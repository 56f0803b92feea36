"""State dicts."""

from __future__ import annotations

from dataclasses import dataclass

from torchpit.facts.calls import Call
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance
from torchpit.facts.tensors import Facts

CONTENTS = "<contents>"


@dataclass(eq=False, repr=False)
class ModuleState(Value):
    """What a state dict holds. Code that gets the dict cannot reach the module through it."""

    module: Value  # without its wrappers
    prefix: str  # what the wrappers put before each key, such as "module."
    tensors: dict[str, Facts]  # some of its entries
    layers: frozenset[str] | None  # their paths, if all are known
    taken_by: Call
    is_live: bool = True  # it shares the module's memory


def module_state(value: Value) -> ModuleState | None:
    """What `value` holds, if it is a state dict whose entries nothing has changed."""
    contents = value.get(CONTENTS) if isinstance(value, Instance) and not value.is_open else None
    return contents if isinstance(contents, ModuleState) else None
