"""OmegaConf: loading, merging and interpolation. No resolver is run, so what one gives is unknown.

A key holds its resolved value, so that all that reads dicts reads these too. If that came of an
interpolation, a second slot keeps the text, and each change to the config resolves it anew.
"""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator, Sequence

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.configs import Config, config_key_of, doubted, usual_constant
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.sequences import List, Tuple, exact
from torchpit.facts.values import FALSE, NONE, TRUE, Const, Dict, Either, Unknown
from torchpit.models.configs.containers import as_setting, converted
from torchpit.models.configs.loading import (
    EXPONENT_FORM,
    config_value,
    contents,
    file_given_to,
    from_argument,
    with_exponents,
)
from torchpit.models.configs.paths import usual_text
from torchpit.models.kit.classes import ATTRIBUTE_DICT, DICT
from torchpit.models.kit.conversions import as_elements
from torchpit.models.kit.registry import define, function, library_class, lookup, method
from torchpit.models.kit.roles import member
from torchpit.models.kit.unseen import call_unseen
from torchpit.models.python.dicts import store

DICT_CONFIG = library_class("omegaconf.DictConfig omegaconf.dictconfig.DictConfig", ATTRIBUTE_DICT)
MISSING = "???"
define("omegaconf.MISSING", Const(MISSING))

_REFERENCE = re.compile(r"\$\{\s*(\.*)([\w-]+(?:\.[\w-]+|\[[\w-]+\])*)\s*\}")
_DEEPEST_NESTING = 20
_LONGEST_TEXT = 1000


def text_of(value: Value) -> str | None:
    constant = None if isinstance(value, Either) else usual_constant(value)
    return constant.value if constant and isinstance(constant.value, str) else None


def _text_slot(key: Hashable) -> str:
    return f"<unresolved {key!r}>"


def _unresolved(config: Dict) -> dict[Hashable, Value]:
    texts = (
        (key, config.slots.get(_text_slot(key), ABSENT), v) for key, v in config.entries().items()
    )
    # A key that was assigned on some paths only keeps what it had then.
    return {
        key: value if text is ABSENT else doubted(value) if isinstance(text, Either) else text
        for key, text, value in texts
    }


def _put(call: LiveCall, config: Config, key: Hashable, value: Value) -> None:
    call.world.heap.write(config, key, value)
    if config.slots.get(_text_slot(key), ABSENT) is not ABSENT:
        call.world.heap.write(config, _text_slot(key), ABSENT)


def as_node(call: LiveCall, value: Value, key: str = "", depth: int = 0) -> Value:
    """OmegaConf's own copy of a value, not yet resolved. A dataclass gives its fields."""
    call.world.spend(1)
    value = call.world.resolve(value)
    if depth > _DEEPEST_NESTING:
        return Unknown("a config that holds itself")
    if isinstance(value, Class) and value.site and any(base.annotated for base in value.mro):
        value = call.run(value)
    if isinstance(value, Instance) and any(base.annotated for base in value.cls.mro):
        value = Dict({Const(name): v for name, v in value.attributes()}, is_open=value.is_open)
    if isinstance(value, Dict):
        entries = {
            name: as_node(call, entry, str(getattr(name, "value", "")), depth + 1)
            for name, entry in _unresolved(value).items()
        }
        return Config(DICT_CONFIG, entries, is_open=value.is_open)
    if isinstance(value, List | Tuple) and (items := exact(value.items)) is not None:
        return List(as_node(call, v, f"{key}[{i}]", depth + 1) for i, v in enumerate(items))
    return as_setting(call, key, value) if isinstance(value, Const) else value


class _Resolver:
    def __init__(self, call: LiveCall) -> None:
        self._call = call
        self._nodes: dict[Config, dict[Hashable, Value]] = {}
        self._done: dict[tuple[Config, Hashable], Value] = {}
        self._pending: list[tuple[Config, Hashable]] = []

    def refresh(self, top: Config) -> None:
        self._adopt(top, top.parent)
        write = self._call.world.heap.write
        for config, entries in list(self._nodes.items()):
            for key, text in entries.items():
                if (value := self._entry(config, key)) is not text:
                    write(config, _text_slot(key), text)
                if value is not config.slots[key]:
                    write(config, key, value)

    def _adopt(self, value: Value, parent: Config | None) -> None:
        if isinstance(value, Config) and value not in self._nodes:
            value.parent, self._nodes[value] = parent, _unresolved(value)
            for entry in self._nodes[value].values():
                self._adopt(entry, value)
        elif isinstance(value, List):
            for item in exact(value.items) or ():
                self._adopt(item, _level_below(parent))

    def _entry(self, config: Config, key: Hashable) -> Value:
        place = config, key
        if config not in self._nodes:  # outside the part that was copied
            found: Value = config.slots.get(key, ABSENT)
            return found
        if place not in self._done:
            text = self._nodes[config].get(key, ABSENT)
            if place in self._pending or len(self._pending) > _DEEPEST_NESTING:
                return self._refers_to_itself(text)
            self._pending.append(place)
            self._done[place] = self._value(text, config)
            self._pending.pop()
        return self._done[place]

    def _refers_to_itself(self, text: Value) -> Value:
        if (key := config_key_of(text)) and key.site:
            problem = key.site.line, f"`{key.words}` refers to itself"
            self._call.machine.configs.problems.setdefault(key.site.file.path, problem)
        return Unknown("an interpolation that refers to itself")

    def _value(self, value: Value, config: Config) -> Value:
        if isinstance(value, List) and (items := exact(value.items)):
            new = [self._value(item, _level_below(config)) for item in items]
            return value if all(a is b for a, b in zip(items, new, strict=True)) else List(new)
        text = text_of(value)
        if not isinstance(value, Unknown) or not text or ("${" not in text and text != MISSING):
            return value
        unknown = member(value, "<resolved>")
        if whole := _REFERENCE.fullmatch(text):
            found = self._referent(whole, config)
            if any(found is one for one in _lineage(config)):
                return self._refers_to_itself(value)
            return unknown if found is ABSENT else found
        parts = {r[0]: usual_constant(self._referent(r, config)) for r in _REFERENCE.finditer(text)}
        if not parts or not all(parts.values()) or "\\" in text:
            return unknown
        filled = _REFERENCE.sub(lambda one: str(getattr(parts[one[0]], "value", "")), text)
        key = config_key_of(value)
        if "${" in filled or len(filled) > _LONGEST_TEXT or key is None:
            return unknown
        return config_value(self._call, key.words.partition(":")[0], Const(filled), key.source)

    def _referent(self, reference: re.Match[str], config: Config) -> Value:
        lineage, dots = list(_lineage(config)), len(reference[1])
        found: Value = lineage[dots - 1] if dots <= len(lineage) else ABSENT
        for name in re.findall(r"[\w-]+", reference[2]):
            items = exact(found.items) if isinstance(found, List) else None
            if isinstance(found, Config):
                found = self._call.world.resolve(self._entry(found, Const(name)))
            else:
                is_index = name.isascii() and name.isdigit() and len(name) < 4
                found = (
                    items[int(name)] if items and is_index and int(name) < len(items) else ABSENT
                )
        return found


def _level_below(parent: Config | None) -> Config:
    """What stands for a list among the levels that `${..name}` counts."""
    level = Config(DICT_CONFIG)
    level.parent = parent
    return level


def _lineage(config: Config | None) -> Iterator[Config]:
    while config is not None:
        yield config
        config = config.parent


def resolved(call: LiveCall, value: Value) -> Value:
    """After any change. A copy of a part keeps its parent, which does not hold it."""
    for config in reversed(list(_lineage(value))) if isinstance(value, Config) else ():
        if config.parent is None or config not in config.parent.slots.values():
            _Resolver(call).refresh(config)
    return value


def merge_into(call: LiveCall, into: Config, other: Config) -> None:
    """`other` is a copy, whose parts `into` takes over."""
    if other.is_open:
        store(call, into, Unknown("a key"), Unknown("an entry"))
    before = _unresolved(into)
    for key, new in _unresolved(other).items():
        old = call.world.resolve(before.get(key, ABSENT))
        text, was = text_of(new), usual_constant(old)
        if isinstance(old, Config) and isinstance(new, Config):
            merge_into(call, old, new)
        elif text and EXPONENT_FORM.fullmatch(text) and was and type(was.value) is float:
            _put(call, into, key, Unknown("text, which a dataclass's field converts"))
        elif text != MISSING or old is ABSENT:
            if isinstance(new, Config) and old is not ABSENT and was not in (NONE, Const(MISSING)):
                new.slots[Dict.IS_OPEN] = TRUE
            _put(call, into, key, new)


def nested(path: str, value: Value) -> Value:
    for name in reversed(path.split(".")) if path else ():
        value = Config(DICT_CONFIG, {Const(name): value})
    return value


def from_dotlist(call: LiveCall, words: Sequence[str | None]) -> Config:
    """A word that is not understood may set any key."""
    config = Config(DICT_CONFIG)
    for word in words:
        key, _, text = (word or "").partition("=")
        part: Value = Config(DICT_CONFIG, is_open=True)
        if re.fullmatch(r"[^\W\d][\w-]*(\.[^\W\d][\w-]*)*", key):
            part = nested(key, from_argument(call, key, text, with_exponents, DICT_CONFIG))
        assert isinstance(part, Config)
        merge_into(call, config, part)
    return config


def _static(name: str) -> str:
    return " ".join(f"omegaconf.OmegaConf.{one}" for one in name.split())


def _first(call: LiveCall) -> Value:
    return call.world.resolve((*call.args, *call.kwargs.values(), Dict())[0])


def _as_config(call: LiveCall, value: Value) -> Value:
    node = as_node(call, value)
    return node if isinstance(node, Config) else Unknown("a config")


@function(_static("load"))
def _load(call: LiveCall) -> Value:
    path = usual_text(call.world, _first(call))
    file = call.machine.configs.open(path) if path else file_given_to(call, ".yaml", ".yml")
    if file is None or file.path.suffix == ".toml":
        return Unknown("a config")
    return resolved(call, _as_config(call, contents(call, file, with_exponents)))


function(_static("create structured"))(lambda call: resolved(call, _as_config(call, _first(call))))


@function(_static("merge unsafe_merge"))
def _merge(call: LiveCall) -> Value:
    def merged(so_far: Sequence[Value], rest: Sequence[Value]) -> Value:
        if rest:
            return call.world.each_alternative(rest[0], lambda v: merged([*so_far, v], rest[1:]))
        result: Value = Unknown("a config")
        for index, part in enumerate(so_far):
            node = _as_config(call, part)
            if isinstance(result, Config) and isinstance(node, Config):
                merge_into(call, result, node)
                continue
            result = node
            if isinstance(node, Config) and index:  # it lies over what is not known
                open_up(node)
            elif isinstance(node, Config) and isinstance(part, Config):
                node.parent = part.parent
        return resolved(call, result)

    return Unknown("a config") if call.has_unknown_args else merged([], call.args)


def open_up(new: Config) -> None:
    new.slots[Dict.IS_OPEN] = TRUE
    for entry in new.entries().values():
        if isinstance(entry, Config):
            open_up(entry)


@function(_static("from_cli from_dotlist"))
def _from_arguments(call: LiveCall) -> Value:
    words: Sequence[str | None] = call.machine.configs.arguments
    if call.args or call.kwargs:
        given = _first(call)
        given = given.default if isinstance(given, Unknown) and given.default else given
        items = as_elements(call.world, given)
        words = [None] if items is None else list(map(text_of, items))
    return resolved(call, from_dotlist(call, words))


@function(_static("to_container"))
def _to_container(call: LiveCall) -> Value:
    is_resolved = call.kwargs.get("resolve", FALSE) == TRUE
    return converted(call, _first(call) if is_resolved else as_node(call, _first(call)), DICT)


@function(_static("resolve"))
def _resolve(call: LiveCall) -> Value:
    pending = [_first(call)]
    for config in pending:
        for key, value in config.entries().items() if isinstance(config, Config) else ():
            assert isinstance(config, Config)
            _put(call, config, key, value)
            pending += [value] if isinstance(value, Config) and value not in pending else []
    return NONE


@function(_static("update"))
def _update_key(call: LiveCall) -> Value:
    config, path = _first(call), text_of(call.args[1]) if len(call.args) == 3 else None
    if isinstance(config, Config) and path and "[" not in path and "merge" not in call.kwargs:
        part = nested(path, as_node(call, call.args[2], path))
        assert isinstance(part, Config)
        merge_into(call, config, part)
        resolved(call, config)
    else:
        call_unseen(call, "update")
    return NONE


function(_static("to_yaml"))(lambda _: Unknown("text", str))
function(_static("save set_struct set_readonly register_new_resolver"))(lambda _: NONE)
function(_static("select missing_keys is_missing is_config is_dict is_list get_type to_object"))(
    lambda _: Unknown("what OmegaConf tells of a config")
)
function("omegaconf.open_dict omegaconf.read_write")(
    lambda call: call.run(lookup("contextlib.nullcontext"))
)


@method(DICT_CONFIG, "__setitem__ __setattr__", needs=3)
def _set(call: LiveCall) -> Value:
    config, key = call.args[0], call.world.single(call.args[1])
    if isinstance(config, Config) and isinstance(key, Const):
        _put(call, config, key, as_node(call, call.args[2], str(key.value)))
    elif isinstance(config, Config):
        store(call, config, key, call.args[2])
    resolved(call, config)
    return NONE


@method(DICT_CONFIG, "__init__ update")
def _update(call: LiveCall) -> Value:
    given = call.machine.invoke(DICT, call.forwarded(*call.args[1:2]))
    if isinstance(given, Dict):
        for key, value in given.entries().items():
            _set(call.forwarded(call.args[0], key if isinstance(key, Const) else Tuple(key), value))
    if not isinstance(given, Dict) or given.is_open:
        _set(call.forwarded(call.args[0], Unknown("a key"), Unknown("an entry")))
    return NONE


@method(DICT_CONFIG, "__deepcopy__ copy")
def _copy(call: LiveCall) -> Value:
    return _merge(call.with_args(call.args[0]))
