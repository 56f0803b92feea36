"""Where a program names something of PyTorch's, whatever alias it uses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from torchpit.domain.events import Event
from torchpit.source.files import Site

# "alias": a call of a variable that holds it, so the name itself was read somewhere else.
Form = Literal["import", "read", "call", "alias"]


@dataclass(eq=False, repr=False)
class NameUsed(Event):
    """Recorded once for each place. A call's arguments are those of its first run."""

    name: str  # dotted in full; a method is `torch.Tensor.lu` or `torch.nn.Module.eval`
    form: Form
    spelling: Site  # the expression that names it, or the import statement
    is_member: bool = False  # `spelling` reads it from a tensor or a module
