"""What a program does to turn gradients on and off."""

from __future__ import annotations

from dataclasses import dataclass

from torchpit.domain.events import Event
from torchpit.domain.heap import Value
from torchpit.domain.tensors import Tensor


@dataclass(eq=False, repr=False)
class SwitchMade(Event):
    """A call such as `no_grad()`."""

    name: str  # torch's own, however the program spells it


class GradSwitch(Value):
    """The mode that says which call set grad mode."""

    __slots__ = ("made",)

    def __init__(self, made: SwitchMade) -> None:
        self.made = made


@dataclass(eq=False, repr=False)
class RequiresGradSet(Event):
    tensor: Tensor
    flag: bool | None


@dataclass(eq=False, repr=False)
class FlagIgnored(Event):
    """An assignment that looks like one to `requires_grad`, and that torch does not read."""

    owner: Value
    name: str
    flag: Value
    tensors: dict[Tensor, bool | None]  # that it was meant for, each with its real flag
