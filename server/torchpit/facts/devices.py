"""Where a tensor lives."""

from __future__ import annotations

from typing import NamedTuple

from torchpit.facts.assumptions import ON_A_GPU, Assumptions, only_if
from torchpit.facts.conditions import Test

_KINDS = {"cpu", "cuda", "mps", "xpu", "meta"}


class Device(NamedTuple):
    kind: str
    # Chosen at run time, as by `"cuda" if is_available() else "cpu"`: `kind` is the usual choice.
    is_conditional: bool = False

    @property
    def assumptions(self) -> Assumptions:
        return only_if(self.is_conditional, ON_A_GPU)


CPU, CUDA = Device("cpu"), Device("cuda")


def parse_device(text: str) -> Device | None:
    kind = text.partition(":")[0]
    return Device(kind) if kind in _KINDS else None


def join_devices(test: Test | None, a: Device | None, b: Device | None) -> Device | None:
    if a == b:
        return a
    if a is not None and b is not None and a.kind == b.kind:
        return Device(a.kind, is_conditional=True)
    usually = None if test is None else test.usually
    usual = None if usually is None else a if usually else b
    return usual and Device(usual.kind, is_conditional=True)
