"""Reads the patterns of a `.gitignore`, as git's `wildmatch` does: byte by byte.

No library agrees with git. `pathspec` has no `[[:digit:]]` and refuses lines that git takes, and
both it and `dulwich` ignore the files in `x` for `x/**/`.
"""

from __future__ import annotations

import os
import re
import string
from pathlib import Path

# A member of a set: a class, or a character or range. Each text can be read in only one way.
_CLASS = r"\[:[^\]]*:\]"
_CHARACTER = r"\\.|[^\\\]]"
_RANGE_END = rf"(?:-({_CHARACTER})|(?!-[^\]]))"
_MEMBER = re.compile(rf"({_CLASS})|(?!{_CLASS})(\]|{_CHARACTER}){_RANGE_END}")
_SET = rf"\[(?:[!^]|(?![!^]))(?:{_MEMBER.pattern})(?:(?!\])(?:{_MEMBER.pattern}))*\]"
_TOKEN = re.compile(rf"(?<![^/])\*\*+(?:/|$)|\*+|\\.|{_SET}|.")
_WILDCARDS = {"?": "[^/]", "[": "(?!)", "\\": "(?!)"}
_CLASSES = {
    "[:alnum:]": "0-9A-Za-z",
    "[:alpha:]": "A-Za-z",
    "[:blank:]": r" \t",
    "[:cntrl:]": r"\x00-\x1f\x7f",
    "[:digit:]": "0-9",
    "[:graph:]": "!-~",
    "[:lower:]": "a-z",
    "[:print:]": " -~",
    "[:punct:]": re.escape(string.punctuation),
    "[:space:]": r" \t\n\r",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9A-Fa-f",
}


class IgnoreFile:
    def __init__(self, folder: Path, text: str) -> None:
        self._start = len(os.path.join(folder, ""))
        lines = map(_trimmed, _as_bytes(text).split("\n"))
        # The last line that matches decides, and a regex takes its first alternative.
        self._lines = [line for line in lines if line.strip("!/") and line[0] != "#"][::-1]
        self._regex = re.compile("|".join(f"({_translated(line)})" for line in self._lines))

    def ignores(self, path: str, is_folder: bool) -> bool | None:
        """None if it says nothing of this path itself, whose folders the caller has judged."""
        relative = _as_bytes(path[self._start :]).replace(os.sep, "/")
        found = self._regex.fullmatch(relative + "/" * is_folder)
        if found is None or found.lastindex is None:
            return None
        return not self._lines[found.lastindex - 1].startswith("!")


def _as_bytes(text: str) -> str:
    """One character for each byte."""
    return os.fsencode(text).decode("latin-1")


def _trimmed(line: str) -> str:
    return re.sub(r"(\\.)| +$", r"\1", line.removesuffix("\r"))


def _translated(line: str) -> str:
    glob = line.removeprefix("!").removesuffix("/")
    glob = glob.removeprefix("/") if "/" in glob else f"**/{glob}"
    body = "".join(map(_piece, _TOKEN.finditer(glob)))
    return f"{body}(?<!/)" + ("/" if line.endswith("/") else "/?")


def _piece(found: re.Match[str]) -> str:
    token = found[0]
    if token in _WILDCARDS:
        return _WILDCARDS[token]
    if token[0] == "[":
        return _set(token)
    if token[0] != "*":
        return re.escape(token[-1])
    if token[-1] == "/":
        return "(?:[^/]+/)*"
    is_all_below = len(token) > 1 and found.string[found.start() - 1 :] == f"/{token}"
    return ".+" if is_all_below else "[^/]*"


def _set(token: str) -> str:
    is_inverted = token[1] in "!^"
    members = ""
    for name, first, last in _MEMBER.findall(token, 1 + is_inverted, len(token) - 1):
        if name and name not in _CLASSES:
            return "(?!)"
        low, high = first[-1:], max(first[-1:], last[-1:])
        members += _CLASSES[name] if name else f"{re.escape(low)}-{re.escape(high)}"
    return f"(?!/)[{'^' * is_inverted}{members}]"
