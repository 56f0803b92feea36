"""The real command, on the real torch and on no torch."""

import ast
import json
import multiprocessing
import os
import resource
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

from torchpit.evidence.doctor import probe
from torchpit.evidence.doctor.probing import examine


def test_the_facts_are_those_of_this_process(torchpit):
    import torch

    done = torchpit(
        "doctor", "--python", sys.executable, "--output-format", "json", CUDA_VISIBLE_DEVICES="3"
    )
    report = json.loads(done.stdout)
    assert report["failures"] == []
    assert not [problem for problem in report["problems"] if problem["severity"] == "error"]
    assert report["python"]["executable"] == sys.executable
    assert report["packages"]["torch"]["version"] == torch.__version__
    assert report["packages"]["numpy"]["version"] == version("numpy")
    assert report["build"]["cuda"] == torch.version.cuda
    assert report["mps"]["built"] == torch.backends.mps.is_built()
    assert report["cuda_visible_devices"] == "3"
    assert report["start_method"] == multiprocessing.get_start_method()
    assert report["open_files"]["limit"] == resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    assert report["shared_memory"]["total_bytes"] == shutil.disk_usage("/dev/shm").total
    library = report["libstdcxx"]
    assert library["path"] in Path("/proc/self/maps").read_text()
    contents, level = Path(library["path"]).read_bytes(), int(library["glibcxx"].split(".")[2])
    assert b"GLIBCXX_3.4.%d\0" % level in contents
    assert b"GLIBCXX_3.4.%d\0" % (level + 1) not in contents


@pytest.mark.parametrize("culprit", ["torch.py", "torch/__init__.py"])
def test_local_files_are_named_and_never_run(torchpit, tmp_path, culprit):
    (tmp_path / culprit).parent.mkdir(exist_ok=True)
    (tmp_path / culprit).write_text("open('ran', 'w')")
    path = os.pathsep.join([".", os.environ.get("PYTHONPATH", "")])
    done = torchpit("doctor", "--python", sys.executable, PYTHONPATH=path)
    assert (
        f"error[torch-not-installed]: `import torch` finds {tmp_path / Path(culprit).parts[0]} "
        in done.stdout
    )
    assert "loads with this torch" in done.stdout  # the real one is examined all the same
    assert not (tmp_path / "ran").exists()


def test_no_torch(environment):
    done = environment.run()
    assert done.returncode == 1
    assert f"{environment.folder}/bin/python -m pip install torch" in done.stdout
    assert "error[torch-not-installed]" in done.stdout
    assert done.stdout.splitlines()[-1].startswith("torch is not installed.")


def test_the_active_environment_is_the_default(environment, torchpit):
    done = torchpit("doctor", VIRTUAL_ENV=str(environment.folder))
    assert f" at {environment.folder}/bin/python\n" in done.stdout


def test_a_command_is_looked_up(environment, torchpit):
    done = torchpit("doctor", "--python", "python3", PATH=str(environment.folder / "bin"))
    assert f" at {environment.folder}/bin/python3\n" in done.stdout


@pytest.mark.parametrize(
    ("script", "arguments", "complaint"),
    [
        (None, ["--python", "nowhere/python"], "there is no Python at nowhere/python"),
        (None, ["--python", "."], "is a folder, and not that of a Python environment"),
        (None, ["--timeout", "nan"], "--timeout takes seconds"),
        ("plain text", ["--python", "./fake"], "cannot run"),
        ("#!/bin/sh\necho 'no such version' >&2; exit 127", ["--python", "./fake"], "is not a working Python: no such version"),
        ("#!/bin/sh\necho hello", ["--python", "./fake"], "is not a working Python"),
        ("#!/bin/sh\nsleep 600", ["--python", "./fake", "--timeout", "0.2"], "did not answer within 0.2 s"),
    ],
)  # fmt: skip
def test_bad_input_is_named(torchpit, tmp_path, script, arguments, complaint):
    if script:
        (tmp_path / "fake").write_text(script)
        (tmp_path / "fake").chmod(0o755)
    done = torchpit("doctor", *arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert complaint in done.stderr


def test_the_probe_has_the_syntax_of_python_3_6():
    tree = ast.parse(Path(probe.__file__).read_text(), feature_version=(3, 6))
    assert "__future__" not in ast.dump(tree)


@pytest.mark.parametrize(
    "python",
    [sys.executable, *map(str, sorted(Path.home().glob(".pyenv/versions/3.*/bin/python")))],
)
def test_every_python_at_hand_runs_the_probe(python, tmp_path):
    subprocess.run([python, "-m", "venv", "--without-pip", tmp_path], check=True)
    [packages] = tmp_path.glob("lib/python*/site-packages")
    (packages / "torch").mkdir()
    (packages / "torch" / "__init__.py").write_text(
        "from types import SimpleNamespace as N\nversion, _C, backends = N(cuda=None), N(), N()"
    )
    found = examine(str(tmp_path / "bin" / "python"), 120)
    assert packages.parent.name == "python{}.{}".format(*found.python.version.split("."))
    assert (found.failures, found.build is None) == ((), False)
