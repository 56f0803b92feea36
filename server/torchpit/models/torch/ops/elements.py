"""Python values read out of a tensor."""

from __future__ import annotations

from torchpit.facts.dims import conflict
from torchpit.facts.dtypes import Category, DType
from torchpit.facts.events.gradients import ElementsRead
from torchpit.facts.faults.arguments import TensorAsScalar
from torchpit.facts.heap import Value
from torchpit.facts.sequences import List, Many
from torchpit.facts.shapes import Dims, known_tail
from torchpit.facts.tensors import Tensor
from torchpit.facts.values import Unknown, boolean
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.classes import TENSOR
from torchpit.models.kit.gpu_sync import note_read
from torchpit.models.kit.registry import method
from torchpit.models.kit.rows import op, takes

_DEEPEST_LIST = 3


def require_one_element(a: Arguments, tensor: Tensor, use: str) -> None:
    note_read(a.call, [tensor])
    conflicts = [
        found for dim in known_tail(tensor.shape) if (found := conflict(dim, 1)) is not None
    ]
    if conflicts:
        a.fail(TensorAsScalar(a.record, tensor.facts, use), min(conflicts, key=len))


def _note_gpu_read(a: Arguments) -> None:
    device = a.input.facts.device
    if device is not None and device.kind == "cuda":
        a.world.emit(ElementsRead(a.record))


def _python_float() -> Unknown:
    number = Unknown("an element", float)
    number.dtype = DType.float64
    return number


def _element(tensor: Tensor) -> Unknown:
    dtype = tensor.facts.dtype
    category = None if dtype is None else dtype.category
    if category is Category.FLOAT:
        return _python_float()
    return Unknown("an element", int if category is Category.INTEGER else float)


def _taken_out(a: Arguments, number: Unknown) -> Unknown:
    number.read_from = a.call.new_node("item", (a.input.facts.node,))
    return number


@method(TENSOR, "item")
@takes("input:T")
def _item(a: Arguments) -> Value:
    require_one_element(a, a.input, "item")
    _note_gpu_read(a)
    return _taken_out(a, _element(a.input))


@method(TENSOR, "__int__")
@takes("input:T")
def _int(a: Arguments) -> Value:
    require_one_element(a, a.input, "int")
    return Unknown("an element", int)


@method(TENSOR, "__float__")
@takes("input:T")
def _float(a: Arguments) -> Value:
    require_one_element(a, a.input, "float")
    _note_gpu_read(a)
    return _taken_out(a, _python_float())


@method(TENSOR, "__bool__ is_nonzero")
@takes("input:T")
def _bool(a: Arguments) -> Value:
    require_one_element(a, a.input, "bool")
    version = len(a.input.facts.storage.writes)
    return boolean(a.world.conditions.test(("truth", a.input, version)))


def _nested(a: Arguments, dims: Dims) -> Value:
    if not dims:
        return _taken_out(a, _element(a.input))
    return List([Many((_nested(a, dims[1:]),), (_nested(a, dims[1:]),), dims[0])])


@method(TENSOR, "tolist")
@takes("input:T")
def _to_list(a: Arguments) -> Value:
    note_read(a.call, [a.input])
    _note_gpu_read(a)
    dims = a.input.dims
    if dims is None or len(dims) > _DEEPEST_LIST or 0 in dims:
        return _taken_out(a, Unknown("a tensor's elements"))
    return _nested(a, dims)


def _comparison(a: Arguments) -> Value:
    note_read(a.call, [a.tensor("input"), a.tensor("other")])
    return Unknown("whether two tensors agree", bool)


op("equal", "input:T, other:T", _comparison)
op("allclose", "input:T, other:T, rtol=1e-05, atol=1e-08, equal_nan=False", _comparison)
