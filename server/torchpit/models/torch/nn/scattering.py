"""Which arguments of `DataParallel` have one element for each sample, and yet are not split."""

from __future__ import annotations

from collections.abc import Iterator

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import Dim, as_symbol, exactly, is_equal
from torchpit.facts.events.modules import UnsplitArgument
from torchpit.facts.heap import Value
from torchpit.facts.sequences import List, Tuple, exact, length, samples
from torchpit.facts.shapes import is_constant
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import Const, Dict, Integer, Unknown, is_number

_LONGEST_OPTION = 6  # a shorter list of constants is more likely sizes or names of outputs


def note_unsplit_arguments(call: LiveCall, inputs: list[Value]) -> None:
    parts = [(given, part) for given in inputs for part in _parts(call, given)]
    batches = [part.dims[0] for _, part in parts if isinstance(part, Tensor) and part.dims]
    for given, part in parts:
        site = next((at for at, value in call.written if call.world.resolve(value) is given), None)
        if isinstance(part, Array) and part.tensor.dims:
            if _is_batch(part.tensor.dims[0], batches):
                call.world.emit(UnsplitArgument(call.record, site, part.tensor.dims[0], False))
        elif isinstance(part, (List, Tuple)) and _is_batch(length(part.items), batches):
            elements = [call.world.single(element) for element in samples(part.items)]
            if _are_samples(part, elements, batches):
                holds_tensors = any(isinstance(element, Tensor) for element in elements)
                call.world.emit(
                    UnsplitArgument(call.record, site, length(part.items), holds_tensors)
                )


def _parts(call: LiveCall, given: Value) -> Iterator[Value]:
    if isinstance(given, Dict):
        yield from map(call.world.resolve, given.entries().values())
    else:
        yield given


def _is_named_batch(size: Dim) -> bool:
    symbol = as_symbol(size)
    return symbol is not None and symbol.name == "batch"


def _is_batch(size: Dim, batches: list[Dim]) -> bool:
    if exactly(size) in (0, 1):
        return False
    return _is_named_batch(size) or any(is_equal(size, batch) for batch in batches)


def _are_samples(sequence: List | Tuple, elements: list[Value], batches: list[Dim]) -> bool:
    """A length that equals the batch size may be chance, as with the levels of a pyramid."""
    size = length(sequence.items)
    firsts = [e.dims[0] for e in elements if isinstance(e, Tensor) and e.dims]
    if firsts and all(any(is_equal(n, batch) for batch in (size, *batches)) for n in firsts):
        return False
    if _is_named_batch(size):
        return True
    if isinstance(sequence, Tuple) and sequence.kind == "size":
        return False
    listed = exact(sequence.items)
    if listed is None or len(listed) > _LONGEST_OPTION:
        return True
    return not any(
        isinstance(element, (Const, Integer))
        or (isinstance(element, Unknown) and not is_number(element))
        or (isinstance(element, Tensor) and not is_constant(element.shape))
        or isinstance(element, (List, Tuple))
        for element in elements
    )
