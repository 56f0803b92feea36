"""Reading and writing by subscript: integers and slices give views; tensors and lists copy."""

from __future__ import annotations

from torchpit.facts.bounds import Reach
from torchpit.facts.dims import is_greater, product, usually
from torchpit.facts.dtypes import DType
from torchpit.facts.faults.devices import DevicesDiffer
from torchpit.facts.heap import Value
from torchpit.facts.layouts import CONTIGUOUS, Layout, strided
from torchpit.facts.sequences import List, Tuple, samples
from torchpit.facts.shapes import OpenShape, Shape, known_tail
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import NONE, Slice, is_number
from torchpit.models.kit import choices
from torchpit.models.kit.arguments import Arguments, Undecided
from torchpit.models.kit.broadcasting import common_device
from torchpit.models.kit.conversions import as_tensor
from torchpit.models.kit.results import SAVES_UNKNOWN, Saves, perhaps_view, set_bounds
from torchpit.models.kit.rows import Recipe, attempt, compute, op
from torchpit.models.kit.writes import write_in_place
from torchpit.models.torch.data.labels import is_fair_index
from torchpit.models.torch.ops.axes import VIEW
from torchpit.models.torch.ops.reshaping import check_expands
from torchpit.models.torch.ops.subscripts import Kind, Part, Picked, parts_of, pick


def _index_tensors(parts: list[Part]) -> list[Tensor]:
    return [p.value for p in parts if isinstance(p.value, Tensor) and not p.is_basic]


def _check_devices(a: Arguments, parts: list[Part]) -> None:
    """In a read, an index on the CPU serves any tensor, but one on a GPU serves only that GPU."""
    own = a.input.facts.device
    for index in _index_tensors(parts):
        device = index.facts.device
        a.note_check(DevicesDiffer, device and (device.kind == "cpu" or device == own))
        if own and device and device.kind not in ("cpu", own.kind) and known_tail(index.shape):
            a.world.emit(
                DevicesDiffer(
                    a.record,
                    (a.input.facts, index.facts),
                    assumptions=own.assumptions + device.assumptions,
                )
            )
            return


def _saved_indices(a: Arguments, parts: list[Part]) -> Saves:
    """An index that must first move to the input's device is saved as a copy."""
    is_copying = any(
        part.kind is Kind.MASK or (part.kind is Kind.POSITIONS and known_tail(part.shape))
        for part in parts
    )
    if not is_copying:
        return SAVES_UNKNOWN
    device = a.input.facts.device
    kept = [
        ("index", index)
        for index in _index_tensors(parts)
        if device and index.facts.device == device and known_tail(index.shape)
        if index.facts.dtype in (DType.int64, DType.bool)
    ]
    return Saves(tuple(kept), private=True)


def _is_whole(part: Part) -> bool:
    value = part.value
    return isinstance(value, Slice) and value.start == value.stop == value.step == NONE


def _keeps_rows_whole(parts: list[Part]) -> bool:
    """Only the first axis is cut, and with no step."""
    first, *rest = [part for part in parts if part.kind is not Kind.NEW_AXIS] or parts
    has_step = isinstance(first.value, Slice) and first.value.step != NONE
    return not has_step and all(_is_whole(part) or part.kind is Kind.ELLIPSIS for part in rest)


def _view(a: Arguments, parts: list[Part], picked: Picked) -> Value:
    def layout(a: Arguments, shape: Shape) -> Layout:
        if a.layout(a.input).is_row_major and (not parts or _keeps_rows_whole(parts)):
            return CONTIGUOUS
        a.strides(a.input)
        if isinstance(shape, OpenShape) or picked.strides is None:
            raise Undecided
        return strided(shape, picked.strides)

    return compute(a, "slice", VIEW._replace(shape=lambda _: picked.shape, layout=layout))


def _get_item(a: Arguments) -> Value:
    parts = parts_of(a, a["index"])
    picked = attempt(lambda: pick(a, parts), Picked(OpenShape()))
    if all(part.is_basic for part in parts):
        view = _view(a, parts, picked)
        if isinstance(view, Tensor) and is_fair_index(a["index"]) and picked.shape == ():
            # A loader visits every label, so some batch holds each end of their range.
            bounds = a.input.facts.bounds
            if bounds is not None and bounds.reach is Reach.SURELY:
                set_bounds(a.call, view, bounds._replace(reach=Reach.BY_CHANCE))
        return view
    _check_devices(a, parts)
    saves = _saved_indices(a, parts)

    def layout(a: Arguments, shape: Shape) -> Layout:
        if saves is SAVES_UNKNOWN or any(part.kind is Kind.UNKNOWN for part in parts):
            raise Undecided
        ordering = [p.value for p in parts if p.kind is Kind.POSITIONS]
        tensors = [a.input, *(t for t in ordering if isinstance(t, Tensor) and t.dims != (1,))]
        is_flat = isinstance(shape, tuple) and len(shape) < 2
        if not is_flat and not all(a.layout(tensor).is_row_major for tensor in tensors):
            raise Undecided
        return CONTIGUOUS

    recipe = Recipe(
        lambda _: picked.shape,
        layout=layout,
        saves=lambda _: saves,
        device=choices.same_device,
        bounds=choices.part_of_bounds,
    )
    result = compute(a, "index", recipe)
    return perhaps_view(a.call, result, a.input) if saves is SAVES_UNKNOWN else result


def _check_value(a: Arguments, value: Tensor, target: Shape) -> None:
    sizes = known_tail(value.shape)
    while sizes and not is_greater(usually(sizes[0]), 1):
        sizes = sizes[1:]  # torch drops leading sizes of 1
    if 0 not in known_tail(target):
        check_expands(a, sizes, target)


def _write(a: Arguments, name: str, parts: list[Part], value: Value) -> None:
    picked = attempt(lambda: pick(a, parts), Picked(OpenShape()))
    sources = [] if is_number(value) else [as_tensor(a.call, value, is_required=False)]
    if isinstance(value, Tensor):
        _check_value(a, value, picked.shape)
    saves = _saved_indices(a, parts)
    # A write moves its indices to the tensor. Only through a view does it move many values too.
    if isinstance(value, Tensor) and saves is not SAVES_UNKNOWN:
        if any(size != 1 for size in known_tail(value.shape)):
            common_device(a, [a.input, value])
    dims = a.input.dims
    is_smaller = bool(dims) and isinstance(picked.shape, tuple)
    is_smaller = is_smaller and is_greater(product(dims or ()), product(known_tail(picked.shape)))
    if all(p.is_basic for p in parts) and (
        is_smaller or any(p.kind is Kind.INTEGER for p in parts)
    ):
        saves = Saves(private=True)  # a write through a view cannot run backward twice
    write_in_place(a.call, name, a.input, inputs=sources, saves=saves)


def _set_item(a: Arguments) -> Value:
    _write(a, "setitem", parts_of(a, a["index"]), a["value"])
    return NONE


def _put_in_place(a: Arguments) -> Value:
    indices = a.world.single(a["indices"])
    parts = [Part(Kind.UNKNOWN, indices)]
    if isinstance(indices, (List, Tuple)):
        if all(isinstance(index, Tensor) and index.dims for index in samples(indices.items)):
            parts = parts_of(a, Tuple(indices.items))
    _write(a, "index_put", parts, a["values"])
    return a.input


_PUT = "input:T, indices, values:T, accumulate=False"

op("__getitem__", "input:T, index", _get_item)
op("__setitem__", "input:T, index, value", _set_item)
op("index_put_", _PUT, _put_in_place)
op(
    "index_put",
    _PUT,
    Recipe(layout=choices.preserved, saves=choices.saves(private=True), device=choices.same_device),
)
