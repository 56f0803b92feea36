"""Checks local copies of the projects in corpus.toml, and shows how two builds' findings differ."""

from __future__ import annotations

import argparse
import hashlib
import json
import subprocess
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PINNED = Path(__file__).with_name("corpus.toml")
LEVELS = ("error", "warning", "info", "hint")
INTERNAL_FAILURE = "a bug in torchpit"


class Finding(NamedTuple):
    project: str
    file: str
    cell: int
    line: int
    column: int
    severity: str
    rule: str
    message: str

    def __str__(self) -> str:
        cell = f"cell {self.cell}:" if self.cell else ""
        place = f"{self.project}/{self.file}:{cell}{self.line}:{self.column}"
        return f"{place}: {self.severity} {self.rule}: {self.message}"


def read_pinned(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))


def files_of(copy: Path, project: dict[str, Any]) -> list[Path]:
    parts = [copy / part for part in project.get("paths", ["."])]
    found = (file for part in parts for file in (part, *part.rglob("*")))
    return sorted(file for file in found if file.suffix in (".py", ".ipynb") and file.is_file())


def digest_of(copy: Path, files: list[Path]) -> str:
    digest = hashlib.sha256()
    for name in sorted(file.relative_to(copy).as_posix() for file in files):
        digest.update(b"%s\0%s\0" % (name.encode(), (copy / name).read_bytes()))
    return digest.hexdigest()[:12]


def lines_of(file: Path) -> int:
    """Of a notebook, only the code cells count."""
    if file.suffix == ".py":
        return len(file.read_bytes().splitlines())
    try:
        cells = json.loads(file.read_bytes())["cells"]
    except (ValueError, KeyError):
        return 0
    return sum(len("".join(c["source"]).splitlines()) for c in cells if c["cell_type"] == "code")


def check(copy: Path, project: dict[str, Any], torchpit: Path) -> dict[str, Any]:
    files = files_of(copy, project)
    if (digest := digest_of(copy, files)) != project["digest"]:
        print(f"warning: {copy} is not the pinned copy: its digest is {digest}", file=sys.stderr)
    options = ["--no-cache", "--output-format", "json"]
    command = [str(torchpit), "check", *options, *project.get("paths", ["."])]
    done = subprocess.run(command, cwd=copy, capture_output=True, encoding="utf-8", check=False)
    try:
        findings, failures = json.loads(done.stdout), done.stderr.count(INTERNAL_FAILURE)
    except ValueError:
        findings, failures = [], 1
    lines = sum(map(lines_of, files))
    return {"lines": lines, "failures": failures, "stderr": done.stderr, "findings": findings}


def run(arguments: argparse.Namespace) -> bool:
    pinned = read_pinned(arguments.pinned)
    names = arguments.projects or list(pinned)
    for name in names:
        if name not in pinned:
            sys.exit(f"error: {arguments.pinned} lists no project {name}")
        if not (arguments.corpus / name).is_dir():
            origin = f"{pinned[name]['source']} at {pinned[name]['revision']}"
            sys.exit(f"error: {arguments.corpus / name} should hold a copy of {origin}")
    arguments.results.mkdir(parents=True, exist_ok=True)
    failures = 0
    for name in names:
        result = check(arguments.corpus / name, pinned[name], arguments.torchpit.absolute())
        (arguments.results / f"{name}.json").write_text(json.dumps(result), encoding="utf-8")
        counts = Counter(finding["severity"] for finding in result["findings"])
        cells = [f"{result['lines']:,} lines", *(f"{counts[level]} {level}" for level in LEVELS)]
        print(f"{name}: {', '.join(cells)}, {result['failures']} failed", flush=True)
        if result["failures"]:
            print(result["stderr"], file=sys.stderr)
        failures += result["failures"]
    return not failures


def findings_in(results: Path, name: str, levels: tuple[str, ...]) -> Iterator[Finding]:
    for found in json.loads((results / f"{name}.json").read_text(encoding="utf-8"))["findings"]:
        if found["severity"] in levels:
            found |= {"project": name, "cell": found["cell"] or 0}
            yield Finding._make(found[field] for field in Finding._fields)


def diff(arguments: argparse.Namespace) -> bool:
    sides = arguments.before, arguments.after
    old_names, new_names = ({file.stem for file in side.glob("*.json")} for side in sides)
    names = old_names & new_names
    if not names:
        sys.exit(f"error: {sides[0]} and {sides[1]} hold no results for the same project")
    for name in sorted(old_names ^ new_names):
        print(f"warning: left out {name}, which only one side has", file=sys.stderr)
    levels = LEVELS[: LEVELS.index(arguments.level) + 1]
    old, new = ({f for name in names for f in findings_in(side, name, levels)} for side in sides)
    for finding in sorted(old ^ new):
        print("+" if finding in new else "-", finding)
    added, removed = Counter(f.rule for f in new - old), Counter(f.rule for f in old - new)
    for rule, _ in (added + removed).most_common():
        print(f"{rule}: +{added[rule]} -{removed[rule]}")
    print(f"{added.total()} added, {removed.total()} removed, {len(old & new)} unchanged")
    return old == new


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True, dest="command")
    running = commands.add_parser("run", help="check projects; exits with 1 if torchpit fails")
    running.add_argument("corpus", type=Path, help="holds one folder for each project")
    running.add_argument("results", type=Path, help="gets one JSON file for each project")
    running.add_argument("projects", nargs="*", help="default: all that are pinned")
    running.add_argument("--pinned", type=Path, default=PINNED, help="the list of projects")
    # Not `python -m`, which would let a project's modules shadow the standard library's.
    installed = Path(sysconfig.get_path("scripts"), "torchpit")
    running.add_argument("--torchpit", default=installed, type=Path, help="the build's executable")
    comparing = commands.add_parser("diff", help="compare two runs; exits with 1 if they differ")
    comparing.add_argument("before", type=Path)
    comparing.add_argument("after", type=Path)
    comparing.add_argument("--level", choices=LEVELS, default="warning", help="the least to show")
    arguments = parser.parse_args()
    sys.exit(not {"run": run, "diff": diff}[arguments.command](arguments))


if __name__ == "__main__":
    main()
