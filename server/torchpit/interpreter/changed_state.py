"""What other code may have changed by the time that a function with no known caller runs.

    class Log:
        def __init__(self): self.rows, self.count = {}, 0
        def add(self, name, row): self.rows[name] = row; self.count += 1
        def table(self): return torch.tensor(list(self.rows.values()))[:, 0]

`table` is run on a `Log` that was just built, but a real caller has called `add` by then. So each
attribute or outer variable that some function assigns or fills is forgotten first, and so is each
empty container of the object. A number, a flag or a text keeps its first value as the usual one:
hovers show it, and a fault that needs it rests on a guess. Layers and weights are kept, unless they
only hold a place.
"""

from __future__ import annotations

from torchpit.engine.escapes import escape, forget_items
from torchpit.engine.replaceable_layers import IS_REPLACEABLE
from torchpit.engine.world import World
from torchpit.facts.assumptions import guess
from torchpit.facts.configs import holds_settings, usual_constant
from torchpit.facts.dims import Symbol, from_symbol
from torchpit.facts.heap import ABSENT, HeapObject, Value
from torchpit.facts.objects import Class, Function, Instance, Scope
from torchpit.facts.sequences import List, Tuple, contents, samples
from torchpit.facts.shapes import OpenShape
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import TRUE, Const, Dict, Integer, Unknown
from torchpit.models.kit.registry import lookup
from torchpit.models.torch.nn.containers import (
    MODULE_DICT,
    MODULE_LIST,
    PARAMETER_DICT,
    PARAMETER_LIST,
    SEQUENTIAL,
)
from torchpit.models.torch.nn.tree import held
from torchpit.source import symbols
from torchpit.source.changes import ANY_ATTRIBUTE, Change, changes_by, changes_on_self, methods_in
from torchpit.source.files import Site
from torchpit.source.syntax import function_of

_UNCHANGED = guess("no other function has assigned it")
_SET_BY_OTHERS = "state that other methods set"
_LISTS_OF_LAYERS = (MODULE_LIST, MODULE_DICT, PARAMETER_LIST, PARAMETER_DICT)
_DEPTH = 2  # of containers in containers


class ChangedState:
    def __init__(self, world: World, definitions: list[Function | Class]) -> None:
        self._world = world
        self._definitions = definitions  # of the entry file; more come as functions run
        self._of_methods: dict[tuple[Class, bool], list[Change]] = {}
        self._by_strangers = [
            change
            for function in definitions
            if isinstance(function, Function)
            for change in changes_by(function.site)
            if change.attributes and not change.is_outer and change.attributes[0] != ANY_ATTRIBUTE
            if function.owner is None or change not in changes_on_self(function.site)
        ]

    def forget_variables(self, start: int) -> None:
        """Those that the functions from this definition on change, other than their own."""
        for function in self._definitions[start:]:
            if not isinstance(function, Function):
                continue
            for change in changes_by(function.site):
                if change.is_outer:
                    scope = function.closure.holder_of(change.variable, is_global=False)
                    self._forget(scope, (change.variable, *change.attributes), change.is_filled)

    def forget_attributes(self, owner: Instance | Class, *, is_symbolic: bool) -> None:
        """`is_symbolic`: nobody was seen to build it, so it may be of a subclass."""
        cls = owner if isinstance(owner, Class) else owner.cls
        changes = [*self._changes(cls), *self._by_strangers]
        for other in self._definitions if is_symbolic else ():
            if isinstance(other, Class) and cls in other.mro[1:]:
                changes += (one for m in methods_in(other.site) for one in changes_on_self(m))
                changes += (Change("", (name,), False, False) for name in other.slots)
        if isinstance(owner, Instance):
            self._forget_own(owner)
        for base in cls.mro if is_symbolic else ():
            for name, value in list(base.slots.items()) if base.site else ():
                if _is_blank(value):
                    self._world.heap.write(base, name, Unknown("what a subclass sets"))
        for change in changes:
            self._forget(owner, change.attributes, change.is_filled)

    def _forget_own(self, instance: Instance) -> None:
        """A helper of the constructor may run again, as `init_hidden` does with another size."""
        changes = self._changes(instance.cls, with_helpers=True)
        assigned = {one.attributes[-1] for one in changes if not one.is_filled}
        filled = {one.attributes[-1] for one in changes if one.is_filled}
        for name, value in instance.attributes():
            if empty := _empty_containers(value):
                escape(self._world, empty)
            is_replaced = name in assigned or (isinstance(value, List) and name in filled)
            if _has_no_layers(value, _LISTS_OF_LAYERS) or (is_replaced and _is_data(value)):
                self._world.heap.write(instance, name, Unknown(_SET_BY_OTHERS))
            elif isinstance(value, Instance):
                if is_replaced:
                    self._world.heap.write(value, IS_REPLACEABLE, TRUE)
                self._forget_part(value)

    def _forget_part(self, part: Instance) -> None:
        """Its holder calls its methods."""
        for change in self._changes(part.cls):
            if len(change.attributes) == 1:
                self._forget(part, change.attributes, change.is_filled, goes_deeper=False)

    def _changes(self, cls: Class, *, with_helpers: bool = False) -> list[Change]:
        """What the methods do to their object once it is built."""
        key = cls, with_helpers
        if key not in self._of_methods:
            methods = [method for base in cls.mro for method in methods_in(base.site)]
            later = (
                method
                for method in methods
                if symbols.name_of(method) != "__init__" and changes_on_self(method)
                if with_helpers or not _only_builds(method, methods)
            )
            changes = (one for method in later for one in changes_on_self(method))
            self._of_methods[key] = list(dict.fromkeys(changes))
        return self._of_methods[key]

    def _forget(
        self, owner: Value, path: tuple[str, ...], is_filled: bool, *, goes_deeper: bool = True
    ) -> None:
        name = path[0]
        if name == ANY_ATTRIBUTE and isinstance(owner, Instance):
            for own, old in list(owner.attributes()):
                self._forget_assigned(owner, own, old)
            return
        if isinstance(owner, (Instance, Class)) and owner.slots.get(name, ABSENT) is ABSENT:
            bases = owner.mro if isinstance(owner, Class) else owner.cls.mro
            owner = next((base for base in bases if base.site and base.defines(name)), ABSENT)
        if not isinstance(owner, (Instance, Class, Scope)) or name not in owner.slots:
            return
        value: Value = owner.slots[name]
        if path[1:]:
            self._forget(value, path[1:], is_filled)
        elif not is_filled:
            self._forget_assigned(owner, name, value)
        elif isinstance(value, Instance) and value.cls in (*_LISTS_OF_LAYERS, SEQUENTIAL):
            self._world.heap.write(owner, name, Unknown(_SET_BY_OTHERS, aliases=(value,)))
        elif not isinstance(value, Instance):
            self._forget_elements(value, _DEPTH)
        elif goes_deeper:
            self._forget_part(value)

    def _forget_assigned(self, owner: HeapObject, name: str, value: Value) -> None:
        heap = self._world.heap
        if isinstance(value, Tensor) and value.is_parameter:
            if value.dims is not None and all(size in (0, 1) for size in value.dims):
                facts = value.facts._replace(shape=OpenShape(), layout=None)
                heap.write(value, Tensor.FACTS, facts)
        elif holds_settings(value):
            return
        elif _is_data(value) or _is_blank(value) or isinstance(value, (List, Tuple, Dict)):
            heap.write(owner, name, Unknown(_SET_BY_OTHERS))
        elif isinstance(value, (Const, Integer)):
            heap.write(owner, name, _doubted(value, name))
        elif _has_no_layers(value, (SEQUENTIAL, lookup("nn.Identity"))):
            heap.write(owner, name, Unknown(_SET_BY_OTHERS))

    def _forget_elements(self, value: Value, depth: int) -> None:
        if holds_settings(value):
            return
        if isinstance(value, List):
            forget_items(self._world, value)
        elif isinstance(value, Dict):
            self._world.heap.write(value, Dict.IS_OPEN, TRUE)
            for key, entry in value.entries().items():
                if isinstance(entry, (List, Dict)) and depth:
                    self._forget_elements(entry, depth - 1)
                elif _is_blank(entry) or (isinstance(entry, (Tensor, Array)) and _is_data(entry)):
                    self._world.heap.write(value, key, Unknown(_SET_BY_OTHERS))


def _doubted(value: Const | Integer, name: str) -> Value:
    usual = usual_constant(value)
    if usual is None:
        return value
    if type(usual.value) is int:
        symbol = Symbol(name, minimum=None, usual=usual.value, assumptions=(_UNCHANGED,))
        return Integer(from_symbol(symbol), usual.origin)
    if not isinstance(usual.value, (bool, str)):
        return Unknown(_SET_BY_OTHERS)
    unknown = Unknown(_SET_BY_OTHERS, type(usual.value))
    unknown.default, unknown.assumptions = usual, (_UNCHANGED,)
    return unknown


def _is_blank(value: Value) -> bool:
    """It holds a place, and tells not even the type of what comes: a sum of tensors begins as 0."""
    if isinstance(value, Const):
        return value.value is None or (type(value.value) in (int, float) and not value.value)
    if isinstance(value, Dict):
        return not value.is_open and not value.entries()
    return isinstance(value, (List, Tuple)) and not value.items


def _empty_containers(value: Value, depth: int = _DEPTH) -> list[Value]:
    """Also those of a table, such as one list for each run or for each metric."""
    if isinstance(value, (List, Dict)) and _is_blank(value):
        return [value]
    parts = contents(value) if depth and isinstance(value, (List, Tuple, Dict)) else ()
    return [empty for part in parts for empty in _empty_containers(part, depth - 1)]


def _has_no_layers(value: Value, kinds: tuple[Value, ...]) -> bool:
    return isinstance(value, Instance) and value.cls in kinds and not any(held(value))


def _is_data(value: Value) -> bool:
    """Or a loss."""
    if isinstance(value, (List, Tuple)):
        return any(isinstance(item, (Tensor, Array, List, Tuple)) for item in samples(value.items))
    if isinstance(value, Instance):
        return value.cls.site is None and value.cls.name.endswith("Loss")
    return isinstance(value, Array) or (isinstance(value, Tensor) and not value.is_parameter)


def _only_builds(method: Site, methods: list[Site], depth: int = 3) -> bool:
    """Whether the classes' files call it, and only on the way from a constructor."""
    name = symbols.name_of(method)
    if name in ("__init__", "__post_init__"):
        return True
    uses = symbols.attributes({one.file for one in methods}, name) if depth else []
    callers = {function_of(use) for use in uses} - {method}
    return bool(callers) and all(
        caller is not None and _only_builds(caller, methods, depth - 1) for caller in callers
    )
