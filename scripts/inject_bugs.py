"""Puts one bug at a time into the projects of corpus.toml, in memory, and counts those found."""

from __future__ import annotations

import argparse
import difflib
import hashlib
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from _alarms import Alarm, alarms, surplus
from _mutations import KINDS, Place, places_in
from corpus_check import PINNED, files_of, read_pinned

VERDICTS = Path(__file__).with_name("injections.txt")
HARMFUL = "harmful"


class Injection(NamedTuple):
    root: Path  # of its project
    path: Path
    place: Place

    @property
    def name(self) -> str:
        kind, line, column, _ = self.place
        return f"{kind} {self.path.relative_to(self.root.parent).as_posix()}:{line}:{column}"


def injections_in(root: Path, project: dict[str, Any]) -> Iterator[Injection]:
    for path in files_of(root, project):
        is_test = path.name.startswith("test_") or "tests" in path.relative_to(root).parts
        if path.suffix == ".py" and not is_test:
            try:
                places = list(places_in(path.read_text(encoding="utf-8")))
            except (SyntaxError, UnicodeDecodeError):
                continue
            yield from (Injection(root, path, place) for place in places)


class Draw(NamedTuple):
    """The defaults are those that the verdicts cover."""

    seed: int = 1
    per_kind: int = 45
    per_project: int = 6
    pinned: Path = PINNED


def sample(corpus: Path, draw: Draw, verdicts: dict[str, str]) -> list[Injection]:
    """For each kind, the projects take turns, so that a large one does not decide the result."""

    def lot(injection: Injection) -> bytes:
        return hashlib.sha256(f"{draw.seed} {injection.name}".encode()).digest()

    turns: dict[str, list[tuple[int, bytes, Injection]]] = defaultdict(list)
    pinned = read_pinned(draw.pinned)
    # A seed that was judged keeps its projects, and so its bugs, when the corpus grows.
    for name in verdicts.get(f"seed {draw.seed}", "").split() or pinned:
        if not (corpus / name).is_dir():
            sys.exit(f"error: {corpus / name} is missing: see {draw.pinned}")
        taken: Counter[str] = Counter()
        for injection in sorted(injections_in(corpus / name, pinned[name]), key=lot):
            kind = injection.place.kind
            if taken[kind] < draw.per_project:
                turns[kind].append((taken[kind], lot(injection), injection))
                taken[kind] += 1
    return [turn[2] for kind in KINDS for turn in sorted(turns[kind])[: draw.per_kind]]


def read_verdicts(path: Path) -> dict[str, str]:
    """`harmful`, or the reason why not, by the name of the injection."""
    lines = path.read_text(encoding="utf-8").splitlines()
    pairs = (line.partition(" | ") for line in lines if line and not line.startswith("#"))
    return {name: verdict for name, _, verdict in pairs}


def show_unjudged(injections: list[Injection], verdicts: dict[str, str]) -> None:
    for injection in injections:
        if injection.name not in verdicts:
            old, new = injection.path.read_text(encoding="utf-8"), injection.place.apply()
            changes = difflib.unified_diff(old.splitlines(), new.splitlines(), n=8, lineterm="")
            print(injection.name, *list(changes)[2:], sep="\n")


def new_alarms(injection: Injection) -> list[str]:
    root, path, place = injection

    def serious(buffers: dict[Path, str]) -> list[Alarm]:
        found = alarms(root, [path], KINDS[place.kind].rules.split(), buffers)
        return [alarm for alarm in found if alarm.severity.value in ("error", "warning")]

    with_bug = serious({path: place.apply()})
    return list(map(str, surplus(with_bug, serious({})))) if with_bug else []


def measure(injections: list[Injection], verdicts: dict[str, str], saved: Path) -> None:
    results = json.loads(saved.read_text(encoding="utf-8")) if saved.exists() else {}
    harmful = [injection for injection in injections if verdicts.get(injection.name) == HARMFUL]
    for injection in sorted(harmful, key=lambda injection: injection.path):
        if injection.name not in results:
            results[injection.name] = new_alarms(injection)
            saved.write_text(json.dumps(results, indent=1), encoding="utf-8")
    made = Counter(injection.place.kind for injection in harmful)
    found = Counter(injection.place.kind for injection in harmful if results[injection.name])
    for kind in made:
        print(f"{kind}: {found[kind]} of {made[kind]}")
    unjudged = sum(injection.name not in verdicts for injection in injections)
    harmless = len(injections) - len(harmful) - unjudged
    print(f"{found.total()} of {made.total()} found; {harmless} harmless, {unjudged} not judged")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="holds one folder for each project")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--results", type=Path, help="a JSON file; what it holds is not run again")
    action.add_argument("--show", action="store_true", help="print the bugs that have no verdict")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--per-kind", type=int, help="the most bugs of a kind")
    parser.add_argument("--per-project", type=int, help="the same in one project")
    parser.add_argument("--pinned", type=Path, help="the list of projects")
    parser.add_argument("--verdicts", type=Path, default=VERDICTS, help="which bugs do harm")
    parser.set_defaults(**Draw()._asdict())
    arguments = parser.parse_args()
    draw = Draw._make(getattr(arguments, name) for name in Draw._fields)
    verdicts = read_verdicts(arguments.verdicts)
    injections = sample(arguments.corpus.absolute(), draw, verdicts)
    if arguments.show:
        show_unjudged(injections, verdicts)
    else:
        measure(injections, verdicts, arguments.results)


if __name__ == "__main__":
    main()
