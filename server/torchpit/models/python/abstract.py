"""Which values belong to the abstract classes of `typing`, `collections.abc` and `numbers`.

Ranges, sets and iterators are all described as lists or tuples, so `Set`, `Iterator` and the other
classes that would tell them apart stay undecided.
"""

from __future__ import annotations

from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Bound, Class, Function, Instance, Native
from torchpit.facts.values import External, Unknown
from torchpit.models.kit.classes import (
    ARRAY,
    BOOL,
    DICT,
    FLOAT,
    INT,
    LIST,
    NONE_TYPE,
    STR,
    TENSOR,
    TUPLE,
    class_of,
)

_COLLECTIONS = (LIST, TUPLE, STR, DICT, TENSOR, ARRAY)
_BUILT_IN = frozenset({*_COLLECTIONS, INT, FLOAT, NONE_TYPE})
_MEMBERS: dict[str, tuple[Class, ...]] = {
    **dict.fromkeys(("Iterable", "Sized", "Container", "Collection"), _COLLECTIONS),
    **dict.fromkeys(("Mapping", "MutableMapping", "Dict"), (DICT,)),
    **dict.fromkeys(("MutableSequence", "List"), (LIST,)),
    **dict.fromkeys(("Number", "Complex", "Real"), (INT, FLOAT)),
    **dict.fromkeys(("Rational", "Integral"), (INT,)),
    "Sequence": (LIST, TUPLE, STR),
    "Tuple": (TUPLE,),
    "Reversible": (LIST, TUPLE, STR, DICT, TENSOR),
    "Hashable": (TUPLE, STR, INT, FLOAT, NONE_TYPE, TENSOR),
    "Callable": (),
}
# Any object with the method belongs to these.
_METHODS = {
    "Iterable": "__iter__",
    "Sized": "__len__",
    "Container": "__contains__",
    "Callable": "__call__",
}
_CLASS_OF_TYPE: dict[type | None, Class] = {int: INT, bool: BOOL, float: FLOAT, str: STR}


def belongs_to(value: Value, wanted: External) -> bool | None:
    """As `isinstance`. None if the value or the class is not known well enough."""
    home, _, name = wanted.name.rpartition(".")
    if home not in ("typing", "collections.abc", "collections", "numbers") or name not in _MEMBERS:
        return None
    if isinstance(value, (Function, Native, Bound)):
        return name in ("Callable", "Hashable")
    cls = _CLASS_OF_TYPE.get(value.python_type) if isinstance(value, Unknown) else class_of(value)
    if cls is None:
        return None
    if isinstance(value, Instance):
        return True if name in _METHODS and cls.find(_METHODS[name]) is not ABSENT else None
    if isinstance(value, Unknown) and cls is FLOAT and name in ("Rational", "Integral"):
        return None  # `float` stands for any number there
    if _BUILT_IN.isdisjoint(cls.mro):
        return None
    return any(member in cls.mro for member in _MEMBERS[name])
