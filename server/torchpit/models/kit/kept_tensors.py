"""Notes the tensors that outlive a pass through a loop, in a list or in a running sum."""

from __future__ import annotations

from torchpit.engine.joins import depends_on
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.events.gradients import Kept
from torchpit.facts.heap import Value
from torchpit.facts.sequences import Items, samples
from torchpit.facts.tensors import Facts, Tensor
from torchpit.facts.values import Unknown, alternatives
from torchpit.source.files import Site


def _with_graph(call: LiveCall, value: Value) -> Facts | None:
    value = call.world.resolve(value)
    tensor = value.shadow if isinstance(value, Unknown) else value
    if isinstance(tensor, Tensor) and tensor.facts.node.bit and not tensor.facts.is_leaf:
        return tensor.facts
    return None


def note_append(call: LiveCall, owner: Value, items: Items) -> None:
    """Comes before the list grows."""
    if not call.world.passes or len(call.written) != 2:
        return
    if (facts := _with_graph(call, call.args[-1])) is None:
        return
    held = 0
    for element in (leaf for sample in samples(items) for leaf in alternatives(sample)):
        own = _with_graph(call, element)
        if own is None and isinstance(element, Unknown) and not element.depends:
            return  # code out of sight fills the list too, and may empty it
        held |= depends_on(element) if own is None else own.node.bit
    call.world.emit(Kept(call.record, facts, call.written[1][0], owner, held, facts.node))


def note_sum(call: LiveCall, held: int, term: tuple[Site, Value], total: Value) -> None:
    """`total` takes the place of a sum that had reached the nodes `held`."""
    facts, result = _with_graph(call, term[1]), _with_graph(call, total)
    if call.world.passes and facts is not None and result is not None:
        call.world.emit(Kept(call.record, facts, term[0], None, held, result.node))
