"""How a tensor reached an op: the ops that made it, and the expressions that passed it on."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import Literal

from torchpit.facts.autograd_graph import Node
from torchpit.facts.calls import Call
from torchpit.facts.events.core import Event
from torchpit.facts.events.ops import Discarded
from torchpit.facts.heap import Value
from torchpit.facts.sequences import List, Tuple, exact
from torchpit.facts.shapes import settled
from torchpit.facts.tensors import Facts, Tensor
from torchpit.facts.values import Unknown, alternatives
from torchpit.query import syntax, variables
from torchpit.query.tensors import facts_of
from torchpit.query.trace import Trace
from torchpit.source.files import Site

__all__ = [
    "argument_holding", "carriers", "definition_of", "expression_for", "expression_that_made",
    "history", "last_reshaping", "lineage", "lost_conversion", "passed_from", "producer",
    "written_arguments",
]  # fmt: skip

_MOST_ANCESTORS = 2000
# Each element of the result is one of the first operand's.
_REARRANGING = (
    "view view_as reshape reshape_as flatten squeeze unsqueeze permute transpose t contiguous "
    "clone to slice index gather index_select expand expand_as repeat narrow select"
)
_LONGEST_HISTORY = 200


def lineage(node: Node) -> list[Node]:
    """A node and those from which it was computed, the nearest first."""
    found, seen = [node], {node}
    for current in found:
        if len(found) < _MOST_ANCESTORS:
            fresh = [parent for parent in dict.fromkeys(current.inputs) if parent not in seen]
            seen.update(fresh)
            found += fresh
    return found


def producer(node: Node) -> Node:
    """The op that computed the elements, looking through those that only move them about."""
    while node.inputs and node.op in _REARRANGING.split():
        node = node.inputs[0]
    return node


def _facts_in(value: Value) -> Iterator[Facts]:
    for leaf in alternatives(value):
        tensor = leaf.shadow if isinstance(leaf, Unknown) else leaf
        if isinstance(tensor, Tensor):
            yield tensor.facts


def argument_holding(call: Call, facts: Facts) -> Site | None:
    """The operand or argument, written at this call's place, that is the tensor."""
    written = [
        (site, own)
        for outer in call.stack()
        if outer.site == call.site
        for site, value in outer.written
        for own in _facts_in(value)
    ]
    exact = [site for site, own in written if own.node is facts.node]
    shared = [site for site, own in written if own.storage is facts.storage]
    return next(iter(exact or shared), None)


def carriers(call: Call, facts: Facts, fact: Literal["dtype", "device"]) -> list[Site]:
    """The arguments that handed the tensor its dtype or device, from this call outwards.

    They end at the outermost call of a module.
    """
    nodes, origin = set(lineage(facts.node)), getattr(facts.origins, fact)
    found = [own_site] if (own_site := argument_holding(call, facts)) else []
    calls = list(call.stack())
    last = max((i for i, outer in enumerate(calls) if outer.module is not None), default=0)
    for outer in calls[: last + 1]:
        matching = {
            site
            for site, value in outer.written
            for own in _facts_in(value)
            if own.node in nodes
            and getattr(own, fact) == getattr(facts, fact)
            and getattr(own.origins, fact) is origin
        }
        if len(matching) == 1 and not (own_site and outer.site == call.site):
            found += matching
    return list(dict.fromkeys(found))


def _with_templates(node: Node) -> set[Node]:
    """Its lineage, and that of each `x` whose dtype and device `zeros_like(x)` or its kin took."""
    nodes = set(lineage(node))
    for call in [step.call for step in nodes if step.call is not None]:
        name = call.site.callee or ""
        if call.args and (name.endswith("_like") or name.startswith("new_")):
            nodes.update(*(lineage(template.node) for template in _facts_in(call.args[0])))
    return nodes


def lost_conversion(trace: Trace, fault: Event, facts: Facts, *names: str) -> Discarded | None:
    """An earlier statement such as `x.cuda()`, which was meant to convert this tensor."""
    candidates = [e for e in trace.with_same_run(Discarded, fault) if e.site.callee in names]
    nodes = _with_templates(facts.node) if candidates else set()
    earlier = (e for e in candidates if e.at.time < fault.at.time and e.facts.node in nodes)
    return next(earlier, None)


def history(node: Node) -> Iterator[Node]:
    """A node, then the first operand of each op in turn."""
    for _ in range(_LONGEST_HISTORY):
        yield node
        if not node.inputs:
            return
        node = node.inputs[0]


def last_reshaping(node: Node) -> Node:
    """The op that gave a tensor its shape, before those that keep it."""
    for step in history(node):
        before = step.inputs[0].shape if step.inputs else None
        if before is None or step.shape is None or settled(before) != settled(step.shape):
            return step
    return node


def written_arguments(call: Call) -> Iterator[tuple[Site, Value]]:
    """What the source passes where `call` happens, with the elements of lists written out."""
    for outer in call.stack():
        if outer.site != call.site:
            return
        for site, value in outer.written:
            yield site, value
            items = exact(value.items) if isinstance(value, List | Tuple) else None
            yield from zip(syntax.elements_of(site) or (), items or (), strict=False)


def expression_for(call: Call, node: Node) -> Site | None:
    """How the source spells an operand of `call`."""
    for site, value in written_arguments(call):
        if (facts := facts_of(value)) is not None and facts.node is node:
            return site
    return None


def passed_from(site: Site, call: Call) -> tuple[Site, Call] | None:
    """If `site`, a part of `call`, is a parameter: what the caller passes for it."""
    parameter, caller = variables.parameter_in(site), call.parent
    if parameter is None or caller is None or not caller.written:
        return None
    name, position = parameter
    receivers = len(caller.args) - len(syntax.positional_arguments(caller.site) or ())
    if receivers not in (0, 1) or position < receivers or caller.has_unknown_args:
        return None
    argument = syntax.argument_of(caller.site, name, position - receivers)
    return None if argument is None else (argument, caller)


def definition_of(site: Site, call: Call | None) -> Site:
    """Follows a name that is written at `call` through assignments and parameters."""
    while call is not None and call.parent is not None and call.parent.site == call.site:
        call = call.parent
    for _ in range(_LONGEST_HISTORY):
        if call is not None and (passed := passed_from(site, call)):
            site, call = passed
        elif (value := variables.assigned_value(site)) is not None:
            site = value
        else:
            break
    return site


def expression_that_made(node: Node, shared: Collection[Site] = ()) -> Site | None:
    """Where the program gets the tensor: the op, or the call of a helper that returns it."""
    sites = dict.fromkeys(call.site for call in node.call.stack()) if node.call else {}
    return next(
        (site for site in sites if site not in shared and not syntax.is_returned(site)), None
    )
