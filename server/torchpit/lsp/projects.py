"""Each file's settings and torch version, kept until what they came from changes."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from torchpit.evidence.environment.versions import TorchVersions
from torchpit.lsp.options import Options
from torchpit.lsp.stamps import Stamp, stamp_of
from torchpit.project.settings import Settings
from torchpit.project.settings_file import FILE_NAMES, SettingsFiles


class _Files(SettingsFiles):
    """After a mistake in a file, as while it is being typed, its last good settings stay."""

    def __init__(self, versions: TorchVersions, last_good: dict[Path, Settings]) -> None:
        super().__init__(lambda own: replace(own, versions=versions))
        self.stamps: dict[Path, Stamp] = {}
        self._last_good = last_good

    def stored_in(self, folder: Path) -> Settings | None:
        for name in FILE_NAMES:
            self.stamps.setdefault(folder / name, stamp_of(folder / name))
        count = len(self.mistakes)
        if stored := super().stored_in(folder):
            self._last_good[folder] = stored
        elif len(self.mistakes) == count:
            self._last_good.pop(folder, None)
        return self._last_good.get(folder)


class Projects:
    """Belongs to the worker thread."""

    def __init__(self) -> None:
        self.edition = 0  # rises whenever a file's settings or torch may have changed
        self._roots: tuple[Path, ...] = ()
        self._options = Options()
        self._last_good: dict[Path, Settings] = {}
        self._version_stamps: dict[Path, Stamp] = {}
        self._versions = TorchVersions(self._interpreter_for, self._stamp)
        self._files = _Files(self._versions, self._last_good)

    @property
    def stamps(self) -> dict[Path, Stamp]:
        """Of all that has been read, or looked for."""
        return self._version_stamps | self._files.stamps

    def renew(self, roots: tuple[Path, ...], options: Options) -> None:
        is_alike = (roots, options.interpreters) == (self._roots, self._options.interpreters)
        self._roots, self._options = roots, options
        if not is_alike or _has_changed(self._version_stamps):
            self._version_stamps = {}
            # Any new file in a project changes a stamp, but few change its torch.
            is_alike &= not self._versions.read_again()
        if not is_alike or _has_changed(self._files.stamps):
            self.edition += 1
            self._files = _Files(self._versions, self._last_good)

    def at(self, folder: Path) -> Settings:
        return self._files.at(folder)

    def mistakes(self) -> list[str]:
        return sorted(set(self._files.mistakes))

    def _interpreter_for(self, folder: Path) -> Path | None:
        return self._options.interpreter_for(folder)

    def _stamp(self, path: Path) -> None:
        self._version_stamps.setdefault(path, stamp_of(path))


def _has_changed(stamps: dict[Path, Stamp]) -> bool:
    return any(stamp_of(path) != old for path, old in stamps.items())
