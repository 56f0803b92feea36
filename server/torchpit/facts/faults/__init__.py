"""Operations that cannot work, as data. Rules put them into words."""

from __future__ import annotations

from dataclasses import dataclass, field

from torchpit.facts.assumptions import Assumptions
from torchpit.facts.events.core import Event


@dataclass(eq=False, repr=False)
class Fault(Event):
    """PyTorch raises here if this line runs and the assumptions hold."""

    assumptions: Assumptions = field(default=(), kw_only=True)
    raises: bool = field(default=True, kw_only=True)  # else it goes on, with a wrong result
