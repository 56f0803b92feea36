"""Sizes and strides that do not fit."""

from __future__ import annotations

from dataclasses import dataclass

from torchpit.domain.events import View
from torchpit.domain.faults import Fault
from torchpit.domain.shapes import Dims
from torchpit.domain.tensors import Facts


@dataclass(eq=False, repr=False)
class StridesForbidView(Fault):
    view: View
    tensor: Facts
    target: Dims
    needs_sizes_above_one: bool


@dataclass(eq=False, repr=False)
class DimOutOfRange(Fault):
    tensor: Facts
    axis: int


@dataclass(eq=False, repr=False)
class SizesDoNotBroadcast(Fault):
    shapes: tuple[Dims, Dims]


@dataclass(eq=False, repr=False)
class ElementCountDiffers(Fault):
    tensor: Facts
    target: Dims  # as written, with its -1
