import json
import venv
from textwrap import dedent

import pytest

from tests.cli.conftest import torchpit as torchpit

# As much of torch as the probe touches.
STAND_IN = """
from types import SimpleNamespace
from . import version
_C, backends = SimpleNamespace(), SimpleNamespace()
def zeros(*sizes):
    return SimpleNamespace(numpy=list)
"""


class Environment:
    """A real, empty virtual environment, and a folder to work in."""

    def __init__(self, folder, torchpit):
        self.folder, self.project = folder / "env", folder / "project"
        self.project.mkdir()
        venv.create(self.folder, symlinks=True)
        [self.packages] = self.folder.glob("lib/python*/site-packages")
        self._torchpit = torchpit

    def install(self, name, code="", version="2.5.1", requires="", cuda=None):
        record = self.packages / f"{name}-{version}.dist-info"
        for folder in (self.packages / name, record):
            folder.mkdir()
        (record / "METADATA").write_text(f"Version: {version}\nRequires-Dist: {requires}\n")
        (self.packages / name / "version.py").write_text(
            f"__version__ = {version!r}\ncuda = {cuda!r}\n"
        )
        start = STAND_IN if name == "torch" else ""
        (self.packages / name / "__init__.py").write_text(start + dedent(code))

    def run(self, *arguments, **variables):
        return self._torchpit(
            "doctor", "--python", str(self.folder), *arguments, cwd=self.project, **variables
        )

    def report(self, *arguments, **variables):
        done = self.run("--output-format", "json", *arguments, **variables)
        assert done.stderr == ""
        report = json.loads(done.stdout)
        report["errors"] = [p for p in report["problems"] if p["severity"] == "error"]
        assert done.returncode == 1 or not report["errors"]
        return report


@pytest.fixture
def environment(tmp_path, torchpit):
    return Environment(tmp_path, torchpit)
