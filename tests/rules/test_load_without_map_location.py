import pytest

from tests.support.analysis import findings_in, fixed, program
from tests.support.project import Project
from torchpit.rulekit.catalogue import rule_named

RULE = "load-without-map-location"
PREPARE = (rule_named(RULE).folder / "examples" / "prepare.py").read_text()
CHOSEN = '"cuda" if torch.cuda.is_available() else "cpu"'


def found(source):
    return [finding for finding in findings_in(source) if finding.rule == RULE]


def crashing(folder, source):
    project = Project(folder, source, prepare=PREPARE)
    assert project.run("prepare").status == 0
    return project


FIXED = {
    "no-device": ('torch.load("saved_on_gpu.pt")\n', 'map_location="cpu"'),
    "module-alias": ('import torch as T\nT.load("saved_on_gpu.pt")\n', 'map_location="cpu"'),
    "renamed": ('from torch import load as read\nread("saved_on_gpu.pt")\n', 'map_location="cpu"'),
    "any-name": (f'where = {CHOSEN}\ntorch.load("saved_on_gpu.pt")\n', "map_location=where"),
    "defined-later": (f'torch.load("saved_on_gpu.pt")\ndevice = {CHOSEN}\n', 'map_location="cpu"'),
    "rank": ('device = 0\ntorch.load("saved_on_gpu.pt")\n', 'map_location="cpu"'),
    "none": ('torch.load("saved_on_gpu.pt", map_location=None)\n', 'pt", map_location="cpu")'),
    "parameter": (
        'def restore(path, device):\n    return torch.load(path)\nrestore("saved_on_gpu.pt", "cpu")\n',
        "map_location=device",
    ),
    "attribute": (
        f"""
        class Agent:
            def __init__(self):
                self.device = torch.device({CHOSEN})
            def restore(self):
                return torch.load(
                    "saved_on_gpu.pt",
                    weights_only=True
                )
        Agent().restore()
        """,
        "weights_only=True,\n            map_location=self.device\n        )",
    ),
}


@pytest.mark.parametrize(("source", "expected"), FIXED.values(), ids=FIXED)
def test_source_and_traceback_give_one_fix_that_works(source, expected, tmp_path):
    project = crashing(tmp_path, program(source))
    (finding,) = found(project.source)
    from_source = fixed(project.source, finding.fixes[0])
    project.apply(project.crash().fixes[0])
    assert project.source == from_source
    assert expected in project.source
    project.assert_runs()
    assert found(project.source) == []


@pytest.mark.parametrize("argument", ["", ", map_location=device"])
def test_a_device_that_is_missing_too_is_not_offered(argument, tmp_path):
    project = crashing(
        tmp_path, program(f'device = "cuda"\ntorch.load("saved_on_gpu.pt"{argument})\n')
    )
    project.apply(project.crash().fixes[0])
    assert 'map_location="cpu"' in project.source
    project.assert_runs()


def test_found_in_a_branch_that_this_run_does_not_take():
    source = "def build(resume=None):\n    if resume:\n        torch.load(resume)\nbuild()\n"
    assert len(found(program(source))) == 1


@pytest.mark.parametrize(
    "source",
    [
        "def f(path, **options):\n    torch.load(path, **options)\n",
        "def f(path, map_location=None):\n    torch.load(path, map_location)\nf('a.pt')\n",
        "import json\njson.load(open('a.json'))\n",
        "def load(path):\n    return path\nload('a.pt')\n",
        "torch.load('a.pt')  # torchpit: ignore[load-without-map-location]\n",
    ],
)
def test_silent(source):
    assert found(program(source)) == []
