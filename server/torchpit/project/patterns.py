"""Patterns of paths in settings and on the command line, which match as ruff's do."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatch
from functools import cache
from glob import escape
from pathlib import Path
from typing import NamedTuple

_CHOICE = re.compile(r"\{([^{}]*)\}")


class PathPattern(NamedTuple):
    folder: Path  # where it starts
    glob: str

    def matches(self, path: Path) -> bool:
        """A glob with no slash also matches a name at any depth below the folder."""
        whole, names = _expanded(self)
        if any(fnmatch(path.name, name) for name in names):
            return path != self.folder and path.is_relative_to(self.folder)
        return any(fnmatch(str(path), glob) for glob in whole)

    def covers(self, path: Path) -> bool:
        """Whether it matches `path`, or a folder above it."""
        return any(map(self.matches, (path, *path.parents)))


@cache
def _expanded(pattern: PathPattern) -> tuple[list[str], list[str]]:
    globs = [glob.rstrip("/") for glob in _alternatives(pattern.glob.replace("\\", "/"))]
    names = [glob for glob in globs if "/" not in glob]
    start = escape(str(pattern.folder))
    return [os.path.normpath(os.path.join(start, glob)) for glob in globs if glob], names


def _alternatives(glob: str) -> list[str]:
    """In terms of `fnmatch`, whose `*` takes slashes too, and which has no `{a,b}`."""
    if choice := _CHOICE.search(glob):
        before, after = glob[: choice.start()], glob[choice.end() :]
        return [
            one for part in choice[1].split(",") for one in _alternatives(before + part + after)
        ]
    before, any_depth, after = glob.partition("**/")
    if not any_depth:
        return [glob]
    return [before + middle + rest for middle in ("", "*/") for rest in _alternatives(after)]
