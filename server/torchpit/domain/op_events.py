"""Ops that succeed, but whose use may be a mistake."""

from __future__ import annotations

from dataclasses import dataclass

from torchpit.domain.events import Event
from torchpit.domain.heap import Value
from torchpit.domain.tensors import Facts


@dataclass(eq=False, repr=False)
class Discarded(Event):
    """A call on a tensor, or on what may be one, stands as a statement."""

    operand: Value  # the receiver, or a function's first argument
    facts: Facts  # of the operand
    is_method: bool
    result: Facts


@dataclass(eq=False, repr=False)
class Logarithm(Event):
    tensor: Facts
    is_written: bool  # its elements may have changed since they were computed


@dataclass(eq=False, repr=False)
class ExpMinusOne(Event):
    exponential: Facts
