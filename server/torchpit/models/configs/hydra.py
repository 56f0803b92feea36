"""Hydra: `@hydra.main`, the composition of a defaults list, and `instantiate`."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Sequence

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.configs import Config, usual_constant
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.sequences import List, exact
from torchpit.facts.values import FALSE, NONE, TRUE, Const, Dict, Unknown
from torchpit.models.configs.loading import contents, with_exponents
from torchpit.models.configs.omegaconf import (
    DICT_CONFIG,
    MISSING,
    as_node,
    from_dotlist,
    merge_into,
    nested,
    open_up,
    resolved,
    text_of,
)
from torchpit.models.configs.paths import usual_text
from torchpit.models.kit.by_name import look_up
from torchpit.models.kit.conversions import as_elements
from torchpit.models.kit.registry import function, library_class, lookup, method, native
from torchpit.models.kit.unseen import call_unseen

_HEADER = re.compile(r"\s*#\s*@package[ \t]+(\S+)")  # no other comment may come before it
_MOST_CONFIGS = 100
_FOLDER = "hydra folder"
_FLAGS = {"-cn": "--config-name", "-cp": "--config-path"}
_NOT_KNOWN = ("", Unknown("a config"))  # it may have any package, and so set any key

_Part = tuple[str, Value]  # a package, and what is merged there


def _package(parent: str, own: str) -> str:
    whole = ".".join(filter(None, (parent, own)))
    return whole.rpartition("_global_")[2].lstrip(".")


class _Composition:
    def __init__(self, call: LiveCall, folder: str | None, overrides: Sequence[str]) -> None:
        self._call, self._configs, self._folder = call, call.machine.configs, folder
        self._choices: dict[str, Value] = {}  # by group, with its package if that is not the usual
        self._appended: list[Value] = []
        self._values: list[str | None] = []
        self._count = 0
        for word in overrides:
            self._take(word)

    def _take(self, override: str) -> None:
        key, _, text = override.lstrip("+~").partition("=")
        group = key.partition("@")[0]
        is_group = any(name.startswith(f"hydra {group}/") for name in self._configs.registered)
        if re.match(r"hydra[./]", key):
            return
        if not is_group and not (
            self._folder and self._configs.has_folder(f"{self._folder}/{group}")
        ):
            is_sweep = "," in text and text[0] not in "[{'\""
            self._values.append(None if is_sweep or override[0] == "~" else f"{key}={text}")
        elif override[0] == "+":
            self._appended.append(Dict({Const(key): Const(text)}))
        else:
            self._choices[key] = NONE if override[0] == "~" or text == "null" else Const(text)

    def compose(self, name: str) -> Value:
        config = Config(DICT_CONFIG)
        is_partial = False
        top = posixpath.dirname(name).replace("/", ".")
        for package, part in reversed(list(self._expand(name, "", None, top, is_primary=True))):
            node = nested(package, part)
            if isinstance(node, Config):
                merge_into(self._call, config, node)
            else:
                config, is_partial = Config(DICT_CONFIG), True
        merge_into(self._call, config, from_dotlist(self._call, self._values))
        config.slots.pop(Const("hydra"), None)
        if is_partial:
            open_up(config)
        return resolved(self._call, config) if config.entries() else Unknown("a config")

    def _load(self, path: str) -> tuple[Value, str | None]:
        """With the package that its header names. ABSENT if there is no such config."""
        path = re.sub(r"\.yaml$", "", path)
        stored = self._configs.registered.get(f"hydra {path}")
        schema = as_node(self._call, stored) if stored else ABSENT
        name = f"{self._folder}/{path}.yaml"
        if self._folder is None or not self._configs.find(name):
            return schema, text_of(self._configs.registered.get(f"hydra package {path}", NONE))
        if (file := self._configs.open(name)) is None:
            return Unknown("a config"), None
        found = contents(self._call, file, with_exponents, DICT_CONFIG)
        found = Config(DICT_CONFIG) if usual_constant(found) == NONE else found
        if isinstance(schema, Config) and isinstance(found, Config):
            merge_into(self._call, schema, found)
            found = schema
        header = _HEADER.match(file.text.lstrip("\ufeff"))
        return found, header[1] if header else None

    def _expand(
        self,
        path: str,
        parent: str,
        package: str | None,
        default: str = "",
        *,
        is_primary: bool = False,
        is_optional: bool = False,
    ) -> Iterator[_Part]:
        """Last first, as that is the order in which an `override` gets its say."""
        self._count += 1
        if self._count > _MOST_CONFIGS:
            if file := self._configs.find(f"{self._folder}/{path}.yaml"):
                self._configs.problems.setdefault(file, (1, "its defaults list refers to itself"))
            yield _NOT_KNOWN
            return
        config, header = self._load(path)
        if not isinstance(config, Config):
            yield from () if config is ABSENT and is_optional else [_NOT_KNOWN]
            return
        if package is None and header not in (None, "_group_"):
            group, name = posixpath.split(path)
            package = f"_global_.{header}".replace("_group_", group.replace("/", "."))
            package = package.replace("_name_", name)
        own = _package(parent, default if package is None else package)
        listed = as_elements(self._call.world, config.slots.pop(Const("defaults"), List()))
        entries = list(listed or ())
        if "_self_" not in map(text_of, entries):
            entries.append(Const("_self_"))
        entries += self._appended if is_primary else ()
        defaults = [_Default(entry, posixpath.dirname(path), own) for entry in entries]
        for one in defaults:
            if "override" in one.keywords:
                self._choices.setdefault(one.key, one.choice)
        yield from [_NOT_KNOWN] if listed is None else ()
        for one in reversed(defaults):
            if text_of(one.choice) == "_self_":
                yield own, config
            elif "override" not in one.keywords and not f"{one.group}/".startswith("hydra/"):
                yield from self._expand_default(one, own)

    def _expand_default(self, one: _Default, parent: str) -> Iterator[_Part]:
        choice = self._choices.get(one.key, one.choice) if one.is_group else one.choice
        names = exact(choice.items) or () if isinstance(choice, List) else (choice,)
        for name in reversed(names):
            text = text_of(name)
            if text and text != MISSING and "${" not in text:
                path, is_optional = posixpath.join(one.group, text), "optional" in one.keywords
                yield from self._expand(
                    path, parent, one.package, one.default_package, is_optional=is_optional
                )
            elif usual_constant(name) != NONE:
                yield _NOT_KNOWN


class _Default:
    """An entry of a defaults list: `optional group@package: name`, or `group/name@package`."""

    def __init__(self, entry: Value, folder: str, parent: str) -> None:
        self.is_group = isinstance(entry, Dict) and len(entry.entries()) == 1
        self.keywords: list[str] = []
        if isinstance(entry, Dict) and self.is_group:
            [(key, self.choice)] = entry.entries().items()
            *self.keywords, target = str(key.value).split() or [""]
            group, at, package = target.partition("@")
        else:
            target, at, package = (text_of(entry) or MISSING).partition("@")
            group, name = posixpath.split(target)
            self.choice = Const(name)
        self.package = package.replace("_here_", "") if at else None
        self.default_package = group.strip("/").replace("/", ".")
        self.group = posixpath.join(folder, group).strip("/")
        final = _package(parent, self.default_package if self.package is None else self.package)
        is_usual = final == self.group.replace("/", ".")
        self.key = self.group if is_usual else f"{self.group}@{final or '_global_'}"


def _given(call: LiveCall, *names: str) -> dict[str, Value]:
    return dict(zip(names, call.args, strict=False)) | call.kwargs


def _folder(call: LiveCall, path: Value) -> str | None:
    """It starts at the file that names it."""
    text = usual_text(call.world, path)
    return None if text is None else os.path.join(call.site.file.path.parent, text)


@function("hydra.main")
def _main(call: LiveCall) -> Value:
    given = _given(call, "config_path", "config_name", "version_base")
    overrides: list[str] = []
    words = iter(call.machine.configs.arguments)
    for word in words:
        flag, equals, text = word.partition("=")
        if (flag := _FLAGS.get(flag, flag)) in _FLAGS.values():
            given[flag[2:].replace("-", "_")] = Const(text if equals else next(words, ""))
        elif word not in ("-m", "--multirun"):
            overrides.append(word)
    # Without a `version_base`, Hydra keeps to its first default: the script's own folder.
    folder = _folder(
        call, given.get("config_path", NONE if "version_base" in given else Const("."))
    )
    name = usual_text(call.world, given.get("config_name", NONE))

    def decorate(decoration: LiveCall) -> Value:
        task = decoration.argument(0)

        def run(inner: LiveCall) -> Value:
            if inner.args or inner.kwargs:
                return inner.machine.invoke(task, inner)
            config = _Composition(inner, folder, overrides).compose(name) if name else None
            inner.run(task, config or Unknown("a config"))
            return NONE

        return call.world.closures.native("main", run, holds=(task,))

    return call.world.closures.native("main", decorate)


@function("hydra.initialize hydra.initialize_config_dir")
def _initialize(call: LiveCall) -> Value:
    given = _given(call, "config_path")
    folder = _folder(call, given.get("config_path", given.get("config_dir", NONE)))
    call.machine.configs.registered[_FOLDER] = Const(folder)
    return call.run(lookup("contextlib.nullcontext"))


@function("hydra.compose")
def _compose(call: LiveCall) -> Value:
    given = _given(call, "config_name", "overrides")
    name = usual_text(call.world, given.get("config_name", NONE))
    folder = text_of(call.machine.configs.registered.get(_FOLDER, NONE))
    listed = as_elements(call.world, given.get("overrides", List()))
    words = [usual_text(call.world, word) for word in listed or ()]
    if name is None or listed is None or not all(words):
        return Unknown("a config")
    return _Composition(call, folder, list(filter(None, words))).compose(name)


_STORE = library_class("hydra.core.config_store.ConfigStore")
_STORE.slots["instance"] = native("instance", lambda call: Instance(_STORE, call.record))


@method(_STORE, "store")
def _store(call: LiveCall) -> Value:
    given = _given(call, "self", "name", "node", "group", "package")
    name, group = (text_of(given.get(part, NONE)) for part in ("name", "group"))
    if name and (group or given.get("group", NONE) == NONE):
        path, registered = posixpath.join(group or "", name), call.machine.configs.registered
        registered[f"hydra {path}"] = given.get("node", Unknown("a config"))
        registered[f"hydra package {path}"] = given.get("package", NONE)
    return NONE


@function("hydra.utils.instantiate hydra.utils.call")
def _instantiate(call: LiveCall) -> Value:
    kwargs = dict(call.kwargs)
    given = call.args[0] if call.args else kwargs.pop("config", Unknown("a config"))

    def build(config: Value) -> Value:
        if not isinstance(config, Dict) or call.has_unknown_args:
            return call_unseen(call, "instantiate")
        entries = {str(getattr(key, "value", "")): v for key, v in config.entries().items()}
        for name, value in kwargs.items():
            is_merged = isinstance(call.world.resolve(value), Dict) and name in entries
            entries[name] = Unknown("two configs, merged", aliases=(value,)) if is_merged else value
        return _built(call, entries, call.args[1:], config.is_open)

    return call.world.each_alternative(given, build)


def _named_by(call: LiveCall, target: Value) -> Value:
    def find(name: Const) -> Value:
        return call.machine.imported(str(name.value), call)

    if isinstance(target, Const):
        return find(target)
    return look_up(call, target, find, lambda: Unknown("a target"))


def _built(
    call: LiveCall, entries: dict[str, Value], args: Sequence[Value], is_open: bool
) -> Value:
    target = entries.pop("_target_", ABSENT)
    is_partial = usual_constant(entries.pop("_partial_", FALSE)) == TRUE
    is_recursive = usual_constant(entries.pop("_recursive_", TRUE)) == TRUE
    entries.pop("_convert_", None)

    def inner(value: Value) -> Value:
        call.world.spend(1)
        value = call.world.resolve(value)
        if isinstance(value, List) and is_recursive and (items := exact(value.items)):
            built = list(map(inner, items))
            return value if all(a is b for a, b in zip(items, built, strict=True)) else List(built)
        if not isinstance(value, Config) or not is_recursive:
            return value
        own = {str(getattr(key, "value", "")): v for key, v in value.entries().items()}
        if "_target_" in own:
            return _built(call, own, (), value.is_open)
        parts = {key: inner(entry) for key, entry in value.entries().items()}
        return Config(DICT_CONFIG, parts, is_open=value.is_open)

    listed = as_elements(call.world, inner(entries.pop("_args_", List())))
    kwargs = {name: inner(value) for name, value in entries.items()}
    if target is ABSENT and not is_open:
        return Config(DICT_CONFIG, {Const(name): value for name, value in kwargs.items()})
    callee = target if isinstance(target, Class) else _named_by(call, target)
    construction = call.with_args(*([callee] if is_partial else []), *(args or listed or ()))
    construction.kwargs, construction.has_unknown_args = kwargs, is_open or listed is None
    return call.machine.invoke(lookup("functools.partial") if is_partial else callee, construction)


@function("hydra.utils.get_class hydra.utils.get_method hydra.utils.get_object")
def _locate(call: LiveCall) -> Value:
    return _named_by(call, call.argument(0, "path"))


function("hydra.utils.get_original_cwd")(lambda call: call.run(lookup("os.getcwd")))
function("hydra.utils.to_absolute_path")(lambda call: call.run(lookup("os.fspath"), *call.args))
