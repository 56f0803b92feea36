"""What the trace keeps of a call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance, Scope
from torchpit.facts.sequences import Items
from torchpit.source.files import Site


@dataclass(eq=False, repr=False, slots=True)
class Call:
    """A call, an operator or a subscript, as it ran once. All that it gave shares this object."""

    site: Site
    scope: Scope  # the variables of the one run of a function, or of a module, that made it
    parent: Call | None  # the call inside which it ran
    args: tuple[Value, ...]
    kwargs: dict[str, Value]
    has_unknown_args: bool  # `*` or `**` passed something that cannot be listed
    rest: Items  # what `*` passed after `args`
    written: Sequence[tuple[Site, Value]]  # each argument's expression
    module: Instance | None  # the layer that made this call, or was called

    def sites(self) -> list[Site]:
        """Where this call and those around it are written, innermost first."""
        return list(dict.fromkeys(call.site for call in self.stack()))

    def stack(self) -> Iterator[Call]:
        """This call and those around it, innermost first."""
        call: Call | None = self
        while call is not None:
            yield call
            call = call.parent
