"""A finding that comes from a config's value: its place, its words, its fix, and when to be silent."""

import json
import os
import subprocess
import sys

import pytest

from tests.cli.conftest import command  # noqa: F401
from torchpit.check.analyzer import check
from torchpit.check.scheduling import ExecutionOptions
from torchpit.project.settings import Settings
from torchpit.rulekit import Severity
from torchpit.source.snapshot import Snapshot

IMPORTS = "import argparse, json, torch, yaml\nfrom torch import nn\n"
LOAD = IMPORTS + "cfg = yaml.safe_load(open('c.yaml'))\n"
USE = "layer = nn.Linear(cfg['model']['width'], 2)\nlayer(torch.ones(4, cfg['features']))\n"
WRONG = "features: 13  # it's the data's\r\nmodel:\r\n  width: &w 10   # größe\r\n"
RIGHT = WRONG.replace("10", "13")
FLAG = IMPORTS + (
    "parser = argparse.ArgumentParser()\nparser.add_argument('--config', default='c.yaml')\n"
    "cfg = yaml.safe_load(open(parser.parse_args().config))\n"
)
HYDRA = """
import hydra, torch
from hydra.utils import instantiate

@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg):
    net, loss = instantiate(cfg.model), instantiate(cfg.loss)
    loss(net(torch.ones(4, cfg.features)), torch.zeros(4, dtype=torch.long))

main()
"""
CONF = {
    "conf/config.yaml": "defaults: [_self_, model: small]\nfeatures: 13\nloss: {_target_: torch.nn.CrossEntropyLoss}\n",
    "conf/model/small.yaml": "_target_: torch.nn.Linear\nin_features: ${features}\nout_features: 2\n",
    "conf/model/wide.yaml": "_target_: torch.nn.Linear\nin_features: 64\nout_features: 2\n",
}


def loud(project):
    return [f for f in project.check() if f.severity in (Severity.ERROR, Severity.WARNING)]


def test_it_is_a_warning_on_the_key_and_its_fix_keeps_the_layout(project_of):
    project = project_of(LOAD + USE, {"c.yaml": b"\xef\xbb\xbf" + WRONG.encode()})
    [finding] = loud(project)
    assert (finding.rule, finding.severity) == ("matmul-shape-mismatch", Severity.WARNING)
    assert (finding.span.path.name, project.text_at(finding.span)) == ("c.yaml", "10")
    assert finding.message.endswith("(with `features: 13` and `model.width: 10` in `c.yaml`)")
    assert project.crash().span == finding.span


@pytest.mark.parametrize(
    ("name", "load", "text"),
    [
        ("c.yaml", "yaml.safe_load(open('c.yaml'))", "\ufeff" + WRONG),
        ("c.json", "json.load(open('c.json'))", '{"features": 13,\n\t"model": {"width": 10}}'),
        ("c.toml", "tomllib.load(open('c.toml', 'rb'))", "features = 13\n[model]\nwidth = 10 # n"),
    ],
)
def test_the_command_fixes_it(name, load, text, project_of, command):  # noqa: F811
    project = project_of(f"{IMPORTS}import tomllib\ncfg = {load}\n{USE}", {name: text.encode()})
    [result] = json.loads(command("check", "--output-format", "sarif").stdout)["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"] == name
    assert f"{name}:" in command("check", "main.py").stdout
    assert command("check", "--fix", "--unsafe-fixes").returncode == 0
    assert (project.folder / name).read_bytes() == text.replace("10", "13").encode()


def test_a_comment_suppresses_it_on_its_own_line_only(project_of, command):  # noqa: F811
    comment = "  # torchpit: ignore[matmul-shape-mismatch]"
    project = project_of(LOAD + USE, {"c.yaml": f"name: it's{comment}\n{WRONG}".encode()})
    assert len(loud(project)) == 1
    command("check", "--add-ignores")
    assert f"# größe{comment}\r\n".encode() in (project.folder / "c.yaml").read_bytes()
    assert loud(project) == []


def test_pyyaml_reads_an_exponent_as_a_string(project_of):
    step = "torch.optim.SGD(nn.Linear(1, 1).parameters(), **cfg)\n"
    project = project_of(LOAD + step, {"c.yaml": "lr: 0.1\nweight_decay: 5e-4  # small\n"})
    [finding] = loud(project)
    assert (finding.rule, project.text_at(finding.span)) == ("number-as-string", "5e-4")
    assert project.crash().span == finding.span
    for other in (
        "from omegaconf import OmegaConf\ncfg = OmegaConf.load('c.yaml')\n",
        "yaml.SafeLoader.add_implicit_resolver(*mystery)\ncfg = yaml.safe_load(open('c.yaml'))\n",
        "class Own(yaml.SafeLoader): pass\ncfg = yaml.load(open('c.yaml'), Own)\n",
    ):
        assert loud(project_of(IMPORTS + other + step, {})) == []
    project = project_of(LOAD + step, {})
    project.apply(finding.fixes[0])
    assert (project.folder / "c.yaml").read_text() == "lr: 0.1\nweight_decay: 5.0e-4  # small\n"
    project.assert_runs()


def test_a_value_switches_no_branch_off(project_of):
    source = LOAD + "if cfg['debug'] or cfg.get('trace'):\n    torch.ones(2) + torch.ones(3)\n"
    [finding] = loud(project_of(source, {"c.yaml": "debug: false"}))
    assert finding.severity is Severity.ERROR


@pytest.mark.parametrize(
    "override",
    [
        "mystery(cfg)",
        "mystery(cfg['model'])",
        "cfg.update(mystery())",
        "cfg['model'].update(**mystery())",
        "cfg['model'][mystery()] = 13",
        "cfg[mystery()]['width'] = 13",
        "cfg['model']['width'] = cfg['features']",
        "cfg['model']['width'] = +",
        "for key, value in mystery():\n    cfg['model'][key] = value",
        "from omegaconf import OmegaConf as O\ncfg = O.merge(cfg, O.from_dotlist(mystery()))",
        "from omegaconf import OmegaConf as O\ncfg = O.merge(cfg, O.load(mystery()))",
        "from omegaconf import OmegaConf as O\ncfg = O.create(cfg)\ncfg.merge_with(mystery())",
        "from yacs.config import CfgNode\ncfg = CfgNode(cfg)\ncfg.merge_from_file(mystery())",
        "from yacs.config import CfgNode\ncfg = CfgNode(cfg)\ncfg.merge_from_list(mystery())",
        "from munch import munchify\ncfg = munchify(cfg)\nsetattr(cfg.model, mystery(), 13)",
        "space = argparse.Namespace(**cfg['model'])\nmystery(space)\ncfg['model'] = vars(space)",
    ],
)
def test_no_finding_rests_on_a_value_that_may_be_replaced(override, project_of):
    assert loud(project_of(f"{LOAD}{override}\n{USE}", {"c.yaml": WRONG.encode()})) == []


def test_printing_a_config_changes_nothing(project_of):
    source = f"{LOAD}print(cfg, json.dumps(cfg), yaml.dump(cfg))\nmystery(cfg['features'])\n{USE}"
    assert len(loud(project_of(source, {"c.yaml": WRONG.encode()}))) == 1


def test_a_module_does_not_rely_on_the_defaults_of_a_shared_config(project_of):
    shared = {"shared.py": "from yacs.config import CfgNode\ncfg = CfgNode({'width': 10})"}
    module = f"{IMPORTS}from shared import cfg\ndef run():\n    nn.Linear(cfg.width, 2)(torch.ones(4, 13))\n"
    assert loud(project_of(module, shared)) == []
    [finding] = loud(project_of(module + "run()", shared))
    assert finding.message.endswith("(with `width=10` in `shared.py`)")


def with_less(text):
    """Missing, broken, and with each line gone or its value unknown."""
    yield from (None, text + "\n: [", "")
    lines = text.splitlines()
    for index, line in enumerate(lines):
        key = line.partition(":")[0]
        for new in ([], [f"{key}: !custom x"], [f"{key}: ${{resolver:x}}"], [f"{key}: ???"]):
            yield "\n".join([*lines[:index], *new, *lines[index + 1 :]])


@pytest.mark.parametrize(("source", "files"), [(LOAD + USE, {"c.yaml": RIGHT}), (HYDRA, CONF)])
def test_knowing_less_raises_no_alarm(source, files, project_of):
    for name, text in files.items():
        for variant in (text, *with_less(text)):
            project = project_of(source, files | {name: variant or ""})
            if variant is None:
                (project.folder / name).unlink()
            assert loud(project) == [], (name, variant)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"conf/model/small.yaml": "a: 1\nb: c: d"}, "small.yaml:2: "),
        ({"conf/model/small.yaml": b"# \xff\n"}, "cannot be decoded"),
        ({"conf/model/small.yaml": "a: ${model.b}\nb: x${model.a}"}, "refers to itself"),
        ({"conf/model/small.yaml": "a: {b: '${model}'}"}, "refers to itself"),
        ({"conf/model/small.yaml": "defaults: [small]"}, "refers to itself"),
    ],
)
def test_a_config_that_cannot_be_read_is_named(files, words, project_of, command):  # noqa: F811
    project_of(HYDRA, CONF | files)
    done = command("check")
    assert done.returncode == 0
    assert "small.yaml" in done.stderr
    assert words in done.stderr


def test_only_files_in_the_workspace_are_read(project_of, tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside") / "c.yaml"
    outside.write_bytes(WRONG.encode())
    project = project_of(LOAD.replace("'c.yaml'", repr(str(outside))) + USE, {})
    assert loud(project) == []
    if os.name != "nt":
        (project.folder / "c.yaml").symlink_to(outside)
        assert loud(project_of(LOAD + USE, {})) == []


def test_the_disk_cache_knows_of_configs_read_and_looked_for(project_of, tmp_path_factory):
    project = project_of(LOAD + USE, {"other.py": "import torch"})
    paths, config = sorted(project.folder.glob("*.py")), project.folder / "c.yaml"
    execution = ExecutionOptions(tmp_path_factory.mktemp("cache"))
    for text, findings, problems in [(None, 0, 0), (WRONG, 1, 0), (": [", 0, 1), (RIGHT, 0, 0)]:
        if text:
            config.write_bytes(text.encode())
        for _ in range(2):
            report = check(Snapshot([project.folder]), paths, Settings(), execution=execution)
            assert (len(report.findings), len(report.config_problems)) == (findings, problems)


def test_a_setting_gives_the_usual_arguments(project_of, command):  # noqa: F811
    project = project_of(HYDRA, CONF)
    assert command("check").returncode == 0
    (project.folder / "torchpit.toml").write_text('arguments = { "main.py" = "model=wide" }')
    done = command("check", "--output-format", "concise")
    assert "wide.yaml:2:14: warning" in done.stdout
    assert "`in_features: 64` in `conf/model/wide.yaml`" in done.stdout


def test_a_crash_is_explained_with_the_config_that_its_command_named(project_of, command):  # noqa: F811
    project = project_of(FLAG + USE, {"c.yaml": WRONG.encode(), "big.yaml": WRONG.encode()})
    output = project.run().output
    [finding] = project.explain(
        f"me@box:~$ python main.py --config big.yaml 2>&1 | tee log\n{output}"
    )
    assert finding.span.path.name == "big.yaml"
    project = project_of(
        HYDRA.replace("main()", "import sys; sys.argv += ['model=wide']; main()"), CONF
    )
    assert project.crash().span.path.name == "wide.yaml"


def test_run_knows_its_command(project_of):
    project = project_of(FLAG + USE, {"c.yaml": RIGHT.encode(), "big.yaml": WRONG.encode()})
    words = [
        sys.executable,
        "-m",
        "torchpit",
        "run",
        sys.executable,
        "main.py",
        "--config=big.yaml",
    ]
    done = subprocess.run(words, cwd=project.folder, capture_output=True, text=True)
    assert "big.yaml:3:" in done.stderr


def test_a_finding_names_the_target_that_it_rests_on(project_of):
    conf = CONF | {"conf/config.yaml": CONF["conf/config.yaml"].replace("CrossEntropy", "BCE")}
    findings = loud(project_of(HYDRA, conf))
    assert {finding.severity for finding in findings} == {Severity.WARNING}
    assert "`loss._target_: 'torch.nn.BCELoss'` in `conf/config.yaml`" in findings[0].message


def test_saved_hyperparameters_are_the_constructors_arguments(project_of):
    source = LOAD + (
        "import lightning as L\n"
        "class Net(L.LightningModule):\n"
        "    def __init__(self, width, classes=2):\n"
        "        super().__init__()\n"
        "        self.save_hyperparameters()\n"
        "        self.head = nn.Linear(self.hparams.width, self.hparams['classes'])\n"
        "    def forward(self, x):\n"
        "        return self.head(x)\n"
        "Net(**cfg['model'])(torch.ones(4, 13))\n"
    )
    [finding] = loud(project_of(source, {"c.yaml": WRONG.encode()}))
    assert finding.span.path.name == "c.yaml"


def test_a_click_option_names_the_config(project_of):
    body = "".join(
        f"    {line}\n" for line in ("cfg = yaml.safe_load(open(path))", *USE.splitlines())
    )
    head = "import click\n@click.command()\n@click.option('-p', '--path', default='c.yaml')\n"
    project = project_of(
        f"{IMPORTS}{head}def main(path):\n{body}main()\n", {"c.yaml": WRONG.encode()}
    )
    assert [finding.span.path.name for finding in loud(project)] == ["c.yaml"]
