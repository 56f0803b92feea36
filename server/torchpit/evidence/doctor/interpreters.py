"""Which Python to examine."""

from __future__ import annotations

import os
import shutil
import sys
from importlib.util import find_spec

from torchpit.evidence.doctor.probing import CannotProbe

_PLACES_IN_AN_ENVIRONMENT = ("bin/python", "Scripts/python.exe", "python.exe")


def interpreter_at(given: str) -> str:
    """From a file, an environment's folder or a command. A link is kept: it chooses the venv."""
    given = os.path.expanduser(given)
    found = _in_environment(given) or shutil.which(given)
    if found or os.path.isfile(given):
        return os.path.abspath(found or given)
    if os.path.isdir(given):
        raise CannotProbe(f"{given} is a folder, and not that of a Python environment")
    raise CannotProbe(f"there is no Python at {given}")


def default_interpreter() -> str:
    """torchpit is often installed apart from torch, by pipx or with an editor."""
    active = os.environ.get("VIRTUAL_ENV")
    if active and (python := _in_environment(active)):
        return python
    own = find_spec("torch")
    if own and own.has_location and own.submodule_search_locations:
        return sys.executable
    return shutil.which("python") or shutil.which("python3") or sys.executable


def _in_environment(folder: str) -> str | None:
    places = (os.path.join(folder, place) for place in _PLACES_IN_AN_ENVIRONMENT)
    return next(filter(os.path.isfile, places), None)
