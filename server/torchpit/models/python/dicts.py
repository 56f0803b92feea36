"""Dicts."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from torchpit.engine.escapes import doubt_configs, escape
from torchpit.engine.joins import one_of
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.configs import Config, holds_settings
from torchpit.facts.dims import unknown_size
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Function, Instance, Native
from torchpit.facts.sequences import List, Many, Optional, Tuple, exact, length
from torchpit.facts.values import (
    NONE,
    TRUE,
    Const,
    Dict,
    Unknown,
    alternatives,
    boolean,
    integer,
    setting,
)
from torchpit.models.kit.by_name import default_of, is_listed, look_up
from torchpit.models.kit.classes import ATTRIBUTE_DICT, DICT
from torchpit.models.kit.conversions import as_elements, as_text
from torchpit.models.kit.registry import function, lookup, method

_LONGEST_MENU = 6
_OTHERS = "<values under keys that are not known>"

ATTRIBUTES_OF = "<attributes of>"  # the slot of `vars(x)` that holds `x`


def _key(value: Value) -> Hashable | None:
    if isinstance(value, Tuple):
        parts = exact(value.items)
        return parts if parts is not None and all(isinstance(p, Const) for p in parts) else None
    return value if isinstance(value, Const) else None


def _this(call: LiveCall) -> Dict:
    owner = call.argument(0)
    return owner if isinstance(owner, Dict) else Dict(is_open=True)


def _any_value(owner: Dict) -> Unknown:
    known = [leaf for value in owner.slots.values() for leaf in alternatives(value)]
    listed = [leaf for leaf in known if leaf is not ABSENT]
    return one_of([*listed, Unknown("an entry")], "an entry under a key that is not known")


def _guess(owner: Dict, slot: Hashable) -> Value:
    """A config gives the same unknown each time, so that two tests of a key agree."""
    guess = _any_value(owner) if owner.is_open else Unknown("a key that is missing")
    if not isinstance(owner, Config) or not isinstance(slot, Const):
        return guess
    guess.serial, guess.member_of = owner.serial, (owner, str(slot.value))
    return owner.guesses.setdefault(slot, guess)


def _read(call: LiveCall, owner: Dict, key: Value, missing: Callable[[], Value]) -> Value:
    def with_key(one: Value) -> Value:
        slot = _key(one)
        if slot is None:
            return _read_setting(call, owner, one)

        def found(entry: Value) -> Value:
            if entry is not ABSENT:
                return entry
            return _guess(owner, slot) if owner.is_open else missing()

        entry = _entry(call, owner, slot)
        if ABSENT not in alternatives(entry):
            return entry
        return call.world.each_alternative(entry, found)

    return call.world.each_alternative(key, with_key)


def _entry(call: LiveCall, owner: Dict, slot: Hashable) -> Value:
    """A registry is filled by imports, and those wait until something needs them."""
    name = as_text(slot) if isinstance(slot, Const) else None
    is_missing = slot not in owner.slots and not owner.is_computed
    if name and is_missing and call.world.heap.is_permanent(owner):
        if all(isinstance(entry, (Class, Function)) for entry in owner.entries().values()):
            call.machine.importer.run_modules_naming(name, until=lambda: slot in owner.slots)
    return call.world.resolve(owner.slots.get(slot, ABSENT))


def _read_setting(call: LiveCall, owner: Dict, key: Value) -> Value:
    """`MODELS[args.arch]` is usually the default's entry."""

    def find(default: Const) -> Value:
        entry = _entry(call, owner, default)
        if isinstance(entry, Instance):  # what is done to it next may be done to another one
            escape(call.world, [one for one in owner.entries().values() if one is not entry])
        return ABSENT if ABSENT in alternatives(entry) else entry

    return look_up(call, key, find, lambda: _any_value(owner))


def store(call: LiveCall, owner: Dict, key: Value, value: Value) -> None:
    world = call.world
    slot = _key(world.single(key))
    if ATTRIBUTES_OF in owner.slots:
        call.run(lookup("builtins.setattr"), owner.slots[ATTRIBUTES_OF], key, value)
    if slot is not None:
        world.heap.write(owner, slot, value)
        return
    doubt_configs(world, [owner])
    for own, entry in owner.entries().items():
        if not isinstance(entry, (Instance, Unknown)) and not holds_settings(entry):
            world.heap.write(owner, own, one_of([entry, value], "an entry that may be replaced"))
    others = one_of([owner.slots.get(_OTHERS, NONE), value], "an entry")
    world.heap.write(owner, _OTHERS, others)
    world.heap.write(owner, Dict.IS_OPEN, TRUE)


@method(DICT, "__getitem__")
def _get_item(call: LiveCall) -> Value:
    owner = _this(call)

    def missing() -> Value:
        if owner.factory is None:
            return _guess(owner, call.world.resolve(call.args[1]))
        value = call.run(owner.factory)
        store(call, owner, call.args[1], value)
        return value

    key = call.world.resolve(call.args[1])
    if isinstance(key, Unknown) and default_of(key) is None and _is_short_menu(call, owner):
        return _each_entry(call, list(owner.entries().items()), key)
    return _read(call, owner, call.args[1], missing)


def _is_short_menu(call: LiveCall, owner: Dict) -> bool:
    """A script's table of a few classes, factories or objects by name."""
    if call.world.entry.function or owner.is_open or owner.factory is not None:
        return False
    entries, kinds = owner.entries(), (Class, Function, Native, Instance)
    is_named = (isinstance(k, Const) and isinstance(v, kinds) for k, v in entries.items())
    return 1 < len(entries) <= _LONGEST_MENU and all(is_named)


def _each_entry(call: LiveCall, entries: list[tuple[Const, Value]], key: Value) -> Value:
    """Like a chain of `if key == name`, so that the program's own tests of the key agree."""
    (name, entry), *rest = entries
    if not rest:
        return entry
    is_it = call.machine.truth(call.machine.operate("eq", key, name, call), call)
    return call.world.branch(is_it, lambda: entry, lambda: _each_entry(call, rest, key))


def _default(call: LiveCall) -> Value:
    """Another config may have the key."""
    owner, key, default = (*map(call.world.resolve, call.args), NONE)[:3]
    if not (isinstance(owner, Config) and isinstance(key, Const) and isinstance(default, Const)):
        return default
    return owner.guesses.setdefault((key, default), setting(f"{key.value}=", default))


@method(DICT, "get", needs=2)
def _get(call: LiveCall) -> Value:
    return _read(call, _this(call), call.args[1], lambda: _default(call))


@method(DICT, "pop __delitem__", needs=2)
def _pop(call: LiveCall) -> Value:
    value = _get(call)
    slot = _key(call.world.single(call.args[1]))
    call.world.heap.write(_this(call), slot or Dict.IS_OPEN, ABSENT if slot else TRUE)
    return value


@method(DICT, "setdefault", needs=2)
def _set_default(call: LiveCall) -> Value:
    value = _get(call)
    store(call, _this(call), call.args[1], value)
    return value


@method(ATTRIBUTE_DICT, "__setattr__", needs=3)
@method(DICT, "__setitem__")
def _set_item(call: LiveCall) -> Value:
    store(call, _this(call), call.args[1], call.args[2])
    return NONE


@method(DICT, "__contains__")
def _contains(call: LiveCall) -> Value:
    owner, key = _this(call), call.world.single(call.args[1])
    slot = _key(key)
    if slot is None and (usual := default_of(key)):
        if call.world.presence(_entry(call, owner, usual[0])) is True:
            return boolean(is_listed(call, key, owner, lambda _: True))
    is_there = False if slot is None else call.world.presence(_entry(call, owner, slot))
    if is_there is not True and (owner.is_open or (slot is None and owner.entries())):
        return Unknown("whether a key is there", bool)
    if is_there is False and isinstance(owner, Config):  # another config may have it
        is_there = call.world.conditions.test(("in", slot, owner), usually=False)
    return boolean(is_there)


def _listing(call: LiveCall, element: Callable[[Value, Value], Value]) -> List:
    owner, listed = _this(call), List().items
    for slot, entry in owner.entries().items():
        key = slot if isinstance(slot, Const) else Tuple(slot)
        is_there = call.world.presence(entry)
        leaves = [leaf for leaf in alternatives(entry) if leaf is not ABSENT]
        if is_there is True:
            listed += (element(key, entry),)
        elif is_there is not False:
            then = (element(key, call.world.join.merge_all(leaves)),)
            listed += (Optional(is_there, then, (), unknown_size(minimum=0)),)
    if owner.is_open:
        first, later = (element(Unknown("a key"), _any_value(owner)) for _ in range(2))
        listed += (Many((first,), (later,), unknown_size(minimum=0)),)
    return List(listed)


method(DICT, "keys __iter__")(lambda call: _listing(call, lambda key, _: key))
method(DICT, "values")(lambda call: _listing(call, lambda _, value: value))
method(DICT, "items")(lambda call: _listing(call, lambda *pair: Tuple(pair)))
method(DICT, "__len__")(lambda call: integer(length(_listing(call, lambda key, _: key).items)))


@method(ATTRIBUTE_DICT, "__init__")
@method(DICT, "update")
def _update(call: LiveCall) -> Value:
    owner = _this(call)

    def add(pair: Value) -> None:
        parts = as_elements(call.world, pair) or ()
        store(call, owner, *(parts if len(parts) == 2 else (Unknown("a key"), pair)))

    for source in call.args[1:]:
        single = call.world.single(source)
        call.machine.for_each(
            call.run_method(single, "items") if isinstance(single, Dict) else source, add, call
        )
    if call.has_unknown_args:
        store(call, owner, Unknown("a key"), Unknown("an entry"))
    for name, value in call.kwargs.items():
        store(call, owner, Const(name), value)
    return NONE


@method(DICT, "__ior__")
def _update_in_place(call: LiveCall) -> Value:
    call.run_method(call.args[0], "update", *call.args[1:])
    return call.args[0]


@method(DICT, "__new__ copy __or__")
def _new(call: LiveCall) -> Value:
    result = Dict()
    _update(call.forwarded(result, *call.args))
    return result


@method(ATTRIBUTE_DICT, "__getattr__", needs=2)
def _get_attribute(call: LiveCall) -> Value:
    return call.args[0] if call.args[1] == Const("__dict__") else _get_item(call)


@method(ATTRIBUTE_DICT, "copy")
def _copy(call: LiveCall) -> Value:
    owner = _this(call)
    cls = owner.cls if isinstance(owner, Config) else ATTRIBUTE_DICT
    return Config(cls, owner.entries(), is_open=owner.is_open)


@method(DICT, "clear")
def _clear(call: LiveCall) -> Value:
    for slot in _this(call).entries():
        call.world.heap.write(_this(call), slot, ABSENT)
    return NONE


@function("collections.defaultdict")
def _default_dict(call: LiveCall) -> Value:
    result = Dict()
    result.factory = call.args[0] if call.args else None
    _update(call.forwarded(result, *call.args[1:]))
    return result
