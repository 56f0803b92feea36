"""Replays the commits in fixes.txt: is a finding there before each, and gone after it?"""

from __future__ import annotations

import argparse
import io
import subprocess
import sys
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

from _alarms import Alarm, alarms, surplus

PINNED = Path(__file__).with_name("fixes.txt")


def git(clone: Path, *arguments: str) -> bytes:
    done = subprocess.run(["git", "-C", clone, *arguments], capture_output=True, check=False)
    if done.returncode:
        sys.exit(f"error: cannot read {clone}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def alarms_at(clone: Path, commit: str, names: list[str], rule: str) -> list[Alarm]:
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        archive = git(clone, "archive", "--format=zip", "-0", commit, "--", "*.py")
        zipfile.ZipFile(io.BytesIO(archive)).extractall(root)
        return alarms(root, [root / name for name in names if (root / name).exists()], [rule])


def mended_by(clone: Path, commit: str, rule: str) -> list[Alarm]:
    changed = git(clone, "diff", "--name-only", "-z", f"{commit}^", commit, "--", "*.py")
    names = changed.decode().split("\0")[:-1]
    before = alarms_at(clone, f"{commit}^", names, rule)
    return surplus(before, alarms_at(clone, commit, names, rule)) if before else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", type=Path, help="holds each repository as OWNER/NAME")
    parser.add_argument("--pinned", type=Path, default=PINNED, help="the list of commits")
    arguments = parser.parse_args()
    lines = arguments.pinned.read_text(encoding="utf-8").splitlines()
    outcomes: Counter[str] = Counter()
    for repository, commit, rule in (line.split() for line in lines if line[:1] not in "#"):
        mended = mended_by(arguments.clones / repository, commit, rule)
        outcome = mended[0].severity.value if mended else "missed"
        outcomes[outcome] += 1
        print(f"{outcome}: {repository} {commit[:7]} {mended[0] if mended else rule}", flush=True)
    found = outcomes.total() - outcomes["missed"]
    print(f"{found} of {outcomes.total()} found, {outcomes['info']} of them as info")


if __name__ == "__main__":
    main()
