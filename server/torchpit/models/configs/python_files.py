"""Python files that a program runs by their path, to take its settings from them."""

from __future__ import annotations

from torchpit.engine.config_files import ConfigFiles
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.configs import Config
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Deferred, Instance, ModuleScope
from torchpit.facts.values import NONE, Const, Unknown
from torchpit.models.configs.containers import converted
from torchpit.models.configs.paths import usual_text
from torchpit.models.kit.classes import DICT
from torchpit.models.kit.registry import function, getter, method

_SPEC = Class("ModuleSpec", has_unknown_base=True)
_PATH = "<path>"


def _module_at(call: LiveCall, given: Value) -> ModuleScope | None:
    """A copy, in which the constants are settings."""
    name = usual_text(call.world, given) or ""
    path = call.machine.ask_configs(ConfigFiles.find, name) if name.endswith(".py") else None
    module = call.machine.module_at(path) if path else None
    if module is None or path is None:
        return None
    copy = ModuleScope(module.name, None)
    copy.star_imports = module.star_imports
    for key, value in call.world.globals_of(module).items():
        copy.slots[key] = converted(call, value, None, key, written_in=path)
    return copy


@function("runpy.run_path")
def _run_path(call: LiveCall) -> Value:
    module = _module_at(call, call.args[0]) if len(call.args) == 1 and not call.kwargs else None
    if module is None:
        return Unknown("the variables of a file")
    follow = call.world.closures.follow_import
    entries = {
        Const(key): follow(value) if isinstance(value, Deferred) else value
        for key, value in module.slots.items()
    }
    return Config(DICT, entries, is_open=bool(module.star_imports))


@function("importlib.util.spec_from_file_location")
def _spec(call: LiveCall) -> Value:
    spec = Instance(_SPEC, call.record)
    spec.slots[_PATH] = call.argument(1, "location")
    return spec


@function("importlib.util.module_from_spec")
def _module(call: LiveCall) -> Value:
    """It runs here already, as no program uses it before `exec_module`."""
    spec = call.world.resolve(call.argument(0))
    path = spec.get(_PATH) if isinstance(spec, Instance) else ABSENT
    return _module_at(call, path) or Unknown("a module")


getter(_SPEC, "loader")(lambda call: call.args[0])
method(_SPEC, "exec_module")(lambda _: NONE)
