"""Which torch the code in a folder runs on.

The first of these that has torch decides:

1. the interpreter that was chosen in the editor;
2. the active environment, unless it is conda's base or some project's `.venv`;
3. the nearest `.venv` of the project;
4. an active `.venv` from elsewhere;
5. the nearest pins of the project;
6. an environment that is merely at hand: a `.venv` above the project, conda's base, torchpit's own.

Pins may allow many releases. An environment of the last kind then ends the range, if it lies in it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from torchpit.evidence.environment import environments
from torchpit.evidence.environment.environments import Environment

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet

Release = tuple[int, int]

NEWEST_KNOWN = (2, 14)
_OLDEST_ASSUMED = (2, 10)  # where nothing tells
_KNOWN = [(1, n) for n in range(14)] + [(2, n) for n in range(NEWEST_KNOWN[1] + 1)]
_PIN_FILE = re.compile(
    r"(.*requirements|constraints).*\.(txt|in)|(env|conda).*\.ya?ml|pyproject\.toml"
    r"|(uv|poetry|pdm)\.lock|pylock(\..+)?\.toml|Pipfile(\.lock)?"
)


class TorchRange(NamedTuple):
    oldest: Release
    newest: Release


class Choice(NamedTuple):
    releases: TorchRange
    sources: tuple[Path, ...]  # environments and files; none if it is assumed


class TorchVersions:
    """Remembers what it has read, until it is told to read again."""

    def __init__(
        self,
        interpreter_for: Callable[[Path], Path | None] = lambda _: None,
        before_reading: Callable[[Path], object] = lambda _: None,
    ) -> None:
        self._interpreter_for, self._before_reading = interpreter_for, before_reading
        self._choices: dict[Path, Choice] = {}
        self._installed: dict[Environment, Release | None] = {}
        self._pinned: dict[Path, dict[Path, set[Release]]] = {}

    def at(self, folder: Path) -> Choice:
        if folder not in self._choices:
            self._choices[folder] = self._choose(folder)
        return self._choices[folder]

    def read_again(self) -> bool:
        """Whether an answer that it gave is now another."""
        before = self._choices
        self._choices, self._installed, self._pinned = {}, {}, {}
        now = {folder: self.at(folder).releases for folder in before}
        return now != {folder: choice.releases for folder, choice in before.items()}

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
            return chosen
        at_hand = self._first_with_torch(
            [*_environments_in(above, ()), *bases, environments.running()]
        )
        pins = next(filter(None, map(self._pins_at, project)), None)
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
                self._installed[environment] = _release(environment.version_of("torch") or "")
            if release := self._installed[environment]:
                return Choice(TorchRange(release, release), (environment.prefix,))
        return None

    def _pins_at(self, folder: Path) -> dict[Path, set[Release]]:
        """What each file allows."""
        if folder not in self._pinned:
            self._pinned[folder] = {}
            files = self._files_in(folder, _PIN_FILE)
            files += self._files_in(folder / "requirements", re.compile(r".*\.(txt|in)"))
            for file in files:
                from torchpit.evidence.environment.pins import pins_in

                self._before_reading(file)
                if allowed := _allowed_by(pins_in(file, "torch")):
                    self._pinned[folder][file] = allowed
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


def _release(version: str) -> Release | None:
    found = re.match(r"(\d{1,3})\.(\d{1,3})", version)
    return (int(found[1]), int(found[2])) if found else None


def _allowed_by(pins: Sequence[SpecifierSet]) -> set[Release]:
    known = {f"{major}.{minor}.{patch}" for major, minor in _KNOWN for patch in range(3)}
    allowed: set[Release] = set()
    for pin in pins:
        # A pin may name a build, or a release that is older or newer than all known ones.
        named = {part.version.removesuffix(".*") for part in pin}
        fitting = {release for v in pin.filter(known | named) if (release := _release(v))}
        allowed |= {release for release in fitting if release <= NEWEST_KNOWN} or fitting
    return allowed
