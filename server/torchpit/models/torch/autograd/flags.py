"""Assignments that are meant for `requires_grad`, and miss it."""

from __future__ import annotations

import re

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.events.gradients import FlagIgnored
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance
from torchpit.facts.tensors import Tensor
from torchpit.models.torch.nn.tree import is_module, tensors_in

_LOOK_ALIKE = re.compile(r"re?q[a-z]{2,7}_?(grad(s|ients?)?|gard)_?", re.IGNORECASE)


def check_flag(call: LiveCall, owner: Value, name: str, flag: Value) -> None:
    """Sees every assignment to an attribute."""
    if not _LOOK_ALIKE.fullmatch(name):
        return
    if isinstance(owner, Instance) and is_module(owner):
        tensors = list(tensors_in(owner))
    elif isinstance(owner, Tensor) and name != "requires_grad":
        tensors = [owner]
    else:
        return
    real = {tensor: tensor.facts.requires_grad for tensor in tensors}
    call.world.emit(FlagIgnored(call.record, owner, name, call.world.resolve(flag), real))
