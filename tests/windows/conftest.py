"""conda-forge's Windows Python under wine, with torchpit from this tree. It has no torch."""

import os
import shutil
import subprocess
from pathlib import Path, PureWindowsPath

import pytest

ROOT = Path(__file__).parents[2]
PYTHON = ROOT / ".tools/windows-python/python.exe"


class Windows:
    python = ("wine", str(PYTHON))
    torchpit = (*python, "-m", "torchpit")

    def __init__(self, prefix):
        self.prefix = prefix
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHON", "DISPLAY"))}
        self.environment = inherited | {
            "LC_ALL": "C.UTF-8",  # of file names and the terminal; the code page stays 1252
            "PYTHONPATH": ";".join(str(self.path(ROOT / part)) for part in ("server", "rules")),
            "TORCHPIT_CACHE_DIR": "",
            "WINEDEBUG": "-all",
            "WINEDLLOVERRIDES": "mscoree,mshtml,winedbg.exe,winemenubuilder.exe=d",
            "WINEPATH": str(self.path(PYTHON.parent)),
            "WINEPREFIX": str(prefix),
        }

    @staticmethod
    def path(path):
        return PureWindowsPath(f"Z:{path}")

    def run(self, *command, cwd, stdin=b"", **environment):
        done = subprocess.run(
            command,
            cwd=cwd,
            input=stdin,
            capture_output=True,
            env=self.environment | environment,
            timeout=300,
        )
        assert b"a bug in torchpit" not in done.stderr, done.stderr
        return done


@pytest.fixture(scope="session")
def windows(tmp_path_factory):
    assert shutil.which("wine"), "there is no `wine`; `.ci/run` installs it"
    assert PYTHON.exists(), f"there is no {PYTHON}; `.ci/run` installs it"
    system = Windows(tmp_path_factory.mktemp("wine"))

    def quietly(*command):
        # Wine's services would inherit a pipe, and hold it open.
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        subprocess.run(command, env=system.environment, check=True, timeout=600, **streams)

    quietly("wineserver", "--persistent=120")
    try:
        quietly("wine", "reg", "add", r"HKCU\Software\Wine", "/v", "Version", "/d", "win10", "/f")
        yield system
    finally:
        subprocess.run(["wineserver", "--kill"], env=system.environment)  # only this prefix's
        shutil.rmtree(system.prefix, ignore_errors=True)  # 700 MB


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "Léa's 实验 (1)"
    folder.mkdir()
    return folder
