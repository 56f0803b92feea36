"""Tensors in the wrong place."""

from __future__ import annotations

from dataclasses import dataclass

from torchpit.domain.faults import Fault
from torchpit.domain.tensors import Facts


@dataclass(eq=False, repr=False)
class DevicesDiffer(Fault):
    tensors: tuple[Facts, Facts]

    @property
    def needs_usual_choices(self) -> bool:
        return any(facts.device and facts.device.is_conditional for facts in self.tensors)


@dataclass(eq=False, repr=False)
class LengthsOnGpu(Fault):
    """The lengths of sequences to pack."""

    tensor: Facts
