"""Look-up tables."""

from __future__ import annotations

from torchpit.facts.dtypes import DType
from torchpit.facts.faults.positions import IndexIsNotInteger, IndexOutOfRange
from torchpit.facts.heap import Value
from torchpit.facts.objects import Descriptor
from torchpit.facts.shapes import Shape, known_tail, unknown_dims
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, integer
from torchpit.models.kit import choices, printed
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.classes import PARAMETER
from torchpit.models.kit.conversions import as_tensor
from torchpit.models.kit.registry import native
from torchpit.models.kit.results import Saves, change_facts, set_requires_grad
from torchpit.models.kit.rows import Recipe, compute, op, takes
from torchpit.models.torch.nn.class_ranges import stray_value
from torchpit.models.torch.nn.layers import FACTORY, add_parameter, layer, store, through
from torchpit.models.torch.nn.module import this_module
from torchpit.models.torch.nn.operands import (
    is_row_major,
    optional_flag,
    ranked_like,
    sizes_of,
    uncopied,
)


def _check_indices(a: Arguments) -> None:
    a.note_check(IndexIsNotInteger, a.input.facts.dtype in (DType.int32, DType.int64))
    if a.input.facts.dtype not in (None, DType.int32, DType.int64):
        a.fail(IndexIsNotInteger(a.record, a.input.facts))
    if a.input.facts.dtype is None:
        printed.check_undecided(a, IndexIsNotInteger(a.record, a.input.facts))
    table = a.tensor("weight")
    rows, _ = sizes_of(a, table, 2, 2)
    if (stray := stray_value(a.input, rows)) is not None:
        fault = IndexOutOfRange(
            a.record, table.facts, 0, rows, stray.value, a.input.facts, stray.bounds
        )
        fault.assumptions = stray.assumptions
        a.world.emit(fault)


def _embedding_shape(a: Arguments) -> Shape:
    _, width = sizes_of(a, a.tensor("weight"), 2, 2)
    _check_indices(a)
    return ranked_like(a.input, (*known_tail(a.input.shape), width))


def _bags_shape(a: Arguments) -> Shape:
    _, width = sizes_of(a, a.tensor("weight"), 2, 2)
    if not a.given("offsets"):
        _check_indices(a)
        return (sizes_of(a, a.input, 2, 2)[0], width)
    (count,) = sizes_of(a, a.tensor("offsets"), 1, 1)
    has_end = optional_flag(a, "include_last_offset")
    return (*unknown_dims(1), width) if has_end is None else (count - has_end, width)


def _embedding_saves(a: Arguments) -> Saves:
    is_copied = a["max_norm"] != NONE and not is_row_major(a.input)
    return Saves(private=True) if is_copied else Saves((("input", a.input),))


def _table_dtype(a: Arguments) -> DType | None:
    return a.tensor("weight").facts.dtype


_BAGS = Recipe(
    _bags_shape,
    _table_dtype,
    saves=uncopied(choices.saves("input", "offsets", private=True), "input", "offsets"),
)


def _bags(a: Arguments) -> Value:
    if _table_dtype(a) is DType.int64:
        raise Undecided  # torch still takes the old order, `embedding_bag(weight, input)`
    return compute(a, "embedding_bag", _BAGS)


_NORMS = "max_norm=None, norm_type=2.0, scale_grad_by_freq=False"
op(
    "F.embedding",
    f"input:I, weight:T, padding_idx=None, {_NORMS}, sparse=False",
    Recipe(_embedding_shape, _table_dtype, saves=_embedding_saves),
)
op(
    "F.embedding_bag",
    f"input:I, weight:T, offsets:I=None, {_NORMS}, mode='mean', sparse=False"
    ", per_sample_weights:T=None, include_last_offset=False, padding_idx=None",
    _bags,
)


def _table(a: Arguments) -> None:
    given = a.values.pop("_weight")
    if isinstance(given, Tensor):
        store(a, "weight", as_tensor(a.call, a.call.run(PARAMETER, given)))
    else:
        add_parameter(a, "weight", lambda: (a.dim("num_embeddings"), a.dim("embedding_dim")))
    weight = as_tensor(a.call, this_module(a).get("weight"))
    if given != NONE and not isinstance(given, Tensor):
        change_facts(a.call, weight, weight.facts._replace(dtype=None, device=None))
    if "_freeze" in a.values:
        is_frozen = optional_flag(a, "_freeze")
        set_requires_grad(a.call, weight, None if is_frozen is None else not is_frozen)


@takes("cls, embeddings:T, freeze=True, **options")
def _from_pretrained(a: Arguments) -> Value:
    options = {k: v for k, v in a.call.kwargs.items() if k not in ("embeddings", "freeze")}
    sizes = map(integer, sizes_of(a, a.input, 2, 2))
    table = a.call.run(a["cls"], *sizes, _weight=a.input, **options)
    is_frozen = optional_flag(a, "freeze")
    weight = as_tensor(a.call, a.call.machine.attribute(table, "weight", a.call))
    set_requires_grad(a.call, weight, None if is_frozen is None else not is_frozen)
    return table


_bag_forward = through("F.embedding_bag", "weight mode include_last_offset")


@takes("self, input, offsets=None, per_sample_weights=None")
def _forward_bags(a: Arguments) -> Value:
    call = a.call.forwarded(a["self"], a["input"])
    call.kwargs = {name: a[name] for name in ("offsets", "per_sample_weights")}
    return _bag_forward(call)


for _cls in (
    layer(
        "Embedding",
        f"num_embeddings, embedding_dim, padding_idx=None, {_NORMS}, sparse=False, _weight=None"
        f", _freeze=False, {FACTORY}",
        through("F.embedding", "weight max_norm"),
        _table,
    ),
    layer(
        "EmbeddingBag",
        f"num_embeddings, embedding_dim, {_NORMS}, mode='mean', sparse=False, _weight=None"
        f", include_last_offset=False, padding_idx=None, {FACTORY}",
        _forward_bags,
        _table,
    ),
):
    _cls.slots["from_pretrained"] = Descriptor(
        "classmethod", native("from_pretrained", _from_pretrained)
    )
