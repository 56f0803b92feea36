"""Lays the calls of a run over the statements of one block, and names objects from there."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from torchpit.facts.autograd_graph import Node
from torchpit.facts.calls import Call
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance
from torchpit.facts.tensors import Facts
from torchpit.models.torch.nn.tree import is_module, modules_in
from torchpit.query.timeline import Trace
from torchpit.source import bindings
from torchpit.source.files import Site
from torchpit.source.syntax import ancestors, assigned_to, block_of, function_of, statement_of

_LONGEST_PATH = 3


class Block(NamedTuple):
    """Sibling statements, in one call of their function."""

    call: Call  # any that they make
    statements: list[Site]

    def index_of(self, call: Call | None) -> int | None:
        """Of the statement during which `call` ran."""
        function = function_of(self.call.site)
        for outer in call.stack() if call else ():
            is_own = self.call.scope in (outer.scope, outer.scope.parent)
            if is_own and function_of(outer.site) == function:
                for site in (outer.site, *ancestors(outer.site)):
                    if site in self.statements:
                        return self.statements.index(site)
        return None


def blocks_around(call: Call) -> Iterator[Block]:
    """Innermost first, and on through the callers."""
    for outer in {outer.site: outer for outer in call.stack()}.values():
        function = function_of(outer.site)
        around = [s for s in ancestors(outer.site) if function_of(s) == function]
        for statement in dict.fromkeys(map(statement_of, [outer.site, *around])):
            if function_of(statement) == function:
                yield Block(outer, block_of(statement))


def expression_that_made(node: Node, shared: Collection[Site] = ()) -> Site | None:
    """Where the program gets the tensor: the op, or the call of a helper that returns it."""
    sites = dict.fromkeys(call.site for call in node.call.stack()) if node.call else {}
    return next(
        (site for site in sites if site not in shared and not bindings.is_returned(site)), None
    )


def gives_tensor(trace: Trace, site: Site) -> bool:
    """Whether the expression, if a variable holds it, is never seen to be anything else."""
    named = assigned_to(site) or site
    if not named.is_dotted_name:
        return named is site
    seen = trace.run.observations.by_site.get(named, ())
    return any(isinstance(observation.seen, Facts) for observation in seen)


def _objects_named(trace: Trace, at: Site, *, globals_too: bool = True) -> dict[str, Instance]:
    """The variables that hold one object whenever the function around `at` mentions them."""
    function = function_of(at)
    seen: dict[str, set[object]] = {}
    for site, observations in trace.run.observations.by_site.items():
        name = getattr(site.node, "id", None) or getattr(site.node, "arg", None)
        if name and site.file is at.file:
            own = function_of(site)
            if own == function or (globals_too and own is None and not bindings.is_local(name, at)):
                real = [o for o in observations if o.entry.function is None] or observations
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
