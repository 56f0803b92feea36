"""Dicts whose keys are attributes too: Munch, EasyDict, ml_collections and yacs."""

from __future__ import annotations

from pathlib import Path

from torchpit.engine.config_files import ConfigFiles
from torchpit.engine.escapes import doubt_configs
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.configs import Config, doubted, usual_constant
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class
from torchpit.facts.sequences import List, Tuple, exact
from torchpit.facts.values import NONE, TRUE, Const, Dict, Integer, Unknown, setting
from torchpit.models.configs.loading import as_literal, contents, file_given_to, from_argument
from torchpit.models.configs.paths import usual_text
from torchpit.models.kit.classes import ATTRIBUTE_DICT, DICT, class_of
from torchpit.models.kit.registry import function, library_class, lookup, method
from torchpit.models.kit.unseen import call_unseen
from torchpit.models.python.dicts import store

_DEEPEST_NESTING = 20

MUNCH = library_class("munch.Munch", ATTRIBUTE_DICT)
_CONVERTING = Class(
    "Config", (ATTRIBUTE_DICT,)
)  # it makes each dict that it is given one of its own
library_class("easydict.EasyDict", _CONVERTING)
CONFIG_DICT = library_class(
    "ml_collections.ConfigDict ml_collections.config_dict.ConfigDict", _CONVERTING
)
CFG_NODE = library_class("yacs.config.CfgNode", _CONVERTING)


def converted(
    call: LiveCall, whole: Value, cls: Class | None, key: str = "", written_in: Path | None = None
) -> Value:
    """A deep copy in which each dict has that class, or else keeps its own."""
    has_settings = written_in is not None or (cls is not None and _CONVERTING in cls.mro)

    def copy(value: Value, key: str, depth: int) -> Value:
        call.world.spend(1)
        value = call.world.resolve(value)
        if isinstance(value, Const) and has_settings:
            return as_setting(call, key, value, written_in)
        if isinstance(value, Dict | List | Tuple) and depth > _DEEPEST_NESTING:
            return Unknown("a config that holds itself")
        if isinstance(value, Dict) and value.factory is None:
            entries = {
                name: copy(entry, str(getattr(name, "value", "")), depth + 1)
                for name, entry in value.entries().items()
            }
            return Config(cls or class_of(value) or DICT, entries, is_open=value.is_open)
        if isinstance(value, List | Tuple) and (items := exact(value.items)) is not None:
            parts = (copy(item, f"{key}[{i}]", depth + 1) for i, item in enumerate(items))
            return List(parts) if isinstance(value, List) else Tuple(parts, value.fields)
        return value

    return copy(whole, key, 0)


def as_setting(call: LiveCall, key: str, value: Const, written_in: Path | None = None) -> Value:
    """For a config that is written in Python."""
    if value.value is not None and not isinstance(value.value, str | float | int):
        return value
    call.world.has_configs = True
    path = value.origin.site.file.path if value.origin else written_in or call.site.file.path
    ask = call.machine.ask_configs
    found = setting(f"{key}=", value, source=ask(ConfigFiles.source_of, path))
    # A script merges its own values into a shared config before it calls the module.
    return doubted(found) if ask(ConfigFiles.is_shared, path) else found


def _first(call: LiveCall) -> Value:
    return (*call.args, *call.kwargs.values(), NONE)[0]


function("munch.munchify")(lambda call: converted(call, _first(call), MUNCH))
MUNCH.slots["fromDict"] = lookup("munch.munchify")
method(MUNCH, "toDict")(lambda call: converted(call, call.args[0], DICT))
method(CONFIG_DICT, "to_dict")(lambda call: converted(call, call.args[0], DICT))
function("munch.unmunchify")(lambda call: converted(call, _first(call), DICT))
function("ml_collections.config_dict.create")(lambda call: call.run(CONFIG_DICT, **call.kwargs))
method(CONFIG_DICT, "lock unlock")(lambda call: call.args[0])
method(CFG_NODE, "freeze defrost set_new_allowed")(lambda _: NONE)
method(CFG_NODE, "dump")(lambda _: Unknown("text", str))
method(CONFIG_DICT, "to_yaml to_json")(lambda _: Unknown("text", str))


@method(_CONVERTING, "__setitem__ __setattr__", needs=3)
def _set(call: LiveCall) -> Value:
    owner, key, value = call.args[0], *map(call.world.resolve, call.args[1:3])
    if isinstance(owner, Config):
        is_shared = isinstance(value, Config) and value.cls is not DICT
        name = str(key.value) if isinstance(key, Const) else ""
        store(call, owner, key, value if is_shared else converted(call, value, owner.cls, name))
    return NONE


def _given_entries(call: LiveCall, *options: str) -> Dict:
    """What `dict` makes of the arguments after the receiver, without the library's options."""
    inner = call.forwarded(*(value for value in call.args[1:2] if value != NONE))
    inner.kwargs = {name: value for name, value in call.kwargs.items() if name not in options}
    given = call.machine.invoke(DICT, inner)
    return given if isinstance(given, Dict) else Dict(is_open=True)


@method(_CONVERTING, "__init__ update")
def _update(call: LiveCall) -> Value:
    owner = call.args[0]
    if not isinstance(owner, Config):
        return NONE
    given = _given_entries(call, "new_allowed", "type_safe", "convert_dict")
    if CONFIG_DICT in owner.cls.mro:
        _merge(call, owner, converted(call, given, owner.cls))
        return NONE
    if given.is_open:
        store(call, owner, Unknown("a key"), Unknown("an entry"))
    for key, value in given.entries().items():
        _set(call.forwarded(owner, key if isinstance(key, Const) else Tuple(key), value))
    return NONE


@method(CFG_NODE, "clone")
def _clone(call: LiveCall) -> Value:
    owner = call.args[0]
    return converted(call, owner, owner.cls) if isinstance(owner, Config) else Unknown("a config")


def _forget(call: LiveCall, config: Config) -> None:
    """A file out of sight sets any key. yacs lets it change no type."""
    for key, old in config.entries().items():
        if isinstance(old, Config):
            _forget(call, old)
        else:
            kind = int if isinstance(old, Integer) else getattr(old, "python_type", None)
            new = Unknown("a config's value", kind)
            new.size_name = str(getattr(key, "value", "")) or None
            call.world.heap.write(config, key, new)
    call.world.heap.write(config, Dict.IS_OPEN, TRUE)


def _merge(call: LiveCall, into: Value, other: Value) -> Value:
    call.world.spend(1)
    if not isinstance(into, Config):
        return NONE
    if not isinstance(other, Dict):
        _forget(call, into)
        return NONE
    if other.is_open:
        store(call, into, Unknown("a key"), Unknown("an entry"))
    for key, new in other.entries().items():
        old = call.world.resolve(into.slots.get(key, ABSENT))
        if isinstance(old, Config) and isinstance(new, Dict):
            _merge(call, old, new)
        elif CFG_NODE in into.cls.mro and {type(old), type(new)} == {List, Tuple}:
            assert isinstance(old, List | Tuple) and isinstance(new, List | Tuple)
            call.world.heap.write(into, key, type(old)(new.items))
        else:
            call.world.heap.write(into, key, new)
    return NONE


@method(CFG_NODE, "merge_from_other_cfg", needs=2)
def _merge_other(call: LiveCall) -> Value:
    return _merge(call, call.args[0], converted(call, call.args[1], CFG_NODE))


@method(CFG_NODE, "merge_from_file")
def _merge_file(call: LiveCall) -> Value:
    path = call.argument(1, "cfg_filename")
    file = call.machine.configs.open(usual_text(call.world, path) or "")
    return _merge(call, call.args[0], contents(call, file, as_literal, CFG_NODE) if file else NONE)


@method(CFG_NODE, "merge_from_list")
def _merge_list(call: LiveCall) -> Value:
    """Keys and values in turn, as a rule the rest of the command line."""
    given = call.world.resolve(call.argument(1, "cfg_list"))
    given = given.default if isinstance(given, Unknown) and given.default else given
    items = () if given == NONE else exact(given.items) if isinstance(given, List | Tuple) else None
    words = [usual_constant(call.world.resolve(item)) for item in items or ()]
    if items is None or not all(words):
        doubt_configs(call.world, call.args[:1])
        return NONE
    texts = [str(word.value) for word in words if word]
    for key, text in zip(texts[::2], texts[1::2], strict=False):
        value = from_argument(call, key, text, as_literal, CFG_NODE)
        for name in reversed(key.split(".")):
            value = Config(CFG_NODE, {Const(name): value})
        _merge(call, call.args[0], value)
    return NONE


@function("yacs.config.load_cfg")
def _load(call: LiveCall) -> Value:
    file = file_given_to(call, ".yaml", ".yml")
    return contents(call, file, cls=CFG_NODE) if file else call_unseen(call, "load_cfg")


CFG_NODE.slots["load_cfg"] = lookup("yacs.config.load_cfg")
