"""The classes of the values that are not instances. The tables fill in their methods."""

from __future__ import annotations

from torchpit.facts.configs import Config
from torchpit.facts.devices import Device
from torchpit.facts.dtypes import DType
from torchpit.facts.heap import Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.sequences import List, Tuple
from torchpit.facts.tensors import Array, Tensor
from torchpit.facts.values import Const, Dict, Integer, Slice, Unknown
from torchpit.models.kit.registry import library_class, load_folder

OBJECT = library_class("object abc.ABC typing.Generic typing.Protocol")
INT = library_class("int")
BOOL = library_class("bool", INT)
FLOAT = library_class("float")
STR = library_class("str")
NONE_TYPE = library_class("types.NoneType")
SLICE = library_class("slice")
TUPLE = library_class("tuple")
LIST = library_class("list")
DICT = library_class("dict collections.OrderedDict")
ATTRIBUTE_DICT = Class("dict", (DICT,))  # its keys are attributes too

TENSOR = library_class("torch.Tensor")
PARAMETER = library_class("nn.Parameter", TENSOR)
SIZE = library_class("torch.Size", TUPLE)
DTYPE = library_class("torch.dtype")
DEVICE = library_class("torch.device")
MODULE = library_class("nn.Module")
# A module whose code is out of sight. One parameter stands for all of its own.
OPAQUE_MODULE = Class("Module", (MODULE,), has_unknown_base=True)
ARRAY = library_class("np.ndarray")
IMAGE = library_class("PIL.Image.Image")

_CLASS_OF_CONSTANT: dict[type | None, Class] = {
    int: INT,
    bool: BOOL,
    float: FLOAT,
    str: STR,
    type(None): NONE_TYPE,
    DType: DTYPE,
    Device: DEVICE,
}
_CLASS_OF_KIND: dict[type, Class] = {Integer: INT, List: LIST, Dict: DICT, Slice: SLICE}


def class_of(value: Value) -> Class | None:
    if type(value) is Tensor:
        return PARAMETER if value.is_parameter else TENSOR
    if type(value) is Instance or type(value) is Config:
        return value.cls
    if type(value) is Const:
        return _CLASS_OF_CONSTANT.get(type(value.value))
    if type(value) is Tuple:
        return SIZE if value.kind == "size" else TUPLE
    if type(value) is Array:
        load_folder("numpy")
        return ARRAY
    if isinstance(value, Unknown):  # `float` stands for any number there
        return STR if value.python_type is str else None
    return _CLASS_OF_KIND.get(type(value))
