# ruff: noqa: F722, F821
import pickle

import torch
from jaxtyping import Bool, Float, Float32, Int64
from torch import Tensor

Images = Float32[Tensor, "batch 3 h w"]


def hidden(value):
    return pickle.loads(pickle.dumps(value))


def flatten(images: Images, labels: Int64[Tensor, "batch"]) -> Float[Tensor, "batch n"]:
    same = images  # -> float32 [batch, 3, h, w]
    classes = labels  # -> int64 [batch]
    mask: Bool[Tensor, "batch h+1"] = hidden(torch.zeros(2, 5) > 0)  # -> bool [batch, h+1]
    return same.flatten(1) * mask[:, :1] * classes[:, None]


def last(values: Float[Tensor, "*batch 8"], more: Float[Tensor, "... n 2"]):
    return values, more


flatten(hidden(torch.zeros(2, 3, 4, 5)), hidden(torch.zeros(2, dtype=torch.long)))
a, b = last(hidden(torch.zeros(1, 8)), hidden(torch.zeros(3, 2)))  # -> […, 8]; […, n, 2]
