"""Which torch a file is checked for: from environments, from pins, and across a range."""

import json
import re

import pytest

from tests.cli.programs import VIEW, write_tree
from torchpit.evidence.environment import environments

SYMEIG = "import torch\ntorch.symeig(torch.eye(2))\n"
LOCK = '[[package]]\nname = "torchvision"\nversion = "0.16.0"\n\n[[package]]\nname = "torch"\nversion = "{}"\n'


def installed(prefix, version, packages="lib/python3.11/site-packages"):
    folder = f"{prefix}/{packages}"
    return {
        f"{folder}/torch-{version}.dist-info/METADATA": "",
        f"{folder}/torch_x-9.9.dist-info/a": "",
    }


@pytest.fixture
def chosen(command, tmp_path, monkeypatch):
    """The versions that `check` names for `project`, with a torchpit that is installed apart."""
    monkeypatch.setattr(environments, "running", lambda: environments.Environment(tmp_path / "own"))

    def run(files, **active):
        write_tree(tmp_path, {"project/.git/HEAD": "", "project/src/a.py": "", **files})
        for name, prefix in active.items():
            monkeypatch.setenv(name, str(tmp_path / prefix))
        notes = command("check", "--verbose", "project").stderr
        return "; ".join(re.findall(r"checking for torch (.*?),", notes))

    return run


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("requirements.txt", "torchvision==0.9\ntorch==1.8.1+cu111  # old\n", "1.8"),
        ("requirement.txt", "torch==1.9.0", "1.9"),
        ("requirements.txt", "numpy\r\ntorch==1.12.1\r\n".encode("utf-16"), "1.12"),
        ("requirements.txt", "# réglé\nTorch[opt] == 2.1.*".encode("cp1252"), "2.1"),
        ("requirements.txt", "-r base.txt\ntorch==2.2.2 \\\n    --hash=sha256:00\n", "2.2"),
        ("requirements.txt", "torch @ file:///w/torch-2.0.1%2Bcu118-cp310-none-any.whl", "2.0"),
        (
            "requirements.txt",
            "torch==2.2.2; os_name=='nt'\ntorch==2.5.1; os_name!='nt'",
            "2.2 to 2.5",
        ),
        ("requirements.txt", "pytorch=1.7.1=py3.8_cuda11.0_0\n", "1.7"),
        ("requirements.txt", "pytorch=1.7.1=py3.8_0\ntorchvision=0.8.2=py38\n", "1.7"),
        ("requirements.txt", "torch==0.4.1", "0.4"),
        ("requirements.txt", "torch>=2.30", "2.30"),
        ("requirements-dev.txt", "torch>=1.8,<2", "1.8 to 1.13"),
        ("requirements/base.in", "torch~=2.3.1", "2.3"),
        ("constraints.txt", "torch>1.12,<=3.0", "1.12 to 2.14"),
        ("pyproject.toml", '[project]\ndependencies = ["torch>=2.4"]', "2.4 to 2.14"),
        ("pyproject.toml", '[project.optional-dependencies]\ngpu = ["torch==2.4.1"]', "2.4"),
        ("pyproject.toml", '[dependency-groups]\na = [{include-group = "b"}, "torch==2.5"]', "2.5"),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = "^1.10"', "1.10 to 1.13"),
        (
            "pyproject.toml",
            '[tool.poetry.group.a.dependencies]\ntorch = [{version = "~2.1"}]',
            "2.1",
        ),
        ("pyproject.toml", '[tool.poetry.dependencies]\ntorch = {version = "2.0.1+cpu"}', "2.0"),
        ("setup.py", 'setup(install_requires=["numpy", "torch>=1.8,<2"])', "1.8 to 1.13"),
        (
            "setup.py",
            'ALL = ("torch==2.1.0", 3)\nsetup(install_requires=pick(ALL, "torch"))',
            "2.1",
        ),
        ("Pipfile", '[packages]\nnumpy = "*"\ntorch = "==1.9.0"', "1.9"),
        ("Pipfile.lock", '{"default": {"torch": {"version": "==1.11.0"}}}', "1.11"),
        ("uv.lock", LOCK.format("2.6.0+cu124"), "2.6"),
        ("poetry.lock", LOCK.format("2.1.0").replace("\n", "\r\n"), "2.1"),
        ("pdm.lock", LOCK.format("2.2.2") + LOCK.format("2.7.0"), "2.2 to 2.7"),
        ("pylock.gpu.toml", LOCK.format("2.8.0").replace("package", "packages"), "2.8"),
        ("environment.yml", "dependencies:\n- pytorch-cuda=11.8\n- pytorch::pytorch=2.0", "2.0"),
        ("environment.yml", "dependencies:\n- pytorch >=1.6, <1.9", "1.6 to 1.8"),
        ("env.yaml", "dependencies:\n- pytorch 1.4.0 py3.7_0", "1.4"),
        ("project_env.yml", "dependencies:\n- pytorch=2.2", "2.2"),
        ("conda.yaml", "dependencies:\n- pip\n- pip:\n  - torch==1.13.1", "1.13"),
    ],
)
def test_pins(chosen, name, text, expected):
    assert chosen({f"project/{name}": text}) == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("requirements.txt", "torch\npytorch-lightning==1.5\n# torch==1.4\ntorch==="),
        ("requirements.txt", bytes(range(256)) + b"torch"),
        ("pyproject.toml", '[project\ndependencies = ["torch==1.4"]'),
        ("pyproject.toml", 'project = "torch"'),
        ("environment.yml", "dependencies: [torch: {"),
        ("environment.yml", "- torch"),
        ("Pipfile.lock", '"torch"'),
        ("setup.py", 'setup(install_requires=["torch==1.4"'),
        ("setup.py", 'setup(keywords=["torch", "pytorch"], description="torch==1.4")'),
        ("../requirements.txt", "torch==1.4"),
    ],
)
def test_what_pins_nothing_leaves_the_recent_releases(chosen, name, text):
    assert chosen({f"project/{name}": text}) == "2.10 to 2.14"


VENV = installed("project/.venv", "2.1.2")
PINS = {"project/requirements.txt": "torch==1.9.0"}
RANGE = {"project/pyproject.toml": '[project]\ndependencies = ["torch>=1.8,<2.6"]'}
NAMED = installed("conda/envs/x", "2.3.0", "Lib/site-packages")
BASE = {**installed("conda", "2.4.0"), "conda/condabin/conda": ""}
OTHER = installed("other/.venv", "2.5.0")


@pytest.mark.parametrize(
    ("files", "active", "expected"),
    [
        (VENV | {"project/torchpit.toml": 'torch-version = "1.5"'}, {}, "1.5"),
        (VENV | NAMED, {"CONDA_PREFIX": "conda/envs/x"}, "2.3"),
        (VENV | BASE, {"CONDA_PREFIX": "conda"}, "2.1"),
        (VENV | OTHER, {"VIRTUAL_ENV": "other/.venv"}, "2.1"),
        (VENV | installed("project/venv", "2.2.0"), {"VIRTUAL_ENV": "project/venv"}, "2.2"),
        (VENV | PINS, {"VIRTUAL_ENV": "without-torch"}, "2.1"),
        (PINS | OTHER, {"VIRTUAL_ENV": "other/.venv"}, "2.5"),
        (PINS | BASE, {"CONDA_PREFIX": "conda"}, "1.9"),
        (PINS | installed(".venv", "2.6.0") | installed("own", "2.7.0"), {}, "1.9"),
        (PINS | {"project/src/requirements.txt": "torch==1.10.0"}, {}, "1.10"),
        (PINS | {"project/requirements-new.txt": "torch==2.0.0"}, {}, "1.9 to 2.0"),
        (RANGE | {"project/uv.lock": LOCK.format("2.2.0")}, {}, "2.2"),
        (RANGE | BASE, {"CONDA_PREFIX": "conda"}, "1.8 to 2.4"),
        (RANGE | installed("own", "2.7.0"), {}, "1.8 to 2.5"),
        (BASE | installed("own", "2.7.0"), {"CONDA_PREFIX": "conda"}, "2.4"),
        (installed(".venv", "2.6.0") | installed("own", "2.7.0"), {}, "2.6"),
        (installed("own", "2.7.0"), {}, "2.7"),
    ],
)
def test_which_source_wins(chosen, files, active, expected):
    assert chosen(files, **active) == expected


def severities(done):
    return {found["file"]: found["severity"] for found in json.loads(done.stdout)}


def test_each_project_has_its_own_torch_and_the_cache_notices_a_change(command, tmp_path):
    programs = {f"{name}/src/{file}.py": SYMEIG for name in ("old", "new") for file in "ab"}
    write_tree(tmp_path, programs | installed("new/.venv", "2.0.1"))
    for pin, expected in (("==1.8.1", None), ("==1.12.0", "info"), (">=1.8", "warning")):
        write_tree(tmp_path, {"old/requirements.txt": f"torch{pin}"})
        found = severities(command("check", "--output-format", "json"))
        assert (found.get("old/src/a.py"), found["new/src/a.py"]) == (expected, "error")


def test_a_range_reports_what_holds_for_all_of_it(command, tmp_path):
    programs = {
        "view.py": VIEW,
        "gone.py": SYMEIG,
        "long_gone.py": "from torch._six import int_classes\n",
        "no_replacement_yet.py": "import torch\ntorch.cuda.amp.GradScaler()\n",
    }
    write_tree(tmp_path, programs | {"requirements.txt": "torch>=1.10,<2.6"})
    done = command("check", "--output-format", "json")
    assert severities(done) == {"view.py": "error", "gone.py": "warning", "long_gone.py": "error"}
    assert "(with torch 2.5; the project may use any from 1.10 on)" in done.stdout


@pytest.mark.parametrize("call", ["torch.qr(a)", "a.qr()", "torch.cholesky(a)", "a.cholesky()"])
def test_what_torch_2_14_removed(command, tmp_path, call):
    for version, expected in (("2.13.0", "info"), ("2.14.1", "error")):
        program = f"import torch\na = torch.eye(2)\n{call}\n"
        write_tree(tmp_path, {"a.py": program, "requirements.txt": f"torch=={version}"})
        assert severities(command("check", "--output-format", "json")) == {"a.py": expected}
