"""torchvision's datasets of labelled images."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from torchpit.engine.live_calls import LiveCall
from torchpit.facts.devices import CPU
from torchpit.facts.dims import Dim, unknown_integer, unknown_size
from torchpit.facts.dtypes import DType
from torchpit.facts.heap import ABSENT, Value
from torchpit.facts.objects import Class, Instance
from torchpit.facts.sequences import List, Many, Tuple
from torchpit.facts.shapes import Dims
from torchpit.facts.tensors import Array
from torchpit.facts.values import FALSE, NONE, TRUE, Const, Unknown, integer
from torchpit.models.kit.conversions import as_dim, as_dims
from torchpit.models.kit.registry import getter, library_class, method
from torchpit.models.kit.results import new_leaf
from torchpit.models.pillow import MODE_OF_CHANNELS, new_image
from torchpit.models.torch.data.datasets import DATASET
from torchpit.models.torch.data.labels import is_fair_index, label_among
from torchpit.models.torch.data.wrappers import argument, keeps_arguments, own

_TRANSFORMS = "transform=None, target_transform=None"
_BY_FLAG = f"root, train=True, {_TRANSFORMS}, download=False"
_BY_SPLIT = f"root, split='train', {_TRANSFORMS}, download=False"
# A program that names one of these may filter or relabel the samples.
_CONTENTS = (
    *("data", "targets", "labels", "samples", "imgs"),
    *("train_data", "train_labels", "test_data", "test_labels"),  # in older releases
)
_WAS_OPENED = "<was opened>"


class Contents(NamedTuple):
    mode: str | None = "RGB"
    size: Dims | None = None
    classes: Dim | None = None
    length: Dim | None = None


def _is_as_published(dataset: Value) -> bool:
    if not isinstance(dataset, Instance) or dataset.get(_WAS_OPENED) is not ABSENT:
        return False
    return all(dataset.get(name) is ABSENT and name not in dataset.guesses for name in _CONTENTS)


def _through(call: LiveCall, name: str, value: Value) -> Value:
    def apply(transform: Value) -> Value:
        return value if transform == NONE else call.run(transform, value)

    return call.world.each_alternative(own(call, name), apply)


def _dataset(names: str, signature: str, contents: Callable[[LiveCall], Contents]) -> list[Class]:
    def sample(call: LiveCall) -> Value:
        dataset, found = argument(call, 0), contents(call)
        if not isinstance(dataset, Instance):
            return Unknown("a sample")
        made, label = call.as_maker_of(dataset), integer(unknown_integer())
        if found.classes and _is_as_published(dataset) and is_fair_index(argument(call, 1)):
            label = label_among(found.classes, made)
        size = found.size if dataset.get("data") is ABSENT else None
        image: Value = new_image(made, found.mode, size)
        if dataset.get("loader") not in (ABSENT, NONE):
            image = call.run(dataset.get("loader"), Unknown("a path", str))
        return Tuple(
            [_through(call, "transform", image), _through(call, "target_transform", label)]
        )

    def length(call: LiveCall) -> Value:
        count = contents(call).length if _is_as_published(argument(call, 0)) else None
        return integer(count or unknown_size())

    def list_classes(call: LiveCall, dataset: Instance) -> None:
        first, later = Unknown("a class's name", str), Unknown("a class's name", str)
        count = contents(call).classes or unknown_size("num_classes")
        call.world.heap.write(dataset, "classes", List([Many((first,), (later,), count)]))

    classes = [library_class(f"torchvision.datasets.{name}", DATASET) for name in names.split()]
    for cls in classes:
        keeps_arguments(cls, signature, list_classes)
        method(cls, "__getitem__")(sample)
        method(cls, "__len__")(length)
    return classes


def _published(
    names: str, contents: Contents, lengths: dict[Value, int], signature: str = _BY_FLAG
) -> list[Class]:
    option = "train" if signature == _BY_FLAG else "split"
    return _dataset(
        names,
        signature,
        lambda call: contents._replace(length=lengths.get(call.world.resolve(own(call, option)))),
    )


def _raw_data(classes: list[Class], dims: Dims, *, is_array: bool) -> None:
    def read(call: LiveCall) -> Value:
        dataset = argument(call, 0)
        count = as_dim(call.world, call.run_method(dataset, "__len__"))
        if isinstance(dataset, Instance):
            call.world.heap.write(dataset, _WAS_OPENED, TRUE)
        data = new_leaf(call, (count, *dims), DType.uint8, CPU, layout=None)
        return Array(data) if is_array else data

    for cls in classes:
        getter(cls, "data")(read)


def _fake(call: LiveCall) -> Contents:
    dims = as_dims(call.world, own(call, "image_size")) or ()
    mode, size = (MODE_OF_CHANNELS.get(dims[0]), dims[1:]) if len(dims) == 3 else (None, None)
    return Contents(
        mode, size, *(as_dim(call.world, own(call, n)) for n in ("num_classes", "size"))
    )


_DIGITS, _TINY = Contents("L", (28, 28), 10), Contents("RGB", (32, 32), 10)
_CIFAR_LENGTHS: dict[Value, int] = {TRUE: 50000, FALSE: 10000}

_mnist = _published("MNIST FashionMNIST KMNIST", _DIGITS, {TRUE: 60000, FALSE: 10000})
_cifar = _published("CIFAR10", _TINY, _CIFAR_LENGTHS)
_cifar += _published("CIFAR100", _TINY._replace(classes=100), _CIFAR_LENGTHS)
_raw_data(_mnist, (28, 28), is_array=False)
_raw_data(_cifar, (32, 32, 3), is_array=True)
_published("USPS", Contents("L", (16, 16), 10), {TRUE: 7291, FALSE: 2007})
_published("SVHN", _TINY, {Const("train"): 73257, Const("test"): 26032}, _BY_SPLIT)
_published("GTSRB", Contents(classes=43), {}, _BY_SPLIT)
_published("Food101", Contents(classes=101), {}, _BY_SPLIT)
_published("Flowers102", Contents(classes=102), {}, _BY_SPLIT)
_dataset("EMNIST", f"root, split, *, train=True, {_TRANSFORMS}", lambda _: Contents("L", (28, 28)))
_dataset(
    "STL10", f"root, split='train', folds=None, {_TRANSFORMS}", lambda _: Contents(size=(96, 96))
)
_dataset("ImageFolder", f"root, {_TRANSFORMS}, loader=None", lambda _: Contents())
_dataset("ImageNet", f"root, split='train', *, {_TRANSFORMS}, loader=None", lambda _: Contents())
_dataset("FakeData", f"size=1000, image_size=(3, 224, 224), num_classes=10, {_TRANSFORMS}", _fake)
