"""Clocks."""

from __future__ import annotations

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dtypes import DType
from torchpit.facts.events.timing import ClockRead, Reading
from torchpit.facts.heap import Value
from torchpit.models.kit.registry import function


def _read(call: LiveCall, python_type: type) -> Reading:
    call.world.is_timed = True
    return Reading(call.world.emit(ClockRead(call.record)), python_type)


@function("time.time time.perf_counter time.monotonic timeit.default_timer")
def _seconds(call: LiveCall) -> Value:
    reading = _read(call, float)
    reading.dtype = DType.float64
    return reading


@function("time.time_ns time.perf_counter_ns time.monotonic_ns")
def _nanoseconds(call: LiveCall) -> Value:
    return _read(call, int)
