"""How each class of the trace is built, so that any value can be compared or copied."""

from __future__ import annotations

from enum import Enum
from functools import cache

from torchpit.facts.assumptions import Assumption
from torchpit.facts.autograd_graph import Node, Storage
from torchpit.facts.calls import Call
from torchpit.facts.conditions import Condition
from torchpit.facts.devices import Device
from torchpit.facts.dims import Poly, Symbol
from torchpit.facts.events.core import Entry, Event, Pass
from torchpit.facts.heap import ABSENT, HeapObject, Value
from torchpit.facts.objects import Deferred, Function
from torchpit.facts.sequences import Many, Optional
from torchpit.facts.tensors import Facts
from torchpit.facts.values import Either
from torchpit.source.files import Site

ATOM = "atom"  # holds nothing that a run makes
TUPLE = "tuple"  # or a frozenset
LIST = "list"  # or a set
DICT = "dict"
FROZEN = "frozen"  # an object that is no more than its fields
ENTITY = "entity"  # an object with identity, whose fields may change

_FORMS: tuple[tuple[str, tuple[type, ...]], ...] = (
    (ATOM, (Site, Assumption, Device, Enum, type(ABSENT))),
    (TUPLE, (tuple, frozenset)),
    (LIST, (list, set)),
    (DICT, (dict,)),
    (ENTITY, (HeapObject, Either, Function, Deferred, Symbol, Storage, Node, Condition)),
    (ENTITY, (Call, Event, Pass)),
    (FROZEN, (Value, Poly)),
)


class _Forms(dict[type, str]):
    def __missing__(self, cls: type) -> str:
        self[cls] = next((form for form, bases in _FORMS if issubclass(cls, bases)), ATOM)
        return self[cls]


FORM_OF = _Forms()
ATOMS = frozenset({type(None), bool, int, str, type, Site, Entry})  # the commonest
COMPARED_BY_IDENTITY = (Facts, Many, Optional)  # by joins and widening


@cache
def _slots_of(cls: type) -> tuple[str, ...]:
    names = (name for base in cls.__mro__ for name in vars(base).get("__slots__", ()))
    return tuple(name for name in names if name != "__weakref__")


def fields_of(instance: object) -> tuple[str, ...]:
    cls: type = type(instance)
    return (*_slots_of(cls), *getattr(instance, "__dict__", ()))


def traits_of(node: Node) -> tuple[object, ...]:
    """The plain facts that a model asks of an operand's node."""
    own = node.op, node.requires_grad, node.holds_data, node.is_presumed, node.assumed
    return *own, not node.inputs, node.leaf is None
