"""The query API: all that a rule may ask about a program. It knows no rule.

Each module answers questions about one subject, and `__all__` lists those that rules may ask. The
types that all subjects speak of are here. docs/contributing.md has a table of the subjects.
"""

from torchpit.facts.autograd_graph import Node
from torchpit.facts.calls import Call
from torchpit.facts.heap import Value
from torchpit.query.trace import Trace
from torchpit.source.files import Site, SourceFile
from torchpit.source.positions import Span

__all__ = ["Call", "Node", "Site", "SourceFile", "Span", "Trace", "Value"]
