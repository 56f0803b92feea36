"""What a loader hands to its workers, and which of that `pickle` refuses."""

from __future__ import annotations

from collections.abc import Iterator

from torchpit.engine.world import World
from torchpit.facts.calls import Call
from torchpit.facts.events.loading import Held, LoaderOptions
from torchpit.facts.heap import ABSENT, HeapObject, Value
from torchpit.facts.objects import Bound, Function, Instance, Native
from torchpit.facts.sequences import List, Tuple, samples
from torchpit.facts.values import Dict
from torchpit.source.syntax import function_of

_MOST_VALUES = 300
_OWN_PICKLING = ("__getstate__", "__reduce__", "__reduce_ex__")


def held_by(world: World, options: LoaderOptions) -> Iterator[Held]:
    """What surely goes to a worker, outermost first."""
    pending = [
        Held(getattr(options, name), name, ())
        for name in ("dataset", "collate_fn", "worker_init_fn")
    ]
    seen: set[int] = set()
    for held in pending:
        value = world.resolve(held.value)
        if id(value) not in seen and len(seen) < _MOST_VALUES:
            seen.add(id(value))
            yield held._replace(value=value)
            for name, part in _parts(value):
                path = None if name is None or held.path is None else (*held.path, name)
                pending.append(Held(part, held.option, path))


def _parts(value: Value) -> Iterator[tuple[str | None, Value]]:
    unnamed: list[Value] = []
    if isinstance(value, Instance):
        if all(value.cls.find(name) is ABSENT for name in _OWN_PICKLING):
            yield from value.attributes()
            # A transform of torchvision keeps its constructor's call.
            kept = value.get("<options>")
            if isinstance(kept, HeapObject) and isinstance(made := kept.slots.get("call"), Call):
                unnamed = [*made.args, *made.kwargs.values()]
    elif isinstance(value, (List, Tuple)):
        unnamed = list(samples(value.items))
    elif isinstance(value, Dict):
        unnamed = [*value.entries().values(), *filter(None, [value.factory])]
    elif isinstance(value, Bound):
        unnamed = [value.receiver]
    elif isinstance(value, Native) and value.name == "partial":
        unnamed = list(value.holds)
    yield from ((None, part) for part in unnamed)


def cannot_be_pickled(value: Value) -> bool:
    """`pickle` stores functions and classes by name, so they must be at the top of a module."""
    if isinstance(value, Function):
        if getattr(value.node, "decorator_list", None):  # `wraps` lends it a name
            return False
        return value.name == "<lambda>" or value.closure.parent is not None
    if isinstance(value, Instance) and value.cls.site is not None:
        has_own_way = any(value.cls.find(name) is not ABSENT for name in _OWN_PICKLING[1:])
        return not has_own_way and function_of(value.cls.site) is not None
    return False
