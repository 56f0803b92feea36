"""Each file's settings and torch version, kept until what they came from changes."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from torchpit.analysis import versions
from torchpit.analysis.settings import Settings
from torchpit.analysis.settings_file import FILE_NAMES, SettingsFiles
from torchpit.lsp.options import Options
from torchpit.lsp.stamps import Stamp, stamp_of

_Version = tuple[int, int]


class _Files(SettingsFiles):
    """After a mistake in a file, as while it is being typed, its last good settings stay."""

    def __init__(
        self, version: _Version, stamps: dict[Path, Stamp], last_good: dict[Path, Settings]
    ) -> None:
        super().__init__(lambda own: replace(own, torch_version=own.torch_version or version))
        self._stamps, self._last_good = stamps, last_good

    def stored_in(self, folder: Path) -> Settings | None:
        for name in FILE_NAMES:
            self._stamps.setdefault(folder / name, stamp_of(folder / name))
        count = len(self.mistakes)
        if stored := super().stored_in(folder):
            self._last_good[folder] = stored
        elif len(self.mistakes) == count:
            self._last_good.pop(folder, None)
        return self._last_good.get(folder)


class Projects:
    """Belongs to the worker thread."""

    def __init__(self) -> None:
        self.edition = 0  # rises whenever a file's settings may have changed
        self.stamps: dict[Path, Stamp] = {}  # of all that has been read, or looked for
        self._roots: tuple[Path, ...] = ()
        self._options = Options()
        self._last_good: dict[Path, Settings] = {}
        self._versions: dict[tuple[Path | None, tuple[Path, ...]], _Version] = {}
        self._files: dict[_Version, _Files] = {}

    def renew(self, roots: tuple[Path, ...], options: Options) -> None:
        is_alike = (roots, options.interpreters) == (self._roots, self._options.interpreters)
        if not is_alike or any(stamp_of(path) != old for path, old in self.stamps.items()):
            self.edition += 1
            self._roots, self._options = roots, options
            self.stamps, self._versions, self._files = {}, {}, {}

    def at(self, folder: Path) -> Settings:
        version = self._version_at(folder)
        if version not in self._files:
            self._files[version] = _Files(version, self.stamps, self._last_good)
        return self._files[version].at(folder)

    def mistakes(self) -> list[str]:
        return sorted({mistake for files in self._files.values() for mistake in files.mistakes})

    def _version_at(self, folder: Path) -> _Version:
        python = self._options.interpreter_for(folder)
        around = sorted((root for root in self._roots if folder.is_relative_to(root)), reverse=True)
        roots = tuple(around) or self._roots
        if (python, roots) not in self._versions:
            own = versions.package_folders_of(python) if python else ()
            folders = [*own, *versions.package_folders(roots)]
            self.stamps |= {path: stamp_of(path) for path in folders}
            self._versions[python, roots] = versions.torch_version_in(folders)
        return self._versions[python, roots]
