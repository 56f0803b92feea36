"""What layers and losses do, beyond giving their results."""

from __future__ import annotations

from dataclasses import dataclass

from torchpit.domain.events import Event
from torchpit.domain.tensors import Facts


@dataclass(eq=False, repr=False)
class Loss(Event):
    name: str  # of the functional op, such as "cross_entropy"
    prediction: Facts
    target: Facts
    result: Facts
    is_gpu_autocast: bool = False  # autocast is surely on for CUDA


@dataclass(eq=False, repr=False)
class ModeDependentOp(Event):
    """An op that works differently in training: dropout, batch norm or a recurrent layer."""

    name: str  # of the functional op, or "rnn", "lstm" or "gru"
    is_training: bool | None
    is_flag_passed: bool  # False for `F.dropout(x)`
    changes_result: bool | None  # False with a dropout rate of 0, or with no running statistics
    result: Facts
