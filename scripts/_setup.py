"""What the set-up scripts share. Old Pythons must be able to load this far enough to say so."""

from __future__ import annotations

import hashlib
import os
import shlex
import subprocess
import sys
from pathlib import Path

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit(f"error: torchpit needs Python 3.10 or newer, and this is {sys.version.split()[0]}")

ROOT = Path(__file__).resolve().parent.parent
PYPROJECT = ROOT / "pyproject.toml"
WINDOWS = sys.platform == "win32"


def say(text: str) -> None:
    print(text, flush=True)


def nearby(path: Path) -> Path:
    """Relative to where the user is, if it lies below that."""
    return path.relative_to(Path.cwd()) if Path.cwd() in path.parents else path


def as_typed(*words: str | Path) -> str:
    """A command as the user would type it."""
    shown = [str(nearby(word)) if isinstance(word, Path) else word for word in words]
    return subprocess.list2cmdline(shown) if WINDOWS else shlex.join(shown)


def run(*command: str | Path, failure: str, cwd: Path = ROOT) -> None:
    """Runs a step with its output visible. If it fails, exits with `failure` as the error."""
    if subprocess.run(command, cwd=cwd, check=False).returncode != 0:
        sys.exit(f"error: {failure}")


class Venv:
    """A virtual environment in the checkout. It is made on first use and never deleted."""

    def __init__(self, name: str) -> None:
        self.folder = ROOT / name
        self.python = self.program("python")
        self._stamp = self.folder / "installed-pyproject.sha256"

    def program(self, name: str) -> Path:
        return self.folder / "Scripts" / f"{name}.exe" if WINDOWS else self.folder / "bin" / name

    def is_current(self) -> bool:
        """Whether the project was installed from this folder, with today's requirements."""
        return (
            self.python.exists()
            and self._stamp.exists()
            and self._stamp.read_text() == _fingerprint()
        )

    def create(self) -> None:
        # A failed attempt leaves a Python without pip behind.
        if self.python.exists() and self.program("pip").exists():
            return
        say(f"Creating {as_typed(self.folder)}")
        run(
            *(sys.executable, "-m", "venv", self.folder),
            failure=f"could not create a virtual environment in {self.folder}. If that folder is "
            "left from another Python, delete it. On Debian and Ubuntu, install python3-venv.",
        )

    def pip_install(self, *arguments: str) -> None:
        say(f"Running {as_typed('pip', 'install', *arguments)}")
        run(
            *(self.python, "-m", "pip", "install", "--disable-pip-version-check", "--quiet"),
            *arguments,
            failure=f"pip could not install {arguments[-1]} into {self.folder}; see its message.",
        )

    def install_project(self, extras: str = "") -> None:
        self.pip_install("--editable", f".{extras}")
        self._stamp.write_text(_fingerprint())


def _fingerprint() -> str:
    return hashlib.sha256(os.fsencode(ROOT) + PYPROJECT.read_bytes()).hexdigest()
