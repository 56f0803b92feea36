"""Built-ins about classes and attributes, dataclasses and named tuples."""

from __future__ import annotations

from torchpit.engine.escapes import doubt_configs, escape
from torchpit.engine.joins import one_of
from torchpit.engine.live_calls import Handler, LiveCall
from torchpit.facts.conditions import Truth
from torchpit.facts.configs import config_key_of, usual_constant
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import (
    Bound,
    Class,
    Deferred,
    Descriptor,
    Function,
    Instance,
    ModuleScope,
    Native,
)
from torchpit.facts.sequences import List, Tuple
from torchpit.facts.values import (
    NONE,
    TRUE,
    Const,
    Dict,
    Either,
    External,
    Integer,
    Unknown,
    alternatives,
    boolean,
    setting,
)
from torchpit.models.configs.paths import path_behind
from torchpit.models.kit.by_name import is_listed, look_up
from torchpit.models.kit.classes import BOOL, FLOAT, INT, OBJECT, STR, TENSOR, class_of
from torchpit.models.kit.conversions import as_elements, as_text
from torchpit.models.kit.registry import define, function, library_class, lookup, method
from torchpit.models.kit.unseen import call_unseen
from torchpit.models.python.abstract import belongs_to
from torchpit.models.python.dicts import ATTRIBUTES_OF
from torchpit.models.python.modules import variables_of

# In a namespace whose flags are all known, the slot that holds what `vars` last gave.
LISTED = "<listed>"
_PLAIN = (Const, Integer, Tuple, List)
_FIELD = Class("Field")
_CLASS_OF_TYPE: dict[type | None, Class] = {int: INT, str: STR, bool: BOOL}


class Super(Value):
    __slots__ = ("after", "cls", "receiver")

    def __init__(self, cls: Class, after: Class, receiver: Value) -> None:
        self.cls, self.after, self.receiver = cls, after, receiver


def _argument(call: LiveCall, index: int) -> Value:
    return (
        call.world.resolve(call.args[index]) if index < len(call.args) else Unknown("an argument")
    )


def _descriptor(kind: str) -> Handler:
    return lambda call: Descriptor(kind, _argument(call, 0), *call.args[1:2])


function("property functools.cached_property")(_descriptor("property"))
function("staticmethod")(_descriptor("staticmethod"))
function("classmethod")(_descriptor("classmethod"))
define("typing.TYPE_CHECKING", Const(False))


@function("type")
def _type(call: LiveCall) -> Value:
    value = _argument(call, 0)
    if config_key_of(value) and (usual := usual_constant(value)) and usual != NONE:
        value = usual
    return (len(call.args) == 1 and class_of(value)) or Unknown("a type")


def _is_instance(call: LiveCall, value: Value, wanted: Value) -> Truth:
    world = call.world
    value, wanted = world.resolve(value), world.resolve(wanted)
    if isinstance(value, Either):
        arms = (_is_instance(call, arm, wanted) for arm in (value.then, value.otherwise))
        return world.conditions.choose(value.test, *arms)
    if (options := as_elements(world, wanted)) is not None:
        return world.conditions.any_of([_is_instance(call, value, option) for option in options])
    if isinstance(wanted, External) and (belongs := belongs_to(value, wanted)) is not None:
        return belongs
    cls = _CLASS_OF_TYPE.get(value.python_type) if isinstance(value, Unknown) else class_of(value)
    if cls is not None and isinstance(wanted, Class):
        if wanted in cls.mro or wanted is OBJECT:
            return True
        if not cls.has_unknown_base or wanted.site is not None:
            return False
    if value == NONE or (
        isinstance(value, (Function, Native, Bound)) and isinstance(wanted, Class)
    ):
        return False
    if isinstance(value, Unknown) and value.python_type is float and isinstance(wanted, Class):
        if wanted not in (INT, FLOAT, BOOL):
            return False
    return world.conditions.test(("isinstance", value, wanted))


function("isinstance")(
    lambda call: boolean(_is_instance(call, _argument(call, 0), _argument(call, 1)))
)


@function("torch.is_tensor")
def _is_tensor(call: LiveCall) -> Value:
    return boolean(_is_instance(call, _argument(call, 0), TENSOR))


@function("hasattr")
def _has_attribute(call: LiveCall) -> Value:
    owner, name = _argument(call, 0), _argument(call, 1)

    def has(one: Value) -> Truth:
        return call.machine.has_attribute(owner, as_text(one) or "", call)

    return boolean(has(name) if as_text(name) else is_listed(call, name, owner, has))


def _only_class(call: LiveCall, module: Value) -> Class | None:
    """Of a module that defines nothing else, and so is there for that class."""
    if not isinstance(module, ModuleScope) or module.folder or module.star_imports:
        return None
    own = [v for name, v in call.world.globals_of(module).items() if not name.startswith("__")]
    own = [value for value in own if not isinstance(value, Deferred)]
    return own[0] if len(own) == 1 and isinstance(own[0], Class) else None


@function("getattr")
def _get_attribute(call: LiveCall) -> Value:
    owner, machine = _argument(call, 0), call.machine

    def find(default: Const) -> Value:
        name = as_text(default) or ""
        is_there = machine.has_attribute(owner, name, call) is True
        return machine.attribute(owner, name, call) if is_there else ABSENT

    def any_attribute() -> Value:
        return one_of([owner, Unknown("an attribute")], "an attribute whose name is not known")

    def read(given: Value) -> Value:
        if (name := as_text(given)) is None:
            return look_up(call, given, find, any_attribute, _only_class(call, owner))
        exists = len(call.args) < 3 or machine.has_attribute(owner, name, call)
        return call.world.branch(
            exists, lambda: machine.attribute(owner, name, call), lambda: call.args[2]
        )

    return call.world.each_alternative(_argument(call, 1), read)


@function("setattr")
def _set_attribute(call: LiveCall) -> Value:
    owner, name, value = (_argument(call, index) for index in range(3))
    if (text := as_text(name)) is not None:
        call.machine.set_attribute(owner, text, value, call)
    elif isinstance(owner, Instance):
        # It may replace any plain value, as when settings are copied in.
        doubt_configs(call.world, [owner])
        for own, old in (_class_settings(owner.cls) | dict(owner.attributes())).items():
            if not isinstance(old, (Instance, Unknown)) and not isinstance(value, Instance):
                call.world.heap.write(owner, own, one_of([old, value], "perhaps replaced"))
        call.machine.set_attribute(owner, f"member {len(owner.slots)}", value, call)
        call.world.heap.write(owner, Instance.IS_OPEN, TRUE)
        call.world.heap.write(owner, LISTED, ABSENT)
    elif isinstance(owner, Dict):
        call.run_method(owner, "__setitem__", name, value)
    else:
        for own, old in _class_settings(owner).items() if isinstance(owner, Class) else ():
            call.machine.set_attribute(owner, own, one_of([old, value], "perhaps replaced"), call)
        escape(call.world, [value])
    return NONE


def _class_settings(cls: Class) -> dict[str, Value]:
    """The plain values in the bodies of a user's class and its bases."""
    names = (name for base in cls.mro if base.site for name in base.slots if name[:1] not in "<_")
    found = {name: cls.find(name) for name in names}
    return {name: one for name, one in found.items() if isinstance(one, _PLAIN)}


@function("vars")
def _vars(call: LiveCall) -> Value:
    owner = _argument(call, 0)
    if isinstance(owner, (ModuleScope, External)):
        return variables_of(call, owner)
    if not isinstance(owner, Instance):
        return Unknown("attributes", aliases=(owner,))
    entries = {Const(name): value for name, value in owner.attributes()}
    # Python gives the same dict each time, so a key that was added to the last is an attribute.
    last = owner.get(LISTED)
    is_whole = isinstance(last, Dict) and not last.is_open and owner not in call.world.escapes
    found = Dict(entries, is_open=owner.is_open)
    if isinstance(last, Dict) and is_whole and last.entries().keys() <= entries.keys():
        call.world.heap.write(owner, LISTED, found := Dict(entries))
    found.slots[ATTRIBUTES_OF] = owner
    return found


@function("exec")
def _exec(call: LiveCall) -> Value:
    """At the top of a script, it is how a configuration file overrides the constants above it."""
    if call.scope.parent is None and len(call.args) == 1:
        for name, value in list(call.scope.slots.items()):
            if isinstance(value, Const) and not name.startswith("_"):
                # Sizes and names stay, as every other model would cost as much again.
                if isinstance(value.value, (bool, float)):
                    call.world.heap.write(call.scope, name, setting(f"{name}=", value))
        _take_variables(call, path_behind(call.world, call.args[0]))
    return call_unseen(call, "exec")


def _take_variables(call: LiveCall, path: str | None) -> None:
    found = call.run(lookup("runpy.run_path"), Const(path)) if path else NONE
    for name, value in found.entries().items() if isinstance(found, Dict) else ():
        if not name.value.startswith("__"):
            is_sure = ABSENT not in alternatives(value)
            call.world.heap.write(
                call.scope, name.value, value if is_sure else Unknown("a setting")
            )


NAMESPACE = library_class("types.SimpleNamespace argparse.Namespace")


@method(NAMESPACE, "__init__")
def _init_namespace(call: LiveCall) -> Value:
    owner = call.args[0]
    for name, value in call.kwargs.items():
        call.machine.set_attribute(owner, name, value, call)
    if call.has_unknown_args and isinstance(owner, Instance):
        call.world.heap.write(owner, Instance.IS_OPEN, TRUE)
    return NONE


def _field_values(
    call: LiveCall, cls: Class, names: tuple[str, ...], given: tuple[Value, ...]
) -> list[Value]:
    passed = {**dict(zip(names, given, strict=False)), **call.kwargs}

    def value_of(name: str) -> Value:
        default = cls.find(name)
        if name in passed:
            return passed[name]
        if call.has_unknown_args:
            is_plain = isinstance(default, Const)
            return setting(f"{name}=", default) if is_plain else Unknown("a field out of sight")
        if isinstance(default, Instance) and default.cls is _FIELD:
            factory = default.get("default_factory")
            default = default.get("default") if factory is ABSENT else call.run(factory)
        return Unknown("a field with no value") if default is ABSENT else default

    return [value_of(name) for name in names]


@function("dataclasses.field")
def _field(call: LiveCall) -> Value:
    field = Instance(_FIELD, call.record)
    field.slots.update(call.kwargs)
    return field


@function("dataclasses.dataclass")
def _dataclass(call: LiveCall) -> Value:
    if not call.args:
        return call.world.closures.native("dataclass", _dataclass)
    cls = call.args[0]
    if not isinstance(cls, Class) or cls.site is None or "__init__" in cls.slots:
        return cls
    names = tuple(dict.fromkeys(name for base in reversed(cls.mro) for name in base.annotated))

    def initialise(inner: LiveCall) -> Value:
        instance = inner.args[0]
        for name, value in zip(
            names, _field_values(inner, cls, names, inner.args[1:]), strict=True
        ):
            inner.machine.set_attribute(instance, name, value, inner)
        if isinstance(instance, Instance) and instance.cls.find("__post_init__") is not ABSENT:
            inner.run_method(instance, "__post_init__")
        return NONE

    initialiser = call.world.closures.native("__init__", initialise, binds=True)
    initialiser.needs = 1
    call.world.heap.write(cls, "__init__", initialiser)
    return cls


def _construct_tuples(call: LiveCall, cls: Class, names: tuple[str, ...]) -> Native:
    return call.world.closures.native(
        "__new__", lambda new: Tuple(_field_values(new, cls, names, new.args), names)
    )


@function("collections.namedtuple")
def _named_tuple(call: LiveCall) -> Value:
    fields = _argument(call, 1)
    listed = [as_text(field) for field in as_elements(call.world, fields) or ()]
    names = tuple(filter(None, listed)) or tuple((as_text(fields) or "").replace(",", " ").split())
    if not names or None in listed:
        return Unknown("a named tuple's class")
    cls = Class(as_text(_argument(call, 0)) or "tuple")
    cls.slots["__new__"] = _construct_tuples(call, cls, names)
    return cls


@method(library_class("typing.NamedTuple"), "<subclassed>")
def _declared_tuple(call: LiveCall) -> Value:
    cls = call.args[0]
    if isinstance(cls, Class):
        call.world.heap.write(cls, "__new__", _construct_tuples(call, cls, cls.annotated))
    return NONE
