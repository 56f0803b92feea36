"""Writes changed files. Whatever happens on the way, each is either the old or the new one."""

from __future__ import annotations

import os
import shutil
import signal
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from torchpit.source.files import SourceFile, UnreadableSource, decode_source, encoding_of
from torchpit.source.ipynb import NotANotebook, read_cells, write_cells

_CHANGED = "it has changed since it was read"


class NotSaved(Exception):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(reason)
        self.path = path


class Revision(NamedTuple):
    old: SourceFile
    new: SourceFile

    def encoded(self, data: bytes) -> bytes:
        """`data`, the old bytes, with the change and nothing else. Raises `NotSaved`."""
        old, new = self
        if not _holds(data, old):
            raise NotSaved(old.path, _CHANGED)
        if new.notebook:
            return write_cells(data, new.notebook.cells)
        encoding = encoding_of(data)
        with suppress(UnicodeError):
            result = new.text.encode(encoding)
            # Some encodings can spell one character in two ways.
            if old.text.encode(encoding) == data and _holds(result, new):
                return result
        raise NotSaved(old.path, f"its text cannot be written back as {encoding}")


class _Write(NamedTuple):
    path: Path
    target: Path  # behind any links
    old: bytes
    new: bytes


def save(revisions: Sequence[Revision]) -> None:
    """Changes all of these files, or else none and raises `NotSaved`."""
    writes = [write for revision in revisions if (write := _planned(revision))]
    copies: list[Path] = []
    with _signals_held():
        try:
            for write in writes:
                with _as_not_saved(write.path):
                    copies.append(_copy_beside(write.target, write.new))
            _put_in_place(writes, copies)
        finally:
            for copy in copies:
                with suppress(OSError):
                    copy.unlink()


def _holds(data: bytes, file: SourceFile) -> bool:
    try:
        text = decode_source(data)
        return (
            tuple(read_cells(text)) == file.notebook.cells if file.notebook else text == file.text
        )
    except (UnreadableSource, NotANotebook):
        return False


def _planned(revision: Revision) -> _Write | None:
    path = revision.old.path
    with _as_not_saved(path):
        target = Path(os.path.realpath(path))
        data = target.read_bytes()
        if _holds(data, revision.new):  # another link to it came first
            return None
        # A rename would get around the file's own permissions.
        if not os.access(target, os.W_OK) or not stat.S_IMODE(target.stat().st_mode) & 0o222:
            raise NotSaved(path, "it is read-only")
    return _Write(path, target, data, revision.encoded(data))


def _copy_beside(target: Path, data: bytes) -> Path:
    """A file with these bytes, safely on the disk, with the owner and permissions of `target`."""
    descriptor, name = tempfile.mkstemp(".tmp", ".torchpit-", target.parent)
    try:
        with open(descriptor, "wb") as stream:
            if sys.platform != "win32":
                status = target.stat()
                for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
                    with suppress(OSError):  # only root may give a file away
                        os.fchown(descriptor, owner, group)
            with suppress(PermissionError):  # some mounts have no permissions to set
                shutil.copystat(target, name)
            stream.write(data)
            stream.flush()
            os.fsync(descriptor)
        os.utime(name)  # or Python would keep to its cached bytecode
    except OSError:
        os.unlink(name)
        raise
    return Path(name)


def _put_in_place(writes: list[_Write], copies: list[Path]) -> None:
    for write in writes:
        with _as_not_saved(write.path):
            if write.target.read_bytes() != write.old:
                raise NotSaved(write.path, _CHANGED)
    for done, (write, copy) in enumerate(zip(writes, copies, strict=True)):
        try:
            with _as_not_saved(write.path):
                os.replace(copy, write.target)
        except NotSaved:
            for earlier in writes[:done]:
                with _as_not_saved(earlier.path):
                    os.replace(_copy_beside(earlier.target, earlier.old), earlier.target)
            raise


@contextmanager
def _as_not_saved(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NotSaved(path, error.strerror or str(error)) from error


@contextmanager
def _signals_held() -> Iterator[None]:
    """Ctrl+C and `kill` wait, so that they leave no half of a fix and no temporary file."""
    held: list[int] = []
    numbers = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
    before = {number: signal.signal(number, lambda got, _: held.append(got)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for number in held:
            signal.raise_signal(number)
