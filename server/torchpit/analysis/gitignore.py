"""Reads the patterns of a `.gitignore`.

Not `pathspec`: there `!folder/` brings back what is in the folder too, and in git it does not.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

_TOKEN = re.compile(r"(?<![^/])\*\*(?:/|$)|\*+|\\.|\[[!^]?\]?[^\]]*\]|.")
_WILDCARDS = {"**/": "(?:[^/]+/)*", "?": "[^/]", "[": "(?!)", "\\": "(?!)"}


class IgnoreFile:
    def __init__(self, folder: Path, text: str) -> None:
        self._start = len(os.path.join(folder, ""))
        lines = (re.sub(r"(?<!\\) +$", "", line.rstrip("\r")) for line in text.split("\n"))
        # The last line that matches decides, and a regex takes its first alternative.
        self._lines = [line for line in lines if line.strip("!/") and line[0] != "#"][::-1]
        self._regex = re.compile("|".join(f"({_translated(line)})" for line in self._lines))

    def ignores(self, path: str, is_folder: bool) -> bool | None:
        """None if it says nothing of this path itself, whose folders the caller has judged."""
        found = self._regex.fullmatch(path[self._start :].replace(os.sep, "/") + "/" * is_folder)
        if found is None or found.lastindex is None:
            return None
        return not self._lines[found.lastindex - 1].startswith("!")


def _translated(line: str) -> str:
    glob = line.removeprefix("!").removesuffix("/")
    glob = glob.removeprefix("/") if "/" in glob else f"**/{glob}"
    body = "".join(map(_piece, _TOKEN.finditer(glob)))
    return f"{body}(?<!/)" + ("/" if line.endswith("/") else "/?")


def _piece(found: re.Match[str]) -> str:
    token = found[0]
    if token in _WILDCARDS:
        return _WILDCARDS[token]
    if token[0] == "*":
        return ".+" if found.string.endswith("/**") and found.end() == found.endpos else "[^/]*"
    if token[0] != "[":
        return re.escape(token[-1])
    is_inverted = token[1] in "!^"
    ranges = re.findall(r"(.)(?:-(.))?", token[1 + is_inverted : -1])
    members = "".join(f"{re.escape(a)}-{re.escape(max(a, b))}" for a, b in ranges)
    return f"(?!/)[{'^' * is_inverted}{members}]" if members else "(?!)"
