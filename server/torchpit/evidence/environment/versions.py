"""Which torch, and which other libraries, the code in a folder runs on.

The first of these that has torch decides:

1. the interpreter that was chosen in the editor;
2. the active environment, unless it is conda's base or some project's `.venv`;
3. the nearest `.venv` of the project;
4. an active `.venv` from elsewhere;
5. the nearest pins of the project;
6. an environment that is merely at hand: a `.venv` above the project, conda's base, torchpit's own.

Pins may allow many releases. An environment of the last kind then ends the range, if it lies in it.
For the other libraries it counts only where none of them is pinned.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from torchpit.evidence.environment import environments, history
from torchpit.evidence.environment.environments import Environment
from torchpit.evidence.environment.history import Release as Release
from torchpit.evidence.environment.history import release_of
from torchpit.evidence.environment.libraries import Libraries, Pins, installed_in

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

NEWEST_KNOWN = (2, 14)
_OLDEST_ASSUMED = (2, 10)  # where nothing tells
_KNOWN = [(1, n) for n in range(14)] + [(2, n) for n in range(NEWEST_KNOWN[1] + 1)]
_ANY_RELEASE: Pins = (("",),)
_PIN_FILE = re.compile(
    r"(.*requirement|constraints).*\.(txt|in)|(.*[-_.])?(env|conda).*\.ya?ml"
    r"|pyproject\.toml|(uv|poetry|pdm)\.lock|pylock(\..+)?\.toml|Pipfile(\.lock)?|setup\.py"
)


class TorchRange(NamedTuple):
    oldest: Release
    newest: Release


class Choice(NamedTuple):
    releases: TorchRange
    sources: tuple[Path, ...]  # environments and files; none if it is assumed
    libraries: Libraries = Libraries()


class TorchVersions:
    """Remembers what it has read, until it is told to read again."""

    def __init__(
        self,
        interpreter_for: Callable[[Path], Path | None] = lambda _: None,
        before_reading: Callable[[Path], object] = lambda _: None,
    ) -> None:
        self._interpreter_for, self._before_reading = interpreter_for, before_reading
        self._choices: dict[Path, Choice] = {}
        self._installed: dict[Environment, Libraries] = {}
        self._pinned: dict[Path, dict[Path, dict[str, list[SpecifierSet]]]] = {}

    def at(self, folder: Path) -> Choice:
        if folder not in self._choices:
            self._choices[folder] = self._choose(folder)
        return self._choices[folder]

    def read_again(self) -> bool:
        """Whether an answer that it gave is now another."""
        before = self._choices
        self._choices, self._installed, self._pinned = {}, {}, {}
        return any(
            self.at(folder)._replace(sources=()) != choice._replace(sources=())
            for folder, choice in before.items()
        )

    def _choose(self, folder: Path) -> Choice:
        python, active = self._interpreter_for(folder), environments.active()
        project, above = _project_around(folder)
        bases = [one for one in active if one.is_conda_base]
        local = [one for one in active if one.prefix.name in environments.USUAL_NAMES]
        own = [
            *([environments.of_interpreter(python)] if python else []),
            *(one for one in active if one not in (*bases, *local)),
            *_environments_in(project, local),
            *local,
        ]
        if chosen := self._first_with_torch(own):
            return chosen._replace(libraries=chosen.libraries._replace(is_own=True))
        at_hand = self._first_with_torch(
            [*_environments_in(above, ()), *bases, environments.running()]
        )
        choice = self._by_pins(project, at_hand)
        pinned = self._pinned_libraries(project)
        return choice._replace(libraries=Libraries(pinned=pinned)) if pinned else choice

    def _by_pins(self, project: list[Path], at_hand: Choice | None) -> Choice:
        pins = next(filter(None, map(self._torch_pins_at, project)), None)
        if pins is None:
            return at_hand or Choice(TorchRange(_OLDEST_ASSUMED, NEWEST_KNOWN), ())
        # Files that contradict each other are alternatives, such as one for each kind of GPU.
        allowed = set.intersection(*pins.values()) or set.union(*pins.values())
        if at_hand and len(allowed) > 1 and at_hand.releases.newest in allowed:
            releases = at_hand.releases._replace(oldest=min(allowed))
            return Choice(releases, (*pins, *at_hand.sources))
        return Choice(TorchRange(min(allowed), max(allowed)), tuple(pins))

    def _first_with_torch(self, candidates: Iterable[Environment]) -> Choice | None:
        for environment in candidates:
            if environment not in self._installed:
                for path in environment.inputs():
                    self._before_reading(path)
                self._installed[environment] = installed_in(environment)
            libraries = self._installed[environment]
            for release in libraries.releases_of("torch"):
                return Choice(TorchRange(release, release), (environment.prefix,), libraries)
        return None

    def _pinned_libraries(self, project: list[Path]) -> tuple[tuple[str, Pins], ...]:
        """Each from the nearest folder that requires it."""
        found: dict[str, Pins] = {}
        for folder in reversed(project):
            files = self._pins_at(folder).values()
            for name in {name for file in files for name in file}:
                if pins := tuple(tuple(map(str, file[name])) for file in files if file.get(name)):
                    found[name] = pins
                elif name in found:  # this part of the project may have an environment of its own
                    found[name] = _ANY_RELEASE
        return tuple(sorted(found.items()))

    def _torch_pins_at(self, folder: Path) -> dict[Path, set[Release]]:
        """What each file allows."""
        files = self._pins_at(folder).items()
        allowed = {file: _allowed_by(pins.get("torch", ())) for file, pins in files}
        return {file: releases for file, releases in allowed.items() if releases}

    def _pins_at(self, folder: Path) -> dict[Path, dict[str, list[SpecifierSet]]]:
        if folder not in self._pinned:
            self._pinned[folder] = {}
            files = self._files_in(folder, _PIN_FILE)
            files += self._files_in(folder / "requirements", re.compile(r".*\.(txt|in)"))
            for file in files:
                from torchpit.evidence.environment.pins import pins_of

                self._before_reading(file)
                self._pinned[folder][file] = pins_of(file, history.libraries())
        return self._pinned[folder]

    def _files_in(self, folder: Path, name: re.Pattern[str]) -> list[Path]:
        self._before_reading(folder)
        with suppress(OSError, ValueError):
            paths = (folder / one for one in sorted(os.listdir(folder)) if name.fullmatch(one))
            return list(filter(os.path.isfile, paths))
        return []


def _project_around(folder: Path) -> tuple[list[Path], list[Path]]:
    """The folders up to the repository's top, or else up to below home; and the rest."""
    chain, home = [folder, *folder.parents], Path(os.path.expanduser("~"))
    for index, one in enumerate(chain):
        if index and (one == home or os.path.isdir(chain[index - 1] / ".git")):
            return chain[:index], chain[index:]
    return chain, []


def _environments_in(folders: Iterable[Path], active: Sequence[Environment]) -> list[Environment]:
    """The nearest first, and of two in one folder the active one."""
    return [
        environment
        for folder in folders
        for environment in sorted(environments.inside(folder), key=lambda one: one not in active)
    ]


def _allowed_by(pins: Sequence[SpecifierSet]) -> set[Release]:
    known = {f"{major}.{minor}.{patch}" for major, minor in _KNOWN for patch in range(3)}
    allowed: set[Release] = set()
    for pin in pins:
        # A pin may name a build, or a release that is older or newer than all known ones.
        named = {part.version.removesuffix(".*") for part in pin}
        fitting = {release for v in pin.filter(known | named) if (release := release_of(v))}
        allowed |= {release for release in fitting if release <= NEWEST_KNOWN} or fitting
    return allowed
