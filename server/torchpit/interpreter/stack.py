"""Gives the interpreter's deep recursion one large block of memory for its frames.

From 3.11 on, CPython keeps frames in blocks of 16 KB, and maps and unmaps a block each time that
the depth crosses its edge. A frame that asks for much gets a block twice its size, and the frames
above it use the other half.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def with_room(run: Callable[[], T]) -> T:
    return run()


with_room.__code__ = with_room.__code__.replace(co_stacksize=2**15)
