"""pydantic's models. A field is known only if its annotation tells what validation does."""

from __future__ import annotations

import ast
import re

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.configs import Config, config_key_of, usual_constant
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Deferred, Descriptor, Instance, Scope
from torchpit.facts.sequences import List, Tuple, exact
from torchpit.facts.values import NONE, Const, Dict, Unknown
from torchpit.models.configs.containers import as_setting
from torchpit.models.kit.classes import DICT
from torchpit.models.kit.registry import function, library_class, method, native

_MODEL = library_class("pydantic.BaseModel")
_MODEL.has_unknown_base = True
_FIELD = Class("FieldInfo")
_TYPE = "<type of {}>"  # a slot of the class: a model's class, or else the annotation's text
_OPTIONAL = re.compile(r"^(?:typing\.)?Optional\[(.*)\]$|^(.*) \| None$")
_SEQUENCE = re.compile(r"(?:typing\.)?(list|tuple)\[((?:int|float|str), )*(int|float|str|\.\.\.)\]")


@function("pydantic.Field")
def _field(call: LiveCall) -> Value:
    field = Instance(_FIELD, call.record)
    field.slots.update(dict(zip(["default"], call.args, strict=False)) | call.kwargs)
    return field


def _named(call: LiveCall, name: str) -> Value:
    scope: Scope | None = call.scope
    call.world.rule_out_snapshot()
    while scope is not None and name not in scope.slots:
        scope = scope.parent
    found: Value = scope.slots[name] if scope else ABSENT
    return call.world.closures.follow_import(found) if isinstance(found, Deferred) else found


@method(_MODEL, "<subclassed>")
def _note_types(call: LiveCall) -> Value:
    cls = call.args[0]
    assert isinstance(cls, Class) and cls.site and isinstance(cls.site.node, ast.ClassDef)
    for node in cls.site.node.body:
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            text = _OPTIONAL.sub(r"\1\2", ast.unparse(node.annotation))
            named = _named(call, text)
            is_model = isinstance(named, Class) and _MODEL in named.mro
            cls.slots[_TYPE.format(node.target.id)] = named if is_model else Const(text)
    cls.slots["<subclassed>"] = _MODEL.slots["<subclassed>"]
    return NONE


def _may_change_fields(cls: Class) -> bool:
    """By a validator, an alias or a hook."""
    for base in cls.mro:
        for node in ast.walk(base.site.node) if base.site else ():
            words = [*map(ast.unparse, getattr(node, "decorator_list", ()))]
            words += [getattr(node, part, None) or "" for part in ("name", "arg", "id")]
            if re.search("validator|alias|model_post_init", " ".join(words)):
                return True
    return False


def _validated(call: LiveCall, value: Value, wanted: Value) -> Value:
    value = call.world.resolve(value)
    if isinstance(wanted, Class) and isinstance(value, Dict):
        return _from_mapping(call, wanted, value)
    if isinstance(wanted, Class) or usual_constant(value) == NONE:
        return value
    text = wanted.value if isinstance(wanted, Const) else ""
    sequence = _SEQUENCE.fullmatch(text.lower())
    if sequence and isinstance(value, List | Tuple) and (items := exact(value.items)) is not None:
        kinds = set(re.findall("int|float|str", text.partition("[")[2]))
        parts = (_validated(call, item, Const("|".join(kinds))) for item in items)
        return (List if sequence[1] == "list" else Tuple)(parts)
    usual = usual_constant(value)
    if usual is not None and (type(usual.value).__name__ == text or text.startswith("Literal[")):
        return value
    return Unknown("a field that validation converts", {"int": int, "float": float}.get(text))


def _from_mapping(call: LiveCall, cls: Class, mapping: Value) -> Value:
    inner = call.with_args()
    entries = mapping.entries() if isinstance(mapping, Dict) else {}
    inner.kwargs = {str(getattr(key, "value", "")): value for key, value in entries.items()}
    inner.has_unknown_args = not isinstance(mapping, Dict) or mapping.is_open
    return call.machine.invoke(cls, inner)


def _fields(cls: Class) -> list[str]:
    return list(dict.fromkeys(name for base in reversed(cls.mro) for name in base.annotated))


@method(_MODEL, "__init__")
def _init(call: LiveCall) -> Value:
    model = call.args[0]
    if not isinstance(model, Instance):
        return NONE
    is_known = not _may_change_fields(model.cls)
    for name in _fields(model.cls):
        value = default = model.cls.find(name)
        if isinstance(default, Instance) and default.cls is _FIELD:
            factory = default.get("default_factory")
            value = default.get("default") if factory is ABSENT else call.run(factory)
        if name in call.kwargs and is_known:
            value = _validated(call, call.kwargs[name], model.cls.find(_TYPE.format(name)))
        elif not is_known or call.has_unknown_args or value in (ABSENT, Const(...)):
            value = Unknown("a field out of sight")
        elif isinstance(value, Const) and any(map(config_key_of, call.kwargs.values())):
            value = as_setting(call, name, value)  # the config could have had the key
        call.world.heap.write(model, name, value)
    return NONE


def _validate(call: LiveCall) -> Value:
    cls = call.args[0]
    if not isinstance(cls, Class) or len(call.args) != 2:
        return Unknown("a model")
    return _from_mapping(call, cls, call.world.resolve(call.args[1]))


for _name in ("model_validate", "parse_obj"):
    _MODEL.slots[_name] = Descriptor("classmethod", native(_name, _validate, needs=1))


@method(_MODEL, "model_dump dict")
def _dump(call: LiveCall) -> Value:
    def plain(value: Value) -> Value:
        call.world.spend(1)
        if not isinstance(value, Instance) or _MODEL not in value.cls.mro:
            return value
        fields = ((name, value.get(name)) for name in _fields(value.cls))
        return Config(DICT, {Const(name): plain(field) for name, field in fields})

    return Unknown("some of a model's fields") if call.kwargs else plain(call.args[0])
