"""Faults that vanish if a caller that is out of sight turns gradients off."""

from __future__ import annotations

from torchpit.query import assumptions, events, faults
from torchpit.rulekit import Context

GETS_THIS_FAR = assumptions.guess("the backward pass that fails earlier is mended")
GRADIENTS_ARE_ON = assumptions.Assumption(
    assumptions.Kind.UNLIKELY, "unless the caller turns gradients off"
)


def may_be_spared(ctx: Context, fault: faults.Fault) -> bool:
    """A function that runs a backward pass itself surely has gradients on."""
    return fault.has_unseen_caller and not any(ctx.trace.with_same_run(events.Backward, fault))
