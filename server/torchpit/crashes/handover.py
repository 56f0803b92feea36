"""Passes crashes from `torchpit run` to the open servers, in files that only the user can read."""

from __future__ import annotations

import json
import os
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from torchpit.crashes.model import Crash, Execution, Frame

_FORMAT = 1
_KEPT_SECONDS = 60
_FRAME_LISTS = ("frames", "outer_frames", "forward_frames")


class Parcel(NamedTuple):
    execution: Execution
    crashes: Sequence[Crash]
    has_succeeded: bool


def _folder() -> Path:
    # Not a temporary folder: an editor and a terminal often disagree on where that is.
    return Path.home() / ".cache" / "torchpit" / "runs"


def _is_private(folder: Path) -> bool:
    status = folder.lstat()
    return os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o077)


def hand_over(parcel: Parcel) -> None:
    """Raises `OSError`."""
    folder = _folder()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not _is_private(folder):
        raise PermissionError(f"other users can reach {folder}; remove it, or `chmod 700` it")
    for old in folder.iterdir():
        with suppress(OSError):
            if old.stat().st_mtime < time.time() - _KEPT_SECONDS:
                old.unlink()
    record = {
        "format": _FORMAT,
        "execution": parcel.execution,
        "succeeded": parcel.has_succeeded,
        "crashes": [asdict(replace(crash, execution=None)) for crash in parcel.crashes],
    }
    descriptor, name = tempfile.mkstemp(".part", f"{time.time_ns()}-", folder)
    with os.fdopen(descriptor, "w", encoding="utf-8") as file:
        json.dump(record, file)
    os.replace(name, name.removesuffix(".part") + ".json")


class Inbox:
    """The parcels that arrive after it is made. Each server has its own, and none deletes any."""

    def __init__(self) -> None:
        self._seen = self._listing()

    @staticmethod
    def _listing() -> set[Path]:
        with suppress(OSError, RuntimeError):
            if _is_private(folder := _folder()):
                return set(folder.glob("*.json"))
        return set()

    def collect(self) -> list[Parcel]:
        before, self._seen = self._seen, self._listing()
        return [parcel for path in sorted(self._seen - before) if (parcel := _read(path))]


def _read(path: Path) -> Parcel | None:
    """None for a file that is damaged, or is from a version with another format."""
    try:
        record = json.loads(path.read_bytes())
        if record["format"] != _FORMAT:
            return None
        execution = Execution(*record["execution"])
        crashes = [replace(_crash(fields), execution=execution) for fields in record["crashes"]]
        return Parcel(execution, crashes, record["succeeded"] is True)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None


def _frozen(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()}


def _crash(fields: dict[str, Any]) -> Crash:
    frames = {key: tuple(Frame(**_frozen(frame)) for frame in fields[key]) for key in _FRAME_LISTS}
    return Crash(**{**_frozen(fields), **frames})
