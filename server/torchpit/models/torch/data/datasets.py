"""`Dataset` and the datasets that wrap tensors or other datasets."""

from __future__ import annotations

import math

from torchpit.engine.joins import dim_of
from torchpit.engine.live_calls import LiveCall
from torchpit.facts.dims import Dim, unknown_size
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance
from torchpit.facts.sequences import Items, List, Many, Tuple, exact, samples, unknown_items
from torchpit.facts.values import NONE, TRUE, Const, Unknown, integer
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.conversions import as_elements, as_tensor
from torchpit.models.kit.registry import function, library_class, method
from torchpit.models.kit.rows import takes
from torchpit.models.torch.data.labels import fair_index, is_fair_index
from torchpit.models.torch.data.wrappers import argument, keeps_arguments, length_of, own

DATASET = library_class("torch.utils.data.Dataset")
ITERABLE_DATASET = library_class("torch.utils.data.IterableDataset", DATASET)
TENSOR_DATASET = library_class("torch.utils.data.TensorDataset", DATASET)
SUBSET = library_class("torch.utils.data.Subset", DATASET)
CONCAT_DATASET = library_class("torch.utils.data.ConcatDataset", DATASET)
_IS_RANDOM = "<is random>"


def any_index() -> Value:
    return integer(unknown_size(minimum=0))


def indices(count: Dim) -> Items:
    return (Many((any_index(),), (any_index(),), count),)


method(DATASET, "__init__")(lambda _: NONE)
method(DATASET, "__add__")(lambda call: call.run(CONCAT_DATASET, List(call.args)))


@method(TENSOR_DATASET, "__init__")
def _init_tensors(call: LiveCall) -> Value:
    tensors = [as_tensor(call, value) for value in call.args[1:]]
    call.machine.set_attribute(argument(call, 0), "tensors", Tuple([*tensors, *call.rest]), call)
    return NONE


@method(TENSOR_DATASET, "__getitem__")
def _row(call: LiveCall) -> Value:
    tensors = as_elements(call.world, own(call, "tensors"))
    if tensors is None:
        return Tuple(unknown_items("a row of a tensor"))
    return Tuple(call.machine.item(tensor, argument(call, 1), call) for tensor in tensors)


@method(TENSOR_DATASET, "__len__")
def _row_count(call: LiveCall) -> Value:
    tensors = as_elements(call.world, own(call, "tensors"))
    return integer(length_of(call, tensors[0]) if tensors else unknown_size())


keeps_arguments(SUBSET, "dataset, indices")
method(SUBSET, "__len__")(lambda call: integer(length_of(call, own(call, "indices"))))


@method(SUBSET, "__getitem__")
def _chosen(call: LiveCall) -> Value:
    if dim_of(call.world.single(argument(call, 1))) is None:
        return Unknown("perhaps several samples")
    is_fair = own(call, _IS_RANDOM) == TRUE and is_fair_index(argument(call, 1))
    return call.machine.item(own(call, "dataset"), fair_index() if is_fair else any_index(), call)


keeps_arguments(CONCAT_DATASET, "datasets")


@method(CONCAT_DATASET, "__getitem__")
def _from_any_part(call: LiveCall) -> Value:
    parts = list(samples(call.machine.items(own(call, "datasets"), call)))
    position = any_index()

    def read(rest: list[Value]) -> Value:
        if len(rest) == 1:
            return call.machine.item(rest[0], any_index(), call)
        is_first = call.world.conditions.test(("part", position, len(rest)))
        return call.world.branch(is_first, lambda: read(rest[:1]), lambda: read(rest[1:]))

    return read(parts) if 0 < len(parts) <= 8 else Unknown("a sample of one of many datasets")


@method(CONCAT_DATASET, "__len__")
def _total_length(call: LiveCall) -> Value:
    parts = as_elements(call.world, own(call, "datasets"))
    return integer(sum(length_of(call, part) for part in parts) if parts else unknown_size())


@function("torch.utils.data.random_split")
@takes("dataset, lengths, generator=None")
def _random_split(a: Arguments) -> Value:
    def subset(count: Dim) -> Value:
        part = Instance(SUBSET, a.record)
        part.slots.update(dataset=a["dataset"], indices=List(indices(count)))
        part.slots[_IS_RANDOM] = TRUE
        return part

    lengths = exact(a.call.machine.items(a["lengths"], a.call))
    if lengths is None:
        return List([Many((subset(unknown_size()),), (subset(unknown_size()),), unknown_size())])
    resolved = [a.world.single(value) for value in lengths]
    return List(map(subset, _split_sizes(resolved, length_of(a.call, a["dataset"]))))


def _split_sizes(lengths: list[Value], total: Dim) -> list[Dim]:
    """Numbers that sum to 1 are shares, and what rounding leaves over is dealt out in turn."""
    shares = [v.value for v in lengths if isinstance(v, Const) and type(v.value) in (int, float)]
    if len(shares) < len(lengths) or not math.isclose(sum(shares), 1):
        return [unknown_size() if (dim := dim_of(v)) is None else dim for v in lengths]
    if not isinstance(total, int):
        return [unknown_size() for _ in shares]
    sizes = [math.floor(total * share) for share in shares]
    return [size + (position < total - sum(sizes)) for position, size in enumerate(sizes)]
