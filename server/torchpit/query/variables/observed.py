"""What the variables and attributes held in the runs that were seen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance
from torchpit.facts.runs import Observation
from torchpit.facts.tensors import Facts
from torchpit.models.torch.nn.tree import is_module, modules_in
from torchpit.query.syntax import assigned_to, function_of
from torchpit.query.trace import Trace
from torchpit.query.variables.bindings import is_local
from torchpit.source.files import Site

__all__ = [
    "first_tensor_at", "gives_tensor", "held_at", "names_for", "observations", "path_to",
    "path_to_layer", "tensors_at",
]  # fmt: skip

_LONGEST_PATH = 3


def held_at(trace: Trace, site: Site) -> Sequence[Observation]:
    """Each time that a name was a tensor, an object or unknown here: (entry, time, seen)."""
    return trace.run.observations.by_site.get(site, ())


def observations(trace: Trace) -> Iterator[tuple[Site, Observation]]:
    """`held_at` for every site."""
    for site, found in trace.run.observations.by_site.items():
        for observation in found:
            yield site, observation


def tensors_at(trace: Trace, site: Site) -> list[Facts]:
    """What a name held, if it was a tensor every time."""
    seen = [observation.seen for observation in held_at(trace, site)]
    tensors = [one for one in seen if isinstance(one, Facts)]
    return tensors if len(tensors) == len(seen) else []


def first_tensor_at(trace: Trace, site: Site) -> Facts | None:
    """The tensor that a name held when it was first read or assigned here."""
    seen = (observation.seen for observation in held_at(trace, site))
    return next((facts for facts in seen if isinstance(facts, Facts)), None)


def names_for(trace: Trace, value: object, within: Site) -> list[Site]:
    """The variables and attributes in a statement that held this object whenever they ran."""
    return sorted(
        (
            site
            for site, found in trace.run.observations.by_site.items()
            if site.file is within.file and within.includes_line(site.line)
            for seen in [[o.seen for o in found if o.entry is found[0].entry]]
            if all(one is value for one in seen) and site.is_dotted_name
        ),
        key=lambda site: site.span,
    )


def gives_tensor(trace: Trace, site: Site) -> bool:
    """Whether the expression, if a variable holds it, is never seen to be anything else."""
    named = assigned_to(site) or site
    if not named.is_dotted_name:
        return named is site
    return first_tensor_at(trace, named) is not None


def _objects_named(trace: Trace, at: Site, *, globals_too: bool = True) -> dict[str, Instance]:
    """The variables that hold one object whenever the function around `at` mentions them."""
    function = function_of(at)
    seen: dict[str, set[object]] = {}
    for site, found in trace.run.observations.by_site.items():
        name = getattr(site.node, "id", None) or getattr(site.node, "arg", None)
        if name and site.file is at.file:
            own = function_of(site)
            if own == function or (globals_too and own is None and not is_local(name, at)):
                real = [o for o in found if o.entry.function is None] or found
                held = (o.seen if isinstance(o.seen, Instance) else None for o in real)
                seen.setdefault(name, set()).update(held)
    return {
        name: value
        for name, values in seen.items()
        if len(values) == 1 and isinstance(value := values.pop(), Instance)
    }


def path_to(trace: Trace, wanted: Value, at: Site) -> str | None:
    """The shortest expression, such as `self.encoder`, that gives the object at a site."""
    own, every = (_objects_named(trace, at, globals_too=flag) for flag in (False, True))
    return _path_from(own, wanted) or _path_from(every, wanted)


def _path_from(level: dict[str, Instance], wanted: Value) -> str | None:
    visited: set[Instance] = set()
    for _ in range(_LONGEST_PATH + 1):
        if path := next((path for path, value in level.items() if value is wanted), None):
            return path
        visited |= set(level.values())
        level = {
            f"{path}.{name}": value
            for path, owner in level.items()
            for name, value in owner.attributes()
            if isinstance(value, Instance) and name.isidentifier() and value not in visited
        }
    return None


def path_to_layer(trace: Trace, layer: Instance, at: Site) -> str | None:
    """Like `path_to`, and through numbered containers too, as in `model.classifier[6]`."""
    for name, model in _objects_named(trace, at, globals_too=True).items():
        inner = modules_in(model).get(layer) if is_module(model) else None
        if inner:
            return name + "".join(f"[{p}]" if p.isdigit() else f".{p}" for p in inner.split("."))
    return path_to(trace, layer, at)
