"""Ops that make a new leaf."""

from __future__ import annotations

from torchpit.domain.devices import CPU, Device
from torchpit.domain.dtypes import DType
from torchpit.domain.heap import Value
from torchpit.domain.layouts import CONTIGUOUS, Layout
from torchpit.domain.shapes import OpenShape, Shape
from torchpit.domain.tensors import Tensor
from torchpit.domain.values import NONE
from torchpit.library.arguments import Arguments
from torchpit.library.conversions import as_device, as_dtype, default_dtype
from torchpit.library.ops.casts import layout_in_format
from torchpit.library.results import new_leaf
from torchpit.library.rows import attempt, op

OPTIONS = "dtype=None, device=None, requires_grad=False, generator=None, pin_memory=False"


def default_device(a: Arguments) -> Device | None:
    chosen = a.world.mode("default_device")
    return CPU if chosen == NONE else as_device(a.world, chosen)


def create(
    a: Arguments,
    shape: Shape,
    dtype: DType | None,
    device: Device | None,
    layout: Layout | None = CONTIGUOUS,
) -> Tensor:
    """A leaf with this dtype and device, unless the call's `OPTIONS` ask for others."""
    return new_leaf(
        a.call,
        shape,
        dtype if a["dtype"] == NONE else as_dtype(a.world, a["dtype"]),
        device if a["device"] == NONE else as_device(a.world, a["device"]),
        attempt(lambda: a.flag("requires_grad"), None),
        layout,
    )


def _size(a: Arguments) -> Shape:
    dims = attempt(lambda: a.dims("size"), None)
    return OpenShape() if dims is None else dims


def _of_size(a: Arguments) -> Value:
    return create(a, _size(a), default_dtype(a.world), default_device(a))


def _like(a: Arguments) -> Value:
    facts = a.input.facts
    layout = attempt(lambda: layout_in_format(a, a["memory_format"]), None)
    layout = layout and layout._replace(is_presumed=a.uses_presumed_layout)
    return create(a, a.input.shape, facts.dtype, facts.device, layout)


for _name in ("zeros", "ones", "empty", "rand", "randn"):
    op(f"torch.{_name}", f"*size, {OPTIONS}", _of_size)
    op(f"torch.{_name}_like", f"input:T, *, memory_format=None, {OPTIONS}", _like)
