"""Scopes, functions, classes and instances."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from torchpit.facts.heap import ABSENT, HeapObject, Value, next_serial
from torchpit.facts.values import FALSE, TRUE, Either
from torchpit.source.files import Site

if TYPE_CHECKING:
    from torchpit.facts.calls import Call


class Scope(HeapObject):
    """Variables, one a slot."""

    __slots__ = ("parent",)

    def __init__(self, parent: Scope | None, variables: dict[str, Value] | None = None) -> None:
        super().__init__(variables)
        self.parent = parent

    def holder_of(self, name: str, *, is_global: bool) -> Scope:
        """Where a function that is defined here finds a `global` or `nonlocal` variable."""
        scope = self
        while scope.parent and (is_global or name not in scope.slots):
            scope = scope.parent
        return scope


class ModuleScope(Scope):
    """A module or package of the workspace."""

    __slots__ = ("folder", "name", "star_imports")

    def __init__(self, name: str, folder: Path | None) -> None:
        super().__init__(None)
        self.name = name
        self.folder = folder  # of a package: where its submodules are
        self.star_imports: list[Value] = []


class Deferred(Value):
    """An import that is followed when its name is first read."""

    __slots__ = ("index", "is_resolving", "serial", "site", "value")

    def __init__(self, site: Site, index: int) -> None:
        self.serial = next_serial()
        self.site, self.index = site, index  # the statement, and which of its names
        self.value: Value | None = None
        self.is_resolving = False


class Function(Value):
    """A `def` or a lambda of the user's."""

    __slots__ = ("closure", "decorated", "defaults", "owner", "site")

    def __init__(self, site: Site, closure: Scope, defaults: dict[str, Value]) -> None:
        self.site, self.closure, self.defaults = site, closure, defaults
        self.decorated: Value | None = None  # what its name was bound to
        self.owner: Class | None = None  # for `super()`

    @property
    def node(self) -> ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda:
        return self.site.node  # type: ignore[return-value]

    @property
    def name(self) -> str:
        return "<lambda>" if isinstance(self.node, ast.Lambda) else self.node.name


class Native(Value):
    """A callable that the library describes. Its code is in the registry, or in `Closures`."""

    __slots__ = ("binds", "holds", "name", "needs")

    def __init__(
        self, name: str, *, binds: bool = False, holds: tuple[Value, ...] = (), needs: int = 0
    ) -> None:
        self.name = name
        self.binds = binds  # as a class's attribute it is a method
        self.needs = needs  # positional arguments, without which the handler is not called
        self.holds = holds  # what it wraps


class Bound(Value):
    __slots__ = ("function", "receiver")

    def __init__(self, receiver: Value, function: Value) -> None:
        self.receiver, self.function = receiver, function


class Descriptor(Value):
    """A property, a static method or a class method."""

    __slots__ = ("function", "kind", "setter")

    def __init__(self, kind: str, function: Value, setter: Value | None = None) -> None:
        self.kind, self.function, self.setter = kind, function, setter


class Class(HeapObject):
    """A class of the user's, or of the library if it has no site. Its attributes are its slots."""

    __slots__ = ("annotated", "has_unknown_base", "mro", "name", "site")

    def __init__(
        self,
        name: str,
        bases: tuple[Class, ...] = (),
        attributes: dict[str, Any] | None = None,
        *,
        site: Site | None = None,
        has_unknown_base: bool = False,
    ) -> None:
        super().__init__(attributes)
        self.name, self.site = name, site
        self.has_unknown_base: bool = has_unknown_base or any(b.has_unknown_base for b in bases)
        self.annotated: tuple[str, ...] = ()  # the fields of a dataclass
        # Keeping each class's last place gives Python's order for all usual hierarchies.
        inherited = [ancestor for base in bases for ancestor in base.mro]
        self.mro: tuple[Class, ...] = (self, *reversed(dict.fromkeys(reversed(inherited))))

    def defines(self, name: str) -> bool:
        """Whether it has the attribute itself, rather than from a base."""
        return self.slots.get(name, ABSENT) is not ABSENT

    def find(self, name: str, after: Class | None = None) -> Value:
        mro = self.mro
        if after is not None and after in mro:
            mro = mro[mro.index(after) + 1 :]
        for cls in mro:
            if name in cls.slots:
                found: Value = cls.slots[name]
                if found is not ABSENT:
                    return found
        return ABSENT


OUTPUTS = "<outputs>"  # the slot of a model's output object that has its tensors, as a tuple


class Instance(HeapObject):
    """Attributes are slots. The library keeps its own state in slots named `<like this>`."""

    __slots__ = ("cls", "guesses", "made_by", "name")
    IS_OPEN = "<is open>"  # the slot that says that code out of sight may set its attributes
    WAY_TO_TENSOR = "<way to tensor>"  # the slot of a model's output: what gives its result
    WAY_TO_LOSS = "<way to loss>"  # and what gives its loss, if it has one
    STANDS_FOR = "<stands for its module>"  # the slot of a wrapper that changes no result

    def __init__(self, cls: Class, made_by: Call | None = None) -> None:
        super().__init__({Instance.IS_OPEN: TRUE if cls.has_unknown_base else FALSE})
        self.cls, self.made_by = cls, made_by
        self.guesses: dict[str, Value] = {}  # attributes that were read but never seen set
        self.name: str | None = None  # the first variable or attribute that held it

    @property
    def is_open(self) -> bool:
        flag = self.slots[Instance.IS_OPEN]
        return flag is TRUE or (flag is not FALSE and bool(flag != FALSE))

    def get(self, name: str) -> Value:
        found: Value = self.slots.get(name, ABSENT)
        return found

    def attributes(self) -> Iterator[tuple[str, Value]]:
        for name, value in list(self.slots.items()):
            if value is not ABSENT and not name.startswith("<"):
                yield name, value


def is_instance(value: Value, cls: Class) -> bool:
    return isinstance(value, Instance) and cls in value.cls.mro


def seen_through(value: Value) -> Value:
    """The module, if `value` is either that or a wrapper that stands for it."""
    if type(value) is Either and isinstance(wrapper := value.then, Instance):
        if Instance.STANDS_FOR in wrapper.slots and wrapper.get("module") is value.otherwise:
            return value.otherwise
    return value


class Returned(NamedTuple):
    function: Function
    site: Site
    value: Value
