"""The way between `file:` URIs and paths."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import unquote

from torchpit.source.snapshot import absolute

_FILE_URI = re.compile(r"file:(?://(?P<host>[^/]*))?(?P<path>.*)", re.IGNORECASE | re.DOTALL)
_DRIVE = re.compile(r"/?([a-z]):", re.IGNORECASE)


def file_path(uri: str) -> Path | None:
    """The path of a `file:` URI."""
    name = path_name(uri, is_windows=os.name == "nt")
    return absolute(name) if name else None


def path_name(uri: str, *, is_windows: bool) -> str | None:
    """A `?` or `#` is part of the name: some clients do not escape them, and none means more."""
    parts = _FILE_URI.fullmatch(uri)
    if parts is None:
        return None
    host, path = (unquote(part or "", errors="surrogateescape") for part in parts.groups())
    if is_windows and _DRIVE.fullmatch(host):  # as in `file://C:/project`
        path = host + path
    elif host.lower() not in ("", "localhost"):
        path = f"//{host}{path}"
    if is_windows:
        drive = _DRIVE.match(path)
        path = (f"{drive[1].upper()}:{path[drive.end() :]}" if drive else path).replace("/", "\\")
    return path if path and _is_nameable(path) else None


def _is_nameable(path: str) -> bool:
    try:
        return b"\0" not in os.fsencode(path)
    except UnicodeError:
        return False
