"""Operations that cannot work, as data. Rules put them into words."""

from __future__ import annotations

from dataclasses import dataclass, field

from torchpit.domain.conditions import Test
from torchpit.domain.events import Event


@dataclass(eq=False, repr=False)
class Fault(Event):
    """PyTorch raises here: for certain, unless `defaults` or `is_certain` say otherwise."""

    defaults: tuple[str, ...] = field(default=(), kw_only=True)  # such as "--img-size 28"
    is_certain: bool = field(default=True, kw_only=True)
    # Choices on its path that no run may make. With any, only a traceback shows that it is real.
    doubts: set[Test] = field(default_factory=set, init=False)

    @property
    def needs_usual_choices(self) -> bool:
        """Whether it rests on a fact that holds only where each flag has its default."""
        return False
