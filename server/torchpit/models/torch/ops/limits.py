"""What a program can ask of a dtype."""

from __future__ import annotations

from torchpit.facts.dtypes import Category, DType
from torchpit.facts.heap import Value
from torchpit.facts.objects import Instance
from torchpit.facts.values import NONE, Const, Unknown
from torchpit.models.kit.arguments import Arguments
from torchpit.models.kit.classes import DTYPE
from torchpit.models.kit.conversions import as_dtype, default_dtype
from torchpit.models.kit.registry import getter, library_class, method
from torchpit.models.kit.rows import Body, op, takes

# The bits of each float's fraction and exponent.
_FLOAT_FORMATS: dict[DType | None, tuple[int, int]] = {
    DType.float16: (10, 5),
    DType.bfloat16: (7, 8),
    DType.float32: (23, 8),
    DType.float64: (52, 11),
}
_FINFO, _IINFO = library_class("torch.finfo"), library_class("torch.iinfo")


def _float_limits(fraction: int, exponent: int) -> dict[str, float]:
    bias = 2 ** (exponent - 1) - 1
    eps, tiny = 2.0**-fraction, 2.0 ** (1 - bias)
    largest = (2 - eps) * 2.0**bias
    return {"eps": eps, "tiny": tiny, "smallest_normal": tiny, "max": largest, "min": -largest}


@method(_FINFO, "__new__")
@takes("type=None")
def _finfo(a: Arguments) -> Value:
    dtype = default_dtype(a.world) if a["type"] == NONE else as_dtype(a.world, a["type"])
    info, known = Instance(_FINFO, a.record), _FLOAT_FORMATS.get(dtype)
    for name, limit in _float_limits(*known or (1, 2)).items():
        info.slots[name] = Const(limit) if known else Unknown("a dtype's limit", float)
    return info


@method(_IINFO, "__new__")
@takes("type")
def _iinfo(a: Arguments) -> Value:
    dtype, info = as_dtype(a.world, a["type"]), Instance(_IINFO, a.record)
    if dtype is None or dtype.category is not Category.INTEGER:
        info.slots.update({name: Unknown("a dtype's limit", int) for name in ("min", "max")})
    else:
        least = 0 if dtype is DType.uint8 else -(1 << (dtype.bits - 1))
        info.slots.update(min=Const(least), max=Const(least + (1 << dtype.bits) - 1))
    return info


def _is_of(dtype: DType | None, category: Category) -> Value:
    return Unknown("a dtype's kind", bool) if dtype is None else Const(dtype.category is category)


def _tensor_is_of(category: Category) -> Body:
    return lambda a: _is_of(a.input.facts.dtype, category)


def _element_size(a: Arguments) -> Value:
    dtype = a.input.facts.dtype
    return Unknown("a size in bytes", int) if dtype is None else Const(dtype.bits // 8)


op("is_floating_point", "input:T", _tensor_is_of(Category.FLOAT))
op("is_complex", "input:T", _tensor_is_of(Category.COMPLEX))
op(".element_size", "input:T", _element_size)
getter(DTYPE, "is_floating_point")(
    lambda call: _is_of(as_dtype(call.world, call.args[0]), Category.FLOAT)
)
