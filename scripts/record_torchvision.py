"""Records what real torchvision answers, for the tests of the tables that describe it.

PyPI's torchvision is built for one release of torch, so it is no dependency of the tests:

    pip install --no-deps --target /tmp/vision torchvision pillow
    PYTHONPATH=/tmp/vision python scripts/record_torchvision.py
"""

from __future__ import annotations

import importlib
import json
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

FIXTURE = Path(__file__).parent.parent / "tests" / "data" / "fixtures" / "torchvision.json"
HEADER = """import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, models, transforms as v1
from torchvision.transforms import functional as f1, v2
from torchvision.transforms.v2 import functional as f2
rgb, grey = Image.new("RGB", (50, 37)), Image.fromarray(np.zeros((20, 20), np.uint8))
pixels, chw = np.zeros((12, 10, 3), np.uint8), torch.zeros(3, 37, 50)
"""
UNDESCRIBED = ("regnet", "maxvit", "squeezenet")
GEOMETRIC = """\
Resize(16); Resize((8, 9)); Resize([30]); CenterCrop(10); RandomCrop((9, 7), padding=4)
RandomResizedCrop(12); Pad(2); Pad((1, 2)); Pad((1, 2, 3, 4)); Grayscale(); Grayscale(3)
RandomRotation(30); RandomHorizontalFlip(); ColorJitter(0.1); GaussianBlur(3); RandomAffine(5)
RandomGrayscale(1.0); RandomPerspective(p=1.0)"""
OTHERS = """v1.ToTensor()(grey); v1.ToTensor()(pixels); v1.ToTensor()(np.zeros((4, 5)))
v1.PILToTensor()(rgb); v2.ToImage()(rgb); v2.ToImage()(pixels); v2.ToTensor()(chw)
v2.ToDtype(torch.float32, scale=True)(v2.ToImage()(grey)); f1.to_tensor(v1.ToPILImage()(chw))
v1.ConvertImageDtype(torch.uint8)(chw); f1.to_tensor(v1.ToPILImage()(pixels))
v1.Normalize([0.5] * 3, [0.5] * 3)(chw); v1.Normalize((0.5,), (0.5,))(chw)
v2.Normalize([0.5] * 3, [0.5] * 3)(chw[:1]); v1.Normalize([0.5] * 3, [0.5] * 3)(chw[:1])
v1.Compose([v1.AutoAugment(), v1.ToTensor(), v1.Lambda(lambda x: x.repeat(2, 1, 1))])(rgb)
v1.Compose([v1.RandomApply([v1.ColorJitter(0.1)]), v1.ToTensor(), torch.flatten])(rgb)
v1.RandomChoice([v1.CenterCrop(5), v1.Resize((5, 5))])(chw); v1.Resize(8)(chw[None])
f1.resize(chw, [6, 7]); f2.center_crop(chw, 4); f1.crop(chw, 0, 0, 3, 4); f1.hflip(chw)
f2.pad(chw, [1, 2]); f1.rgb_to_grayscale(chw); f1.normalize(chw, [0.5], [0.5]); f1.rotate(chw, 9)
f1.to_tensor(rgb.convert("L").resize((6, 4))); torch.tensor(np.array(rgb.rotate(9)))
torch.tensor(np.array(grey)); torch.zeros(rgb.size); f1.to_tensor(pixels[::-1])
datasets.FakeData(6, (1, 8, 9), 4, v1.ToTensor())[0][0]
torch.zeros(len(DataLoader(datasets.FakeData(7), 2)))"""


def listed(text: str) -> list[str]:
    return [expression for line in text.split("\n") for expression in line.split("; ")]


def expressions() -> Iterator[str]:
    for transform in listed(GEOMETRIC):
        yield f"v1.Compose([v1.{transform}, v1.ToTensor()])(rgb)"
        yield f"v2.{transform}(chw)"
    yield from listed(OTHERS)


def answer(expression: str, namespace: dict[str, Any]) -> list[object] | str:
    try:
        tensor = eval(expression, namespace)
    except (RuntimeError, ValueError) as error:
        return type(error).__name__
    return [list(tensor.shape), str(tensor.dtype).removeprefix("torch."), tensor.is_contiguous()]


def describe_model(name: str, torch: Any, vision: Any) -> dict[str, object]:
    sizes = {"vit": (224, 224), "inception": (299, 299), "swin": (64, 64)}
    size = sizes.get(name.partition("_")[0], (103, 130))
    shapes: dict[str, list[int]] = {}
    options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    with torch.device("meta"):
        model = vision.models.get_model(name, **options)
        outputs = model(torch.zeros(2, 3, *size))
        for child, module in model.named_children():
            module.register_forward_hook(
                lambda _, __, output, child=child: shapes.update({child: list(output.shape)})
            )
        model.eval()(torch.zeros(2, 3, *size))
    head, layer = [m for m in model.named_modules() if isinstance(m[1], torch.nn.Linear)][-1]
    random = (torch.nn.Dropout, vision.ops.StochasticDepth)
    is_short = len(shapes) <= 10 and not name.startswith(("vit", "swin", "shufflenet"))
    return {
        "size": size,
        "children": shapes if is_short else None,
        "head": [head, layer.in_features],
        "batch_norm": any(isinstance(m, torch.nn.BatchNorm2d) for m in model.modules()),
        "dropout": any(isinstance(m, random) and m.p > 0 for m in model.modules()),
        "fields": getattr(outputs, "_fields", None),
        "parameters": {
            child: sum(parameter.numel() for parameter in module.parameters())
            for child, module in [("", model), *(model.named_children() if is_short else ())]
        },
    }


def main() -> None:
    warnings.simplefilter("ignore")
    torch: Any = importlib.import_module("torch")
    # The native ops may not load beside this torch, and nothing here needs them.
    torch.library.register_fake = lambda *_, **__: lambda function: function
    vision = importlib.import_module("torchvision")
    namespace: dict[str, Any] = {}
    exec(HEADER, namespace)
    names = [n for n in vision.models.list_models(vision.models) if not n.startswith(UNDESCRIBED)]
    tables = {
        "about": {"version": vision.__version__.partition("+")[0], "header": HEADER},
        "expressions": {one: answer(one, namespace) for one in expressions()},
        "models": {name: describe_model(name, torch, vision) for name in names},
    }
    sections = [
        f'"{title}": {{\n'
        + ",\n".join(f"{json.dumps(key)}: {json.dumps(row)}" for key, row in rows.items())
        + "\n}"
        for title, rows in tables.items()
    ]
    FIXTURE.write_text("{\n" + ",\n".join(sections) + "\n}\n", encoding="utf-8")


if __name__ == "__main__":
    main()
