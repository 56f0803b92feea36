"""The parts of each classifier, in the order in which they run."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from torchpit.models.torchvision.stages import Stage

CLASSES = "num_classes"  # stands for that argument
HIDDEN = "body_out_of_sight"  # names a stage that stands for several of the model's attributes


class Layer(NamedTuple):
    name: str  # in `torch.nn`
    args: tuple[object, ...] = ()
    stands_for: str | None = None  # a class of torchvision's own, which works like it


# A list or a dict is a `Sequential`.
Part: TypeAlias = "Layer | Stage | list[Layer] | dict[str, Layer]"
# A step with no part is a function that `forward` calls: "flatten" or "pool".
Architecture: TypeAlias = "list[tuple[str, Part | None]]"

_RELU = Layer("ReLU", (True,))
_FLATTEN, _POOL = ("flatten", None), ("pool", None)
_NORM_AND_DROPOUT = ("batch_norm", "dropout")
ARCHITECTURES: dict[str, Architecture] = {}


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1, padding: int = 1) -> Layer:
    return Layer("Conv2d", (inputs, outputs, kernel, stride, padding))


def _linear(inputs: int, outputs: object = CLASSES) -> Layer:
    return Layer("Linear", (inputs, outputs))


def _dropout(rate: float = 0.5, in_place: bool = False) -> Layer:
    return Layer("Dropout", (rate, in_place))


def _average(size: int) -> tuple[str, Layer]:
    return "avgpool", Layer("AdaptiveAvgPool2d", ((size, size),))


def _add(names: str, architecture: Architecture) -> None:
    ARCHITECTURES.update(dict.fromkeys(names.split(), architecture))


def _resnet(width: int) -> Architecture:
    return [
        ("conv1", Layer("Conv2d", (3, 64, 7, 2, 3, 1, 1, False))),
        ("bn1", Layer("BatchNorm2d", (64,))),
        ("relu", _RELU),
        ("maxpool", Layer("MaxPool2d", (3, 2, 1))),
        *((f"layer{i + 1}", Stage(width << i, "u" if i else "")) for i in range(4)),
        _average(1),
        _FLATTEN,
        ("fc", _linear(width * 8)),
    ]


_add("resnet18 resnet34", _resnet(64))
_add("resnet50 resnet101 resnet152 wide_resnet50_2 wide_resnet101_2", _resnet(256))
_add("resnext50_32x4d resnext101_32x8d resnext101_64x4d", _resnet(256))


def _vgg_features(depths: str, has_norm: bool) -> Iterator[Layer]:
    inputs = 3
    for depth, width in zip(depths, (64, 128, 256, 512, 512), strict=True):
        for _ in range(int(depth)):
            yield _conv(inputs, width, 3)
            yield from [Layer("BatchNorm2d", (width,)), _RELU] if has_norm else [_RELU]
            inputs = width
        yield Layer("MaxPool2d", (2, 2))


_VGG_HEAD = [_linear(25088, 4096), _RELU, _dropout(), _linear(4096, 4096), _RELU, _dropout()]
for _name, _depths in {"11": "11222", "13": "22222", "16": "22333", "19": "22444"}.items():
    for _suffix in ("", "_bn"):
        _features = list(_vgg_features(_depths, bool(_suffix)))
        _head = [*_VGG_HEAD, _linear(4096)]
        _add(
            f"vgg{_name}{_suffix}",
            [("features", _features), _average(7), _FLATTEN, ("classifier", _head)],
        )

_SHRINK = Layer("MaxPool2d", (3, 2))
_ALEXNET = [_conv(3, 64, 11, 4, 2), _RELU, _SHRINK, _conv(64, 192, 5, 1, 2), _RELU, _SHRINK]
_ALEXNET += [_conv(192, 384, 3), _RELU, _conv(384, 256, 3), _RELU, _conv(256, 256, 3), _RELU]
_ALEXNET_HEAD = [_dropout(), _linear(9216, 4096), _RELU, _dropout(), _linear(4096, 4096), _RELU]
_add(
    "alexnet",
    [
        ("features", [*_ALEXNET, _SHRINK]),
        _average(6),
        _FLATTEN,
        ("classifier", [*_ALEXNET_HEAD, _linear(4096)]),
    ],
)

for _name, _width in {"121": 1024, "161": 2208, "169": 1664, "201": 1920}.items():
    _add(
        f"densenet{_name}",
        [("features", Stage(_width, "uuddd")), _POOL, _FLATTEN, ("classifier", _linear(_width))],
    )

for _name, _attribute, _in_place in (
    ("mobilenet_v2", "features", False),
    ("mnasnet0_5 mnasnet0_75 mnasnet1_0 mnasnet1_3", "layers", True),
):
    _head = [_dropout(0.2, _in_place), _linear(1280)]
    _add(_name, [(_attribute, Stage(1280, "uuuuu")), _POOL, _FLATTEN, ("classifier", _head)])

for _name, _width, _hidden in (("small", 576, 1024), ("large", 960, 1280)):
    _head = [_linear(_width, _hidden), Layer("Hardswish", (True,)), _dropout(0.2, True)]
    _add(
        f"mobilenet_v3_{_name}",
        [
            ("features", Stage(_width, "uuuuu")),
            _average(1),
            _FLATTEN,
            ("classifier", [*_head, _linear(_hidden)]),
        ],
    )

for _name, (_width, _rate) in {
    "b0": (1280, 0.2),
    "b1": (1280, 0.2),
    "b2": (1408, 0.3),
    "b3": (1536, 0.3),
    "b4": (1792, 0.4),
    "b5": (2048, 0.4),
    "b6": (2304, 0.5),
    "b7": (2560, 0.5),
    "v2_s": (1280, 0.2),
    "v2_m": (1280, 0.3),
    "v2_l": (1280, 0.4),
}.items():
    _add(
        f"efficientnet_{_name}",
        [
            ("features", Stage(_width, "uuuuu", _NORM_AND_DROPOUT)),
            _average(1),
            _FLATTEN,
            ("classifier", [_dropout(_rate, True), _linear(_width)]),
        ],
    )

for _name, _width in {"tiny": 768, "small": 768, "base": 1024, "large": 1536}.items():
    # On a pooled map, a norm with one group does what this family's own layer norm does.
    _head = [Layer("GroupNorm", (1, _width), "LayerNorm2d"), Layer("Flatten"), _linear(_width)]
    _body = Stage(_width, "ddddd", ("dropout",), is_permuted=True)
    _add(f"convnext_{_name}", [("features", _body), _average(1), ("classifier", _head)])


def _with_hidden_body(names: str, width: int, mode_ops: tuple[str, ...], head: str) -> None:
    last = {"head": _linear(width)} if head == "heads" else _linear(width)
    _add(names, [(HIDDEN, Stage(width, None, mode_ops, is_permuted=True)), (head, last)])


_with_hidden_body("vit_b_16 vit_b_32", 768, (), "heads")
_with_hidden_body("vit_l_16 vit_l_32", 1024, (), "heads")
_with_hidden_body("vit_h_14", 1280, (), "heads")
_with_hidden_body("swin_t swin_s swin_v2_t swin_v2_s", 768, ("dropout",), "head")
_with_hidden_body("swin_b swin_v2_b", 1024, ("dropout",), "head")
_with_hidden_body(
    "shufflenet_v2_x0_5 shufflenet_v2_x1_0 shufflenet_v2_x1_5", 1024, ("batch_norm",), "fc"
)
_with_hidden_body("shufflenet_v2_x2_0", 2048, ("batch_norm",), "fc")
_with_hidden_body("googlenet", 1024, _NORM_AND_DROPOUT, "fc")
_with_hidden_body("inception_v3", 2048, _NORM_AND_DROPOUT, "fc")

# In training these return a named tuple: its further fields, and the side head behind each.
SIDE_HEADS = {
    "inception_v3": {"aux_logits": "AuxLogits"},
    "googlenet": {"aux_logits2": "aux2", "aux_logits1": "aux1"},
}
