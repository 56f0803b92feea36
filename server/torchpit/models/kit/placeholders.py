"""Tensors that stand for others, whose sizes must not be taken at their word."""

from __future__ import annotations

from torchpit.engine.world import World
from torchpit.facts.dims import unknown_integer, unknown_size
from torchpit.facts.heap import Value
from torchpit.facts.shapes import OpenShape
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import Integer, alternatives, integer


def forget_if_empty(world: World, attribute: Value) -> None:
    """`self.anchors = torch.empty(0)` waits for a hook or a method to replace it."""
    for held in alternatives(attribute):
        one = held.tensor if isinstance(held, Array) else held
        if isinstance(one, Tensor) and one.facts.shape == (0,):
            facts = one.facts._replace(shape=OpenShape(), layout=None, dtype=None, device=None)
            world.heap.write(one, Tensor.FACTS, facts)


def another_like(sample: Value) -> Value:
    """A further element of a list of unknown length, as the next level of a feature pyramid."""
    if isinstance(sample, Integer):
        return integer(unknown_integer())
    if not isinstance(sample, Tensor) or sample.is_parameter:
        return sample
    facts, dims = sample.facts, sample.dims
    if dims is None:
        tail = getattr(sample.shape, "tail", ())
        shape = OpenShape(tuple(d if isinstance(d, int) else unknown_size() for d in tail))
        return Tensor(facts._replace(shape=shape, layout=None), sample.base)
    sizes = (*dims[:1], *(d if isinstance(d, int) else unknown_size() for d in dims[1:]))
    return (
        sample if sizes == dims else Tensor(facts._replace(shape=sizes, layout=None), sample.base)
    )
