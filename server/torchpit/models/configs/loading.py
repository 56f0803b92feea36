"""PyYAML, `json` and `tomllib`. Each value of a config is a setting, with its key as its origin."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from torchpit.engine.joins import bounded
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.assumptions import COMMAND_LINE
from torchpit.facts.configs import Config
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class
from torchpit.facts.sequences import List, Tuple
from torchpit.facts.values import NONE, TRUE, Const, External, Origin, Unknown, setting
from torchpit.models.configs.paths import path_behind
from torchpit.models.kit.classes import DICT
from torchpit.models.kit.registry import function
from torchpit.models.kit.roles import call_external
from torchpit.source.configs import UNQUOTED
from torchpit.source.files import Site, SourceFile
from torchpit.source.repair import parse_or_none

# What a library makes of a string, and of whether it has no quotes. An ellipsis is "unknown".
Dialect: TypeAlias = Callable[[str, bool], object]

# PyYAML wants a dot and a signed exponent in a float, and most other loaders want neither.
EXPONENT_FORM = re.compile(r"[-+]?[0-9]+(_[0-9]+)*(\.[0-9_]*)?[eE][-+]?[0-9]+")
_PLAIN_LOADER = re.compile(r"yaml\.(\w+\.)?C?(Safe|Full|Unsafe)?Loader")
_HAS_RESOLVERS = "yaml resolvers"


def as_written(text: str, is_unquoted: bool) -> object:
    return text


def with_exponents(text: str, is_unquoted: bool) -> object:
    return float(text.replace("_", "")) if is_unquoted and EXPONENT_FORM.fullmatch(text) else text


def with_own_resolvers(text: str, is_unquoted: bool) -> object:
    """Programs add them for numbers, and for variables such as `${HOME}`."""
    return ... if is_unquoted and re.search(r"^[-+.\d]|[$<{]", text) else text


def config_value(call: LiveCall, key: str, value: Const, source: str) -> Value:
    configs, site = call.machine.configs, value.origin and value.origin.site
    identity = key, value, source, site
    call.world.has_configs = True
    if identity not in configs.settings:
        configs.settings[identity] = setting(f"{key}:", value, source=source)
    return configs.settings[identity]


def contents(
    call: LiveCall,
    file: SourceFile,
    dialect: Dialect = as_written,
    cls: Class = DICT,
    argument: str | None = None,
) -> Value:
    """`argument` is the key, if the file holds only a value from the command line."""
    source = COMMAND_LINE if argument else call.machine.configs.source_of(file.path)

    def constant(value: object, node: ast.expr, key: str) -> Value:
        if isinstance(value, list | tuple):
            parts = (constant(part, node, f"{key}[{i}]") for i, part in enumerate(value))
            return (List if isinstance(value, list) else Tuple)(bounded(tuple(parts)))
        if value is not None and not isinstance(value, str | float | int):
            return Unknown("a value that a loader computes")
        is_written_so = isinstance(node, ast.Constant) and (
            type(value) is not int or node.value == value
        )
        origin = Origin(Site(file, node)) if is_written_so and not argument else None
        return config_value(call, key, Const(value, origin), source)

    def build(node: ast.expr, key: str) -> Value:
        if isinstance(node, ast.Dict):
            names = (getattr(name, "value", None) for name in node.keys)
            pairs = dict(zip(names, node.values, strict=True)).items()
            return Config(cls, {Const(k): build(v, f"{key}.{k}".lstrip(".")) for k, v in pairs})
        if isinstance(node, ast.List):
            return List(bounded(tuple(build(v, f"{key}[{i}]") for i, v in enumerate(node.elts))))
        value: object = node.value if isinstance(node, ast.Constant) else ...
        if isinstance(value, str):
            value = dialect(value, getattr(node, "kind", None) == UNQUOTED)
        return constant(value, node, key)

    call.world.spend(len(file.text) // 100)
    for statement in file.tree.body:
        if isinstance(statement, ast.Expr):
            return build(statement.value, argument or "")
    return Unknown("a config that does not parse")


def from_argument(call: LiveCall, key: str, text: str, dialect: Dialect, cls: Class) -> Value:
    return contents(call, SourceFile(Path("argument.yaml"), text), dialect, cls, key or "?")


def file_given_to(call: LiveCall, *suffixes: str) -> SourceFile | None:
    """The config whose stream or text is the call's first argument."""
    given = (*call.args, *call.kwargs.values(), NONE)[0]
    path = path_behind(call.world, given) or ""
    return call.machine.configs.open(path) if path.lower().endswith(suffixes) else None


def _not_read(call: LiveCall) -> Value:
    return call_external(External("json.load"), call)


@function("yaml.load yaml.safe_load yaml.full_load yaml.unsafe_load")
def _load_yaml(call: LiveCall) -> Value:
    loader = call.world.resolve(call.argument(1, "Loader"))
    name = loader.name if isinstance(loader, External) else ""
    file = None if "BaseLoader" in name else file_given_to(call, ".yaml", ".yml", ".json")
    if file is None:
        return _not_read(call)
    is_plain = loader == NONE or _PLAIN_LOADER.fullmatch(name)
    is_extended = _HAS_RESOLVERS in call.machine.configs.registered
    return contents(call, file, as_written if is_plain and not is_extended else with_own_resolvers)


def _add_resolver(call: LiveCall) -> Value:
    call.machine.configs.registered[_HAS_RESOLVERS] = TRUE
    return NONE


for _home in (
    "yaml",
    "yaml.resolver.Resolver",
    "yaml.Loader",
    "yaml.SafeLoader",
    "yaml.FullLoader",
):
    function(f"{_home}.add_implicit_resolver")(_add_resolver)


@function("json.load json.loads")
def _load_json(call: LiveCall) -> Value:
    is_plain = call.kwargs.keys() <= {"fp", "s", "object_hook"} and not call.has_unknown_args
    file = file_given_to(call, ".json") if is_plain else None
    if file is None:
        return _not_read(call)
    hook = call.kwargs.get("object_hook", NONE)

    def hooked(value: Value) -> Value:
        if isinstance(value, List):
            return List(hooked(one) if isinstance(one, Value) else one for one in value.items)
        if isinstance(value, Config):
            return call.run(hook, Config(DICT, {k: hooked(v) for k, v in value.entries().items()}))
        return value

    return contents(call, file) if hook == NONE else hooked(contents(call, file))


@function("tomllib.load tomllib.loads tomli.load tomli.loads")
def _load_toml(call: LiveCall) -> Value:
    file = None if call.kwargs else file_given_to(call, ".toml")
    return _not_read(call) if file is None else contents(call, file)


def as_literal(text: str, is_unquoted: bool) -> object:
    """yacs reads each string once more, as Python."""
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        tree = parse_or_none(text.lstrip(" \t")) if len(text) < 200 else None
        if tree and len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr):
            return ast.literal_eval(tree.body[0].value)
    return text
