"""Keeps the most recently used modules' needs and snapshots, for all runs of one process."""

from __future__ import annotations

from collections.abc import Hashable

from torchpit.interpreter.snapshots.needs import Needs
from torchpit.source.files import SourceFile

_MOST_NEEDS = 24  # of one module
_MOST_PLACES = 1_500_000  # in all templates, at some 30 bytes each
_MOST_CHARACTERS = 3_000_000  # of the files whose trees they keep alive

_by_module: dict[Hashable, list[Needs]] = {}  # least recently used first
forget_snapshots = _by_module.clear


def needs_of(module: Hashable) -> list[Needs]:
    """The most recently used first."""
    return _by_module.get(module, [])


def has_room_for(needs: Needs) -> bool:
    """Without pushing out all others."""
    return _characters_in(needs.files) <= _MOST_CHARACTERS * 3 // 4


def use(module: Hashable, needs: Needs, replaced: Needs | None = None) -> None:
    others = (one for one in _by_module.pop(module, []) if one not in (needs, replaced))
    _by_module[module] = [needs, *others][:_MOST_NEEDS]


def trim() -> None:
    while _is_full():
        oldest = next(iter(_by_module))
        _by_module[oldest].pop()
        if not _by_module[oldest]:
            del _by_module[oldest]


def _is_full() -> bool:
    every = [needs for several in _by_module.values() for needs in several]
    files = set().union(*(needs.files for needs in every))
    places = sum(snapshot.size for needs in every for snapshot in needs.snapshots)
    return places > _MOST_PLACES or _characters_in(files) > _MOST_CHARACTERS


def _characters_in(files: set[SourceFile]) -> int:
    return sum(len(file.text) for file in files)
