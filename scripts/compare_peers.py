"""Runs other checkers on projects of corpus.toml, or on the bugs that inject_bugs.py draws."""

from __future__ import annotations

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from corpus_check import PINNED, files_of, read_pinned
from inject_bugs import HARMFUL, VERDICTS, Draw, Injection, read_verdicts, sample

SAMPLE_SIZE = 30


class Remark(NamedTuple):
    file: str
    line: int
    rule: str
    message: str


def read_torchfix(output: str) -> list[Remark]:
    found = re.findall(r"(?m)^(.+\.py):(\d+):\d+: (TOR\d+) (.*)", output)
    return [Remark(file, int(line), rule, message) for file, line, rule, message in found]


def read_preflight(output: str) -> list[Remark]:
    found = (d for d in json.loads(output)["diagnostics"] if d["severity"] != "note")
    return [Remark(d["path"], d["line"], d["code"], d["message"]) for d in found]


def read_pyrefly(output: str) -> list[Remark]:
    # The projects' dependencies are not installed, which is no fault of the checker.
    found = (e for e in json.loads(output)["errors"] if e["name"] != "missing-import")
    return [Remark(e["path"], e["line"], e["name"], e["concise_description"]) for e in found]


PEERS: dict[str, tuple[str, Callable[[str], list[Remark]]]] = {
    "TorchFix": ("torchfix", read_torchfix),
    "torch-preflight": ("torch-preflight check --format json", read_preflight),
    "Pyrefly": ("pyrefly check --preset default --output-format json", read_pyrefly),
}


@contextmanager
def copy_of(root: Path) -> Iterator[Path]:
    """Away from the other projects, which Pyrefly would take for packages of the same name."""
    with tempfile.TemporaryDirectory() as scratch:
        skipped = shutil.ignore_patterns("*.ipynb", ".git")
        yield shutil.copytree(root, Path(scratch, root.name), ignore=skipped)


def remarks(peer: str, root: Path, files: Sequence[Path]) -> list[Remark]:
    command, read = PEERS[peer]
    names = [str(file.relative_to(root)) for file in files]
    done = subprocess.run(
        [*command.split(), *names], cwd=root, capture_output=True, encoding="utf-8", check=False
    )
    if done.returncode not in (0, 1):
        sys.exit(f"error: {peer} failed in {root}:\n{done.stderr[-2000:]}")
    return [remark._replace(file=str(root / remark.file)) for remark in read(done.stdout)]


def show_projects(corpus: Path, names: list[str]) -> None:
    """Only scripts, as two of the three read no notebooks."""
    pinned = read_pinned(PINNED)
    for name in names:
        if name not in pinned or not (corpus / name).is_dir():
            sys.exit(f"error: {corpus / name} is no copy of a project in {PINNED}")
    for peer in PEERS:
        found = []
        for name in names:
            with copy_of(corpus / name) as copy:
                scripts = files_of(copy, pinned[name])
                for remark in remarks(peer, copy, scripts) if scripts else []:
                    found.append(remark._replace(file=os.path.relpath(remark.file, copy.parent)))
        drawn = random.Random(1).sample(sorted(found), min(SAMPLE_SIZE, len(found)))
        print(f"{peer}: {len(found)} findings, of which {len(drawn)} follow")
        for file, line, rule, message in sorted(drawn):
            print(f"  {file}:{line}: {rule}: {message}")


def noticed_in(copy: Path, injections: list[Injection]) -> Counter[tuple[str, str]]:
    """By peer and kind. Any finding that the bug adds to its file counts, whatever it says."""
    pairs = []
    for number, injection in enumerate(injections):
        # Both get a new name, so that they differ in nothing but the bug.
        path = copy / injection.path.relative_to(injection.root)
        sound, buggy = (path.with_stem(f"{path.stem}_{end}") for end in ("sound", f"bug{number}"))
        shutil.copyfile(path, sound)
        buggy.write_text(injection.place.apply(), encoding="utf-8")
        pairs.append((sound, buggy))
    noticed: Counter[tuple[str, str]] = Counter()
    for peer in PEERS:
        rules: dict[Path, Counter[str]] = defaultdict(Counter)
        for remark in remarks(peer, copy, sorted({path for pair in pairs for path in pair})):
            rules[Path(remark.file)][remark.rule] += 1
        for injection, (sound, buggy) in zip(injections, pairs, strict=True):
            noticed[peer, injection.place.kind] += bool(rules[buggy] - rules[sound])
    return noticed


def show_injected(corpus: Path) -> None:
    verdicts = read_verdicts(VERDICTS)
    harmful = [i for i in sample(corpus, Draw(), verdicts) if verdicts.get(i.name) == HARMFUL]
    noticed: Counter[tuple[str, str]] = Counter()
    for root in sorted({injection.root for injection in harmful}):
        with copy_of(root) as copy:
            noticed += noticed_in(copy, [i for i in harmful if i.root == root])
    made = Counter(injection.place.kind for injection in harmful)
    for kind in made:
        print(f"{kind}, of {made[kind]}:", ", ".join(f"{p} {noticed[p, kind]}" for p in PEERS))
    totals = (f"{peer} {sum(noticed[peer, kind] for kind in made)}" for peer in PEERS)
    print(f"all, of {len(harmful)}:", ", ".join(totals))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="holds one folder for each project")
    parser.add_argument("peers", type=Path, help="the bin folder of their virtual environment")
    parser.add_argument("projects", nargs="*", help="default: the injected bugs")
    arguments = parser.parse_args()
    for command, _ in PEERS.values():
        if not shutil.which(program := command.split()[0], path=arguments.peers):
            parser.error(f"there is no {program} in {arguments.peers}")
    # First on PATH, as Pyrefly looks for its shape stubs in the Python that it finds there.
    os.environ["PATH"] = f"{arguments.peers.absolute()}{os.pathsep}{os.environ['PATH']}"
    if arguments.projects:
        show_projects(arguments.corpus.absolute(), arguments.projects)
    else:
        show_injected(arguments.corpus.absolute())


if __name__ == "__main__":
    main()
