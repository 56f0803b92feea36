"""What is known of a tensor: its shape, dtype, device and graph node, and where each came from."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from torchpit.facts.calls import Call
from torchpit.facts.dtypes import Category, DType
from torchpit.facts.heap import Value
from torchpit.facts.sequences import List, Tuple, exact
from torchpit.facts.tensors import Array, Facts, Seal, Tensor
from torchpit.facts.values import Unknown
from torchpit.source.files import Site

__all__ = [
    "Array", "Category", "DType", "Facts", "Seal", "Tensor", "facts_of", "operands_of", "origin_of",
]  # fmt: skip

Fact = Literal["shape", "dtype", "device", "layout", "requires_grad"]


def facts_of(value: Value) -> Facts | None:
    """Of a tensor, an array, or an unknown value that is used as a tensor."""
    if isinstance(value, Unknown):
        return value.shadow.facts if value.shadow else None
    tensor = value.tensor if isinstance(value, Array) else value
    return tensor.facts if isinstance(tensor, Tensor) else None


def operands_of(call: Call) -> Iterator[Facts]:
    """The tensors among the arguments, and in lists and tuples among them."""
    for value in (*call.args, *call.kwargs.values()):
        parts = exact(value.items) if isinstance(value, List | Tuple) else None
        yield from filter(None, map(facts_of, parts or (value,)))


class Cause(NamedTuple):
    site: Site
    name: str  # as the user wrote it: `transpose`, `T`, `x[:, 1:]`


def origin_of(facts: Facts, fact: Fact) -> Cause | None:
    """The call that gave the tensor this fact."""
    call: Call | None = getattr(facts.origins, fact)
    if call is None:
        return None
    site = call.site
    return Cause(site, site.callee or getattr(site.node, "attr", None) or site.brief)
