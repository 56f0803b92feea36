"""How a tensor reached an op: the ops that made it, and the expressions that passed it on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from torchpit.facts.autograd_graph import Node
from torchpit.facts.calls import Call
from torchpit.facts.events.core import Event
from torchpit.facts.events.ops import Discarded
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance
from torchpit.facts.tensors import Facts, Tensor
from torchpit.facts.values import Unknown, alternatives
from torchpit.models.torch.nn.tree import tensors_in
from torchpit.query.timeline import Trace
from torchpit.source.files import Site

_MOST_ANCESTORS = 2000
# Each element of the result is one of the first operand's.
_REARRANGING = (
    "view view_as reshape reshape_as flatten squeeze unsqueeze permute transpose t contiguous "
    "clone to slice index gather index_select expand expand_as repeat narrow select"
)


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


def user_of(call: Call) -> str:
    """The layer or op that a call runs, as a message names it."""
    if call.module is not None:
        return f"`{call.module.name or call.module.cls.name}`"
    return f"`{call.site.callee or call.site.brief}`"


def _facts_in(value: Value) -> Iterator[Facts]:
    for leaf in alternatives(value):
        tensor = leaf.shadow if isinstance(leaf, Unknown) else leaf
        if isinstance(tensor, Tensor):
            yield tensor.facts


def expression_of(call: Call, facts: Facts) -> Site | None:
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
    found = [exact] if (exact := expression_of(call, facts)) else []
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
        if len(matching) == 1 and not (exact and outer.site == call.site):
            found += matching
    return list(dict.fromkeys(found))


def facts_at(trace: Trace, site: Site) -> list[Facts]:
    """What a name held, if it was a tensor every time."""
    seen = [observation.seen for observation in trace.run.observations.by_site.get(site, ())]
    tensors = [one for one in seen if isinstance(one, Facts)]
    return tensors if len(tensors) == len(seen) else []


def holders(trace: Trace, facts: Facts) -> list[Site]:
    """The names that held the tensor or what it was computed from on its device, nearest first."""
    order = {node: index for index, node in enumerate(lineage(facts.node))}
    found = {
        site: order[seen.node]
        for site, observations in trace.run.observations.by_site.items()
        for _, _, seen in observations
        if isinstance(seen, Facts) and seen.node in order and seen.device == facts.device
    }
    return sorted(found, key=found.__getitem__)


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


def state_of(module: Instance) -> list[Facts]:
    """The parameters and buffers that move with a module, as the run left them."""
    return [t.facts for buffers in (False, True) for t in tensors_in(module, buffers=buffers)]
