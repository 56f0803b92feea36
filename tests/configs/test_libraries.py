"""Each program runs under the real library too, and what it passes to `show` must agree."""

import ast
import subprocess
import sys
import textwrap

import pytest

from torchpit.facts.configs import usual_constant
from torchpit.facts.sequences import List, Tuple
from torchpit.facts.values import NONE, Dict
from torchpit.interpreter.entries import interpret
from torchpit.models.kit import registry
from torchpit.source.snapshot import Snapshot

UNKNOWN = "unknown"
FILES = {
    "c.yaml": "lr: 1e-2\nname: net\nmodel: {width: 16, sizes: [1, 2], blocks: [{depth: 3}], bias: no}\n",
    "c.json": '{"lr": 1e-2, "model": {"width": 16, "drop": 0.5, "sizes": [1, 2]}}',
    "c.toml": "lr = 1e-2\n[model]\nwidth = 16\n",
    "sub/big.yml": "model: {width: 32, sizes: '(4, 5)'}\nlr: 1e-3\n",
    "settings.py": "width = 8\nmodel = dict(depth=width * 2)\n",
    "refs.yaml": """\
        size: 4
        need: ???
        name: net${size}_${data.kind}
        data: {kind: rgb, size: "${size}", same: "${.size}", up: "${..lr}"}
        all: ["${size}", {x: "${data.size}"}]
        second: ${all[1].x}
        alias: ${data}
        lr: 1e-2
        """,
    "conf/config.yaml": """\
        defaults:
          - base
          - model: small
          - model@teacher: large
          - optional local: mine
          - experiment: null
          - _self_
          - override hydra/job_logging: disabled
        size: 4
        hydra: {output_subdir: null, run: {dir: .}}
        """,
    "conf/base.yaml": "size: 1\nseed: 7\n",
    "conf/model/small.yaml": "defaults:\n  - head: plain\nwidth: ${size}\nlr: 1e-2\n",
    "conf/model/large.yaml": "defaults:\n  - small\n  - _self_\nwidth: 64\n",
    "conf/model/head/plain.yaml": "classes: 10\n",
    "conf/model/head/wide.yaml": "# a note\n# @package _global_\nclasses: 100\n",
    "conf/extra/log.yaml": "# @package trainer.log\nevery: 5\n",
    "conf/experiment/big.yaml": "\n# @package _global_\ndefaults:\n  - override /model: large\nseed: 9\n",
    "conf/other.yaml": "size: 2\nseed: 3\nhydra: {output_subdir: null, run: {dir: .}}\n",
    "parts.py": "class Part:\n    def __init__(self, *args, size=1, inner=None):\n        self.args, self.size, self.inner = args, size, inner\n",
    "conf/built.yaml": """\
        part: {_target_: parts.Part, _args_: [5], size: 2, inner: [{_target_: parts.Part, size: 3}]}
        later: {_target_: parts.Part, _partial_: true, size: 4}
        flat: {_target_: parts.Part, _recursive_: false, inner: {_target_: parts.Part, size: 6}}
        """,
}
LOAD = "import yaml\nraw = yaml.safe_load(open('c.yaml'))\n"
HYDRA = """
import hydra
from omegaconf import OmegaConf
@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(cfg):
    show(OmegaConf.to_container(cfg, resolve=True))
main()
"""
ARGPARSE = """
import argparse, pathlib, yaml
parser = argparse.ArgumentParser()
parser.add_argument("-c", "--config", type=pathlib.Path, default="c.yaml")
parser.add_argument("--depth", type=int, default=2)
parser.add_argument("--sizes", type=int, nargs="+", default=[1])
parser.add_argument("--fast", action="store_true")
parser.add_argument("name", nargs="?", default="run")
args = parser.parse_args()
show([yaml.safe_load(args.config.read_text())["model"]["width"], args.depth, args.sizes, args.fast, args.name])
"""
PROGRAMS = {
    "pyyaml": LOAD + "show([raw, raw.get('absent', 3), raw.get('name', 3)])",
    "paths": """
        import json, os.path as osp, sys, yaml
        from pathlib import Path
        here, name = Path(__file__).resolve().parent, "big"
        with (here / "sub" / f"{name}.yml").open() as stream:
            show(yaml.load(stream, Loader=yaml.FullLoader))
        with open(osp.join(osp.dirname(osp.abspath(__file__)), "c" + ".json")) as stream:
            show(json.loads(stream.read()))
        show(yaml.full_load(open(str(Path(sys.argv[0]).absolute().parents[0] / "c.yaml"))))
        """,
    "toml": """
        import sys
        if sys.version_info < (3, 11): sys.modules["tomllib"] = __import__("tomli")
        import tomllib
        show(tomllib.load(open("c.toml", "rb")))
        """,
    "flags": ARGPARSE,
    "given flags": (ARGPARSE, "mine -c sub/big.yml --depth=-5 --fast --sizes 3 4"),
    "namespaces": LOAD
    + textwrap.dedent("""
        import argparse, json, types
        def to_namespace(config):
            space = argparse.Namespace()
            for key, value in config.items():
                setattr(space, key, to_namespace(value) if isinstance(value, dict) else value)
            return space
        hooked = json.load(open("c.json"), object_hook=lambda d: types.SimpleNamespace(**d))
        first, second = argparse.Namespace(width=1), argparse.Namespace(width=1)
        first.__dict__.update(raw["model"])
        vars(second).update(raw["model"])
        show([to_namespace(raw).model.width, hooked.model.sizes, first.width, second.width])
        """),
    "own classes": """
        import copy, dataclasses, json
        raw = json.load(open("c.json"))
        class AttrDict(dict):
            def __init__(self, *args, **kwargs):
                super().__init__(*args, **kwargs)
                self.__dict__ = self
        class Dotted(dict):
            __getattr__ = dict.__getitem__
            __setattr__ = dict.__setitem__
        class Params:
            def __init__(self, **kwargs):
                for key, value in kwargs.items():
                    setattr(self, key, Params(**value) if type(value) == dict else value)
        @dataclasses.dataclass
        class Model:
            width: int
            drop: float
            sizes: list
            depth: int = 2
        dotted, model = Dotted(raw["model"]), Model(**raw["model"])
        dotted.width = 5
        show([AttrDict(copy.deepcopy(raw)).lr, dotted["width"], Params(**raw).model.drop, model.width, model.depth])
        """,
    "munch": LOAD
    + textwrap.dedent("""
        from munch import Munch, munchify
        def deep(d):
            if isinstance(d, dict):
                return Munch((k, deep(v)) for k, v in d.items())
            return [deep(v) for v in d] if isinstance(d, list) else d
        show([munchify(raw).model.blocks[0].depth, Munch(raw).model, deep(raw).model.blocks[0].depth, Munch.fromDict(raw).toDict()])
        """),
    "easydict": LOAD
    + textwrap.dedent("""
        from easydict import EasyDict
        cfg = EasyDict(raw)
        cfg.more = {"inner": {"size": 3}}
        cfg.update(name="other")
        cfg.model.width = 5
        show([cfg.model.blocks[0].depth, cfg.more.inner.size, cfg.name, cfg["model"]["width"], raw["model"]["width"]])
        """),
    "ml_collections": LOAD
    + textwrap.dedent("""
        import ml_collections
        cfg = ml_collections.ConfigDict(raw)
        cfg.data = data = ml_collections.ConfigDict()
        data.size = 32
        cfg.update({"model": {"width": 4}})
        show([cfg.lock().data.size, cfg.model.width, cfg.model.sizes, cfg.lr])
        """),
    "yacs": """
        from yacs.config import CfgNode as CN
        _C = CN()
        _C.lr = 0.1
        _C.model = CN({"width": 1, "depth": 2, "heads": 3, "sizes": [0]})
        cfg = _C.clone()
        cfg.merge_from_file("sub/big.yml")
        cfg.merge_from_list(["model.depth", "6"])
        cfg.freeze()
        show([cfg.lr, cfg.model.width, cfg.model.depth, cfg.model.heads, cfg.model.sizes, _C.model.width])
        """,
    "pydantic": LOAD
    + textwrap.dedent("""
        from typing import Optional
        from pydantic import BaseModel, Field
        class Model(BaseModel):
            width: int
            sizes: tuple[int, ...]
            depth: int = Field(default=2, gt=0)
        class Settings(BaseModel):
            name: Optional[str] = None
            model: Model
        show([Settings(**raw).model.model_dump(), Settings.model_validate(raw).name])
        """),
    "python files": """
        import importlib.util, runpy
        spec = importlib.util.spec_from_file_location("settings", "settings.py")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        width = 1
        exec(open("settings.py").read())
        show([runpy.run_path("settings.py")["model"], module.width, width])
        """,
    "omegaconf": (
        """
        import copy
        from omegaconf import OmegaConf
        base = OmegaConf.load("refs.yaml")
        cfg = OmegaConf.merge(base, {"need": 1, "lr": "???"}, OmegaConf.from_cli())
        show(OmegaConf.to_container(cfg, resolve=True))
        twin = copy.deepcopy(cfg)
        twin.size = 9
        twin.data.kind = "gray"
        OmegaConf.update(twin, "data.same", 2)
        show([twin.alias.size, twin.name, twin.data.same, cfg.data.same, base.second, OmegaConf.merge(cfg.data, {"a": 1}).up])
        """,
        "size=6 data.new=[1e-3,b]",
    ),
    "hydra": HYDRA,
    "hydra overrides": (HYDRA, "model/head=wide +extra=log size=8 teacher.lr=3e-4 +new.key=[1,2]"),
    "hydra experiment": (HYDRA, "experiment=big model@teacher=small"),
    "hydra other config": (HYDRA, "--config-name other"),
    "hydra store": """
        from dataclasses import dataclass, field
        from typing import Any
        import hydra
        from hydra.core.config_store import ConfigStore
        from omegaconf import MISSING, OmegaConf
        @dataclass
        class Net:
            width: int = 3
        @dataclass
        class Top:
            defaults: list = field(default_factory=lambda: ["_self_", {"net": "plain"}])
            net: Any = MISSING
            size: int = "${net.width}"
        store = ConfigStore.instance()
        store.store(name="top", node=Top)
        store.store(group="net", name="plain", node=Net(width=5))
        with hydra.initialize(version_base=None):
            show(OmegaConf.to_container(hydra.compose("top", ["net.width=6"]), resolve=True))
        """,
    "instantiate": """
        from hydra.utils import instantiate
        from omegaconf import OmegaConf
        cfg = OmegaConf.load("conf/built.yaml")
        part = instantiate(cfg.part, size=7)
        show([part.args, part.size, part.inner[0].size, instantiate(cfg.later)(8).size, instantiate(cfg.flat).inner.size])
        """,
}


def as_python(value):
    if isinstance(value, Dict):
        return {key.value: as_python(entry) for key, entry in value.entries().items()}
    if isinstance(value, List | Tuple):
        return (list if isinstance(value, List) else tuple)(map(as_python, value.items))
    if isinstance(getattr(value, "default", None), List):
        return as_python(value.default)
    constant = usual_constant(value)
    return UNKNOWN if constant is None else constant.value


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_description_agrees_with_the_library(name, project_of, monkeypatch):
    source, line = PROGRAMS[name] if isinstance(PROGRAMS[name], tuple) else (PROGRAMS[name], "")
    source, arguments = textwrap.dedent(source), tuple(line.split())
    project = project_of("show = lambda value: print(repr(value))\n" + source, FILES)
    command = [sys.executable, "main.py", *arguments]
    done = subprocess.run(command, cwd=project.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    def show(call):
        shown.extend([] if call.world.entry.function else [as_python(call.args[0])])
        return NONE

    shown = []
    monkeypatch.setitem(registry._names, "probe.show", registry.native("show", show))
    snapshot = Snapshot([project.folder], {project.script: "from probe import show\n" + source})
    interpret(snapshot, snapshot.read(project.script), lambda: False, arguments=arguments)
    assert shown == list(map(ast.literal_eval, done.stdout.splitlines()))
    assert shown
