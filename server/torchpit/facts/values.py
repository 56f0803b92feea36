"""Python's own kinds of values, and the unknown one."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from torchpit.facts.assumptions import Assumption, Assumptions, Kind
from torchpit.facts.conditions import Test, Truth
from torchpit.facts.dims import Dim, Poly, Symbol, from_symbol, unknown_integer
from torchpit.facts.dtypes import DType
from torchpit.facts.heap import ABSENT, HeapObject, Value, next_serial
from torchpit.source.files import Site

if TYPE_CHECKING:
    from torchpit.facts.autograd_graph import Node
    from torchpit.facts.tensors import Tensor


class Origin(NamedTuple):
    """Where a person wrote a device or an int: a literal, or arithmetic on `operands`."""

    site: Site
    operands: tuple[Value, ...] = ()


class Const(Value):
    """None, a bool, a number, a string, or a library's immutable value such as a dtype."""

    __slots__ = ("origin", "value")

    def __init__(self, value: Any, origin: Origin | None = None) -> None:
        self.value, self.origin = value, origin

    def __eq__(self, other: object) -> bool:
        if type(other) is not Const:
            return False
        return type(self.value) is type(other.value) and bool(self.value == other.value)

    def __ne__(self, other: object) -> bool:
        if type(other) is not Const:
            return True
        return type(self.value) is not type(other.value) or bool(self.value != other.value)

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"Const({self.value!r})"


NONE, TRUE, FALSE = Const(None), Const(True), Const(False)


class Integer(Value):
    """An int whose value is symbolic."""

    __slots__ = ("dim", "origin")

    def __init__(self, dim: Poly, origin: Origin | None = None) -> None:
        self.dim, self.origin = dim, origin

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Integer) and self.dim == other.dim

    def __hash__(self) -> int:
        return hash(self.dim)


def integer(dim: Dim, origin: Origin | None = None) -> Value:
    return Const(dim, origin) if isinstance(dim, int) else Integer(dim, origin)


def origin_of(value: Value) -> Origin | None:
    return value.origin if isinstance(value, (Const, Integer)) else None


class Slice(Value):
    __slots__ = ("start", "step", "stop")

    def __init__(self, start: Value = NONE, stop: Value = NONE, step: Value = NONE) -> None:
        self.start, self.stop, self.step = start, stop, step


class Either(Value):
    """One of two values that do not merge, such as a layer or None."""

    __slots__ = ("leaves", "merged", "otherwise", "serial", "test", "then")

    def __init__(self, test: Test, then: Value, otherwise: Value) -> None:
        self.test, self.then, self.otherwise = test, then, otherwise
        self.leaves: tuple[Value, ...] = alternatives(then) + alternatives(otherwise)
        self.merged: Value | None = None  # kept, so that every use sees the same symbols
        self.serial = next_serial()


def alternatives(value: Value) -> tuple[Value, ...]:
    return value.leaves if type(value) is Either else (value,)


def boolean(truth: Truth) -> Value:
    return (TRUE if truth else FALSE) if isinstance(truth, bool) else Either(truth, TRUE, FALSE)


ROLE = "<role>"  # the slot that holds what an unknown value has turned out to be


class Unknown(HeapObject):
    """A value that the analysis cannot see. It has identity, and may take a role from its use."""

    __slots__ = (
        "_dim",
        "aliases",
        "assumptions",
        "default",
        "depends",
        "dtype",
        "formula",
        "is_input",
        "is_numpys",
        "is_optional",
        "made_by",
        "member_of",
        "members",
        "operands",
        "parts",
        "python_type",
        "read_from",
        "reason",
        "shadow",
        "size_name",
        "truncated",
        "truth",
        "wraps",
    )

    def __init__(
        self,
        reason: str,
        python_type: type | None = None,
        *,
        is_input: bool = False,
        depends: int = 0,
        aliases: tuple[Value, ...] = (),
        shadow: Tensor | None = None,
        dim: Dim | None = None,
    ) -> None:
        self.serial, self.slots = next_serial(), {}
        self.reason = reason
        # What it is, for each kind of value that it may turn out to be.
        self.python_type = python_type
        self.shadow = shadow  # if it is a tensor
        self._dim = dim  # if it is an int
        self.size_name: str | None = None  # for that int: the first variable that held it
        self.truncated: Dim | None = None  # what `int` makes of a float
        self.dtype: DType | None = None  # what NumPy makes of a number
        self.is_numpys = False  # as a number it is one of NumPy's, and none of Python's own
        self.is_optional = False  # its type was learnt where a test had ruled out None
        self.truth: Truth | None = None  # what `if` makes of a comparison
        self.members: dict[Hashable, Unknown] = {}  # of an object, so that `cfg.width` is one value
        # What it is in a run with no flags, and what that rests on.
        self.default: Value | None = None
        self.assumptions: Assumptions = ()
        # Where it comes from.
        self.is_input = is_input  # straight from a caller outside the program
        self.member_of: tuple[Value, str] | None = None
        self.made_by: str | None = None  # the harmless external function that returned it
        self.wraps: tuple[Value, ...] = ()  # what the call that made it was given
        self.operands: tuple[Value, ...] = ()  # of the arithmetic that gave it
        self.parts: tuple[Value, ...] = ()  # of a path, if it is one that was joined
        self.formula: tuple[str, tuple[Value, ...]] | None = None  # of a path, a stream, a ratio
        self.read_from: Node | None = None  # the tensor out of which Python or NumPy took it
        # What can be reached through it.
        self.depends = depends  # the graph nodes from which it may have been computed
        self.aliases = aliases  # known objects that it may be, or be a part of

    @property
    def dim(self) -> Dim:
        """What it is, if it is an int."""
        if self._dim is None:
            self._dim = unknown_integer(self.member_of[1] if self.member_of else self.size_name)
        return self._dim

    @dim.setter
    def dim(self, dim: Dim) -> None:
        self._dim = dim

    @property
    def is_modified(self) -> bool:
        """Whether the program has written to it since it was made."""
        return bool(self.slots)

    @property
    def has_dim(self) -> bool:
        return self._dim is not None

    def __repr__(self) -> str:
        return f"Unknown({self.reason!r})"


class Forgotten(Unknown):
    """It stands for values that the analysis once knew, so a test of it may have one outcome."""

    __slots__ = ()


def setting(label: str, default: Value, python_type: type | None = None, source: str = "") -> Value:
    """A value that the user can change. `label` is like "--size", "width=" or "model.width:"."""
    if (
        isinstance(default, Integer)
        and default.origin
        and default.origin.site.file.is_config
        and python_type in (None, int)
    ):
        return default  # a flag whose default comes from a config
    shown = (
        f"{label}{'' if label.endswith('=') else ' '}{default.value!r}"
        if isinstance(default, Const)
        else label
    )
    origin = origin_of(default)
    assumptions = (Assumption(Kind.DEFAULT, shown, origin and origin.site, source),)
    if isinstance(default, Const):
        if type(default.value) is int and python_type in (None, int):
            name = label.strip("-=:").rpartition(".")[2].replace("-", "_")
            symbol = Symbol(name, minimum=None, usual=default.value, assumptions=assumptions)
            return Integer(from_symbol(symbol), default.origin)
        if default.value is not None:
            python_type = python_type or type(default.value)
    unknown = Unknown("a setting", python_type if default != NONE else None)
    unknown.default, unknown.assumptions = default, assumptions
    return unknown


def is_number(value: Value) -> bool:
    """Whether `value` is surely a Python number, and so no tensor."""
    if type(value) is Const:
        return isinstance(value.value, (int, float, complex))
    if type(value) is Either:
        return all(map(is_number, value.leaves))
    if isinstance(value, Unknown):
        if value.python_type is None and value.operands and all(map(is_number, value.operands)):
            return True
        return value.python_type in (int, float, bool)
    return type(value) is Integer


def is_numpy_scalar(value: Value) -> bool:
    return isinstance(value, Unknown) and value.is_numpys


class Dict(HeapObject):
    """Each key, a `Const` or a tuple of them, is a slot. Slots named by a string are no keys."""

    __slots__ = ("factory", "is_computed")
    IS_OPEN = "<is open>"  # the slot that says that it has keys which are not known

    def __init__(self, entries: dict[Any, Value] | None = None, *, is_open: bool = False) -> None:
        super().__init__(dict(entries or {}))
        self.slots[Dict.IS_OPEN] = TRUE if is_open else FALSE
        self.factory: Value | None = None  # of a defaultdict
        self.is_computed = False  # a comprehension gave it keys that are not known

    @property
    def is_open(self) -> bool:
        flag = self.slots[Dict.IS_OPEN]
        return flag is TRUE or (flag is not FALSE and bool(flag != FALSE))

    def entries(self) -> dict[Any, Value]:
        """An entry that exists on only some paths has `ABSENT` among its alternatives."""
        return {k: v for k, v in self.slots.items() if type(k) is not str and v is not ABSENT}


class Lazy(Value):
    """An iterable that runs code for each element, as a generator does."""

    __slots__ = ("holds",)

    def __init__(self, holds: tuple[Value, ...]) -> None:
        self.holds = holds


class External(Value):
    """A dotted name in a package outside the workspace, which the tables do not describe."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def __eq__(self, other: object) -> bool:
        return isinstance(other, External) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)
