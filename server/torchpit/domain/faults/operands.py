"""Operands of the wrong kind."""

from __future__ import annotations

from dataclasses import dataclass

from torchpit.domain.faults import Fault
from torchpit.domain.heap import Value
from torchpit.domain.tensors import Facts


@dataclass(eq=False, repr=False)
class DTypesDiffer(Fault):
    """In an op that does not promote, such as `matmul`."""

    tensors: tuple[Facts, Facts]


@dataclass(eq=False, repr=False)
class NotATensor(Fault):
    """A list, a tuple or a NumPy array where an op needs a tensor."""

    parameter: str
    value: Value
    is_element: bool = False  # of a list of tensors, as `cat` takes
