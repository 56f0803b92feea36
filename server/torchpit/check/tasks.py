"""Shares out the entry files, so that what several of them need is worked out in one process.

Neighbours import the same modules, whose trees a process keeps. A script that loads a checkpoint
needs the traces of those that save, which then serve for their own checks too. So these form a
*group*, whose files are analysed in a row, the loaders first.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from torchpit.project.savers import SaverSearch, is_script
from torchpit.source.files import SourceFile
from torchpit.source.snapshot import Snapshot

Group = list[SourceFile]

_LOADS = re.compile(r"torch\.load\(|load_(state_dict|checkpoint|ckpt|model)")
# A script that trains usually loads its own saves, and need not wait for another one.
_TRAINS = re.compile(r"\.(backward|zero_grad)\(")
_MOST_LOADERS = 6  # of one group; with more, other cores would idle
_TASKS_FOR_A_WORKER = 32  # so that all end at about the same time
_LARGEST_TASK = 100_000  # characters, as progress shows only after each
_SCRIPT = 50_000  # characters of a library that take as long as a script, which runs its models


def groups_of(snapshot: Snapshot, files: Sequence[SourceFile]) -> list[Group]:
    """Each file is in one. A wrong guess about a file only costs time."""
    left = dict.fromkeys(files)
    loaders: dict[Path, Group] = {}
    for file in files if len(files) > 1 else ():
        if (file.notebook or is_script(file)) and _only_loads(snapshot, file):
            loaders.setdefault(file.path.parent, []).append(file)
    sharing: dict[frozenset[SourceFile], Group] = {}
    for alike in loaders.values():
        if savers := frozenset(SaverSearch(snapshot, alike[0]).scripts()):
            sharing.setdefault(savers, []).extend(alike)
    groups = []
    for savers, alike in sharing.items():
        for start in range(0, len(alike), _MOST_LOADERS):
            wanted = [*alike[start : start + _MOST_LOADERS], *sorted(savers, key=_path)]
            group = [file for file in dict.fromkeys(wanted) if file in left]
            groups += [group] if group else []
            for file in group:
                del left[file]
    return [*groups, *([file] for file in left)]


def _only_loads(snapshot: Snapshot, script: SourceFile) -> bool:
    """By itself, or in a module that it imports."""
    if _TRAINS.search(script.text):
        return False
    if _LOADS.search(script.text):
        return True
    modules = SaverSearch(snapshot, script).imported_by(script)
    return any("torch.load(" in one.text and not _TRAINS.search(one.text) for one in modules)


def tasks_of(groups: Sequence[Group], workers: int) -> list[list[Group]]:
    """The large groups go first, lest one start last. The rest go with their neighbours."""
    sized = sorted(((sum(map(_size, g)), g) for g in groups), key=lambda one: one[1][0].path)
    share = min(sum(size for size, _ in sized) // (workers * _TASKS_FOR_A_WORKER), _LARGEST_TASK)
    tasks: list[list[Group]] = []
    room = -1
    for size, group in sorted(sized, key=lambda one: -max(one[0], share)):
        if size > room:
            tasks.append([])
            room = share
        tasks[-1].append(group)
        room -= size
    return tasks


def _size(file: SourceFile) -> int:
    return len(file.text) + _SCRIPT * ("__main__" in file.text or ".backward(" in file.text)


def _path(file: SourceFile) -> Path:
    return file.path
